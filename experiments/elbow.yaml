description: The elbow of k-means on four separate blobs.
params:
  dataset: blobs
  algorithm: kmeans
  algorithm.n_clusters: range(1,11)
  algorithm.n_init: 1
  preprocess: raw
  plots: [clusters]
  report: true
