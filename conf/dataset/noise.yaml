# Independent Gaussian features with no target.
_target_: harness.data.generators.noise
n_samples: 200
n_features: 5
random_state: 0
