# Least squares with an L2 penalty.
_target_: sklearn.linear_model.Ridge
alpha: 1.0
_harness_:
  simplicity: 12
  complexity: {alpha: -1}
  encoding: sparse
