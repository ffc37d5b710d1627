description: Which model earns most, with this project's estimator, transformer and metric.
params:
  dataset: customers
  algorithm: dummy,logistic,centroids
  grid.logistic.C: 0.1,1.0
  preprocess: clipped
  metric: profit
