description: The decision boundary of k nearest neighbours becomes smoother as k increases.
params:
  dataset: classification
  dataset.n_samples: 200
  dataset.n_features: 2
  dataset.n_redundant: 0
  dataset.n_classes: 4
  dataset.n_clusters_per_class: 1
  dataset.random_state: 1
  algorithm: knn
  algorithm.n_neighbors: range(1,31)
  preprocess: raw
  split: holdout
  split.stratify: false
  split.seed: 1
  metric: accuracy
  plots: [decision_regions]
  report: true
