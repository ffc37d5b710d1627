# Two interleaved half circles.
_target_: sklearn.datasets.make_moons
n_samples: 300
noise: 0.2
random_state: 0
