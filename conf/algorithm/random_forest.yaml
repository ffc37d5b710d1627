# A random forest.
_target_:
  classification: sklearn.ensemble.RandomForestClassifier
  regression: sklearn.ensemble.RandomForestRegressor
n_estimators: 100
max_depth: null
_harness_:
  simplicity: 60
  complexity: {max_depth: 1, max_leaf_nodes: 1, min_samples_leaf: -1, n_estimators: 1}
  encoding: trees
