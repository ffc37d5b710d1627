# One decision tree.
_target_:
  classification: sklearn.tree.DecisionTreeClassifier
  regression: sklearn.tree.DecisionTreeRegressor
max_depth: null
_harness_:
  simplicity: 30
  complexity: {max_depth: 1, max_leaf_nodes: 1, min_samples_leaf: -1, min_samples_split: -1, ccp_alpha: -1}
  encoding: trees
