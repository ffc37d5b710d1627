# Histogram gradient boosting; max_iter is the number of trees.
_target_:
  classification: sklearn.ensemble.HistGradientBoostingClassifier
  regression: sklearn.ensemble.HistGradientBoostingRegressor
learning_rate: 0.1
max_iter: 100
_harness_:
  simplicity: 70
  complexity: {max_iter: 1, max_depth: 1, max_leaf_nodes: 1, learning_rate: 1, min_samples_leaf: -1, l2_regularization: -1}
  encoding: trees
