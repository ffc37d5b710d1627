# k-means clustering; it ignores any target.
_target_: sklearn.cluster.KMeans
n_clusters: 3
n_init: 10
_harness_:
  simplicity: 10
  complexity: {n_clusters: 1}
