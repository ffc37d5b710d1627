# Two informative features among n_noise uninformative ones.
_target_: harness.data.generators.signal_in_noise
n_samples: 300
n_noise: 20
separation: 2.0
random_state: 0
