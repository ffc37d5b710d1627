# Ten blobs in the plane, scaled to [-1, 1].
_target_: harness.data.generators.scaled_blobs
n_samples: 1000
centers: 10
cluster_std: 1.0
random_state: 0
