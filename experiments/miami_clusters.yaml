description: Two clusters of Miami's days, in raw units, standardised, and with the wind as an angle.
params:
  dataset: miami
  algorithm: kmeans
  algorithm.n_clusters: 2
  algorithm.n_init: 1
  plots: [clusters, kmeans_animation]
  report: true
cases:
  - preprocess: raw,standard
  - preprocess: standard
    dataset.name: miami_compass
    dataset.angles: [WDF2]
