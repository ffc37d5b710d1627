description: The elbow of k-means on Miami's daily highs and wind directions.
params:
  dataset: miami
  dataset.features: [TMAX, WDF2]
  algorithm: kmeans
  algorithm.n_clusters: range(1,9)
  algorithm.n_init: 1
  preprocess: raw
  plots: [clusters]
  report: true
