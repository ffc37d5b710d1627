# A thorough search of each algorithm's main parameters.
polynomial: {degree: [1, 2, 3, 4]}
ridge: {alpha: "logspace(-4,4,17)"}
lasso: {alpha: "logspace(-4,2,13)"}
elastic_net: {alpha: "logspace(-4,2,13)", l1_ratio: [0.1, 0.5, 0.9]}
logistic: {C: "logspace(-4,4,17)"}
logistic_gd: {learning_rate: "logspace(-3,0,4)", epochs: [300, 1000, 3000]}
naive_bayes: {var_smoothing: "logspace(-9,0,10)"}
knn:
  n_neighbors: [1, 3, 5, 7, 11, 15, 21, 31, 45]
  weights: [uniform, distance]
  p: [1, 2]
svm:
  - {kernel: linear, C: "logspace(-3,1,5)"}
  - {kernel: rbf, C: "logspace(-2,3,11)", gamma: "logspace(-4,0,9)"}
tree:
  max_depth: [2, 3, 4, 6, 8, 12, null]
  min_samples_leaf: [1, 3, 10, 30]
random_forest:
  n_estimators: [100, 300]
  max_depth: [4, 8, null]
  min_samples_leaf: [1, 5]
  max_features: [sqrt, 0.5]
extra_trees:
  n_estimators: [100, 300]
  min_samples_leaf: [1, 3, 10]
  max_features: [sqrt, 0.5, 1.0]
gradient_boosting:
  learning_rate: [0.03, 0.1, 0.3]
  max_leaf_nodes: [4, 12, 31]
  min_samples_leaf: [5, 20]
  max_iter: [100, 300]
lightgbm:
  num_leaves: [4, 15, 63]
  min_child_samples: [5, 20]
  colsample_bytree: [0.3, 0.8]
  extra_trees: [false, true]
xgboost:
  max_depth: [2, 4, 6, 9]
  min_child_weight: [1, 5]
  colsample_bytree: [0.3, 0.8]
catboost:
  depth: [4, 6, 8]
  l2_leaf_reg: [1, 3, 10]
mlp:
  hidden_layer_sizes: [[16], [64], [64, 32]]
  alpha: [0.0001, 0.01, 1.0]
kernel_machine:
  bandwidth: [0.5, 1.0, 2.0, 4.0, 8.0]
  max_rounds: [0, 3]
mlp_ensemble:
  width: [32, 64, 192]
  dropout: [0.0, 0.2, 0.4]
keras_mlp:
  layers: [[16], [64], [64, 32]]
  dropout: [0.0, 0.2]
  learning_rate: [0.001, 0.003, 0.01]
kmeans: {n_clusters: "range(1,16)"}
gaussian_mixture: {n_components: "range(1,16)", covariance_type: "full,diag"}
agglomerative: {n_clusters: "range(1,16)", linkage: "ward,average"}
hdbscan: {min_cluster_size: "5,10,20,40", min_samples: "null,3"}
