description: Seven species of fish, by nearest neighbours and by logistic regression.
params:
  dataset: fish
  algorithm: dummy,knn,logistic
  grid.knn.n_neighbors: 3,5
  grid.logistic.C: 20
  split: holdout
  split.test_size: 0.25
  split.stratify: false
  split.seed: 42
  metric: accuracy
  plots: [confusion_matrix, class_probabilities, coefficients]
  report: true
