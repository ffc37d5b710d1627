# Agglomerative clustering: merges the nearest clusters until n_clusters remain.
_target_: sklearn.cluster.AgglomerativeClustering
n_clusters: 3
linkage: ward
_harness_:
  simplicity: 20
  complexity: {n_clusters: 1}
