# y = 2 + 3x with uniform x and noise.
_target_: harness.data.generators.uniform_line
n_samples: 100
intercept: 2.0
slope: 3.0
random_state: 0
