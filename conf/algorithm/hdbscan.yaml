# Density-based clustering (HDBSCAN); it may label rows as noise.
_target_: sklearn.cluster.HDBSCAN
min_cluster_size: 10
copy: true
_harness_:
  simplicity: 40
  complexity: {min_cluster_size: -1}
