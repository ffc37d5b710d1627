# Principal components; it ignores any target.
_target_: sklearn.decomposition.PCA
n_components: null
_harness_:
  simplicity: 10
  complexity: {n_components: 1}
