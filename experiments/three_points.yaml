description: k-means on three points, small enough to check by hand.
params:
  dataset: three_points
  algorithm: kmeans
  algorithm.n_clusters: 2
  algorithm.n_init: 1
  preprocess: raw
  plots: all
  report: true
