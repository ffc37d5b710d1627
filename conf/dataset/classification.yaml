# A synthetic classification problem (make_classification).
_target_: sklearn.datasets.make_classification
n_samples: 500
n_features: 20
n_informative: 2
n_redundant: 2
n_classes: 2
n_clusters_per_class: 2
random_state: 0
