# A mixture of Gaussians; metric=bic selects the number of components.
_target_: sklearn.mixture.GaussianMixture
n_components: 3
covariance_type: full
n_init: 3
_harness_:
  simplicity: 30
  complexity: {n_components: 1}
