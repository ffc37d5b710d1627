# Least squares with both an L1 and an L2 penalty.
_target_: sklearn.linear_model.ElasticNet
alpha: 1.0
l1_ratio: 0.5
_harness_:
  simplicity: 11
  complexity: {alpha: -1}
  encoding: sparse
