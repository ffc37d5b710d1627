# Uniformly distributed points with no clusters and no target.
_target_: harness.data.generators.uniform
n_samples: 300
n_features: 2
random_state: 0
