# A synthetic linear regression problem (make_regression).
_target_: sklearn.datasets.make_regression
n_samples: 500
n_features: 20
n_informative: 10
noise: 10.0
random_state: 0
