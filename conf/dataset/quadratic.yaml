# y = 0.1 x^2 + 20 with Gaussian noise.
_target_: harness.data.generators.quadratic
n_samples: 40
curvature: 0.1
noise: 2.0
random_state: 0
