# y = 3x with Gaussian noise, in order of x.
_target_: harness.data.generators.noisy_line
n_samples: 100
slope: 3.0
noise: 3.0
random_state: 12
