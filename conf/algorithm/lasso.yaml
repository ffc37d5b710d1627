# Least squares with an L1 penalty, which zeroes coefficients.
_target_: sklearn.linear_model.Lasso
alpha: 1.0
_harness_:
  simplicity: 10
  complexity: {alpha: -1}
  encoding: sparse
