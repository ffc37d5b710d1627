# Four separate Gaussian blobs.
_target_: sklearn.datasets.make_blobs
n_samples: 300
n_features: 2
centers: 4
cluster_std: 0.6
random_state: 0
