description: One decision tree on iris, grown by Gini impurity and by entropy.
params:
  dataset: iris
  algorithm: tree
  algorithm.criterion: gini,entropy
  seed: 42
  preprocess: raw
  split: holdout
  split.seed: 8
  metric: accuracy
  plots: [tree, data_overview, impurity_importance, confusion_matrix]
  report: true
