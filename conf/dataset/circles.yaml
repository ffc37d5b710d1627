# One circle inside another.
_target_: sklearn.datasets.make_circles
n_samples: 300
noise: 0.1
factor: 0.5
random_state: 0
