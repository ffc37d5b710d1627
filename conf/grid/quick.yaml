# A few values of each algorithm's main parameter.
polynomial: {degree: [1, 2, 3]}
ridge: {alpha: [0.01, 1.0, 100.0]}
lasso: {alpha: [0.001, 0.01, 0.1, 1.0]}
elastic_net: {alpha: [0.001, 0.01, 0.1, 1.0]}
logistic: {C: [0.01, 0.1, 1.0, 10.0, 100.0]}
logistic_gd: {learning_rate: [0.01, 0.1, 1.0]}
knn: {n_neighbors: [1, 5, 15, 31]}
svm: {C: [0.1, 1.0, 10.0, 100.0]}
tree: {max_depth: [2, 4, 8, null]}
random_forest: {max_depth: [3, 6, null]}
extra_trees: {min_samples_leaf: [1, 3, 10]}
gradient_boosting: {learning_rate: [0.03, 0.1, 0.3]}
lightgbm: {num_leaves: [4, 15, 63]}
xgboost: {max_depth: [2, 4, 7]}
catboost: {depth: [3, 5, 7]}
mlp: {hidden_layer_sizes: [[16], [64]]}
kernel_machine: {bandwidth: [1.0, 4.0]}
mlp_ensemble: {width: [32, 128]}
keras_mlp: {learning_rate: [0.001, 0.01]}
kmeans: {n_clusters: "range(1,9)"}
gaussian_mixture: {n_components: "range(1,9)"}
agglomerative: {n_clusters: "range(1,9)"}
hdbscan: {min_cluster_size: "5,10,20,40"}
