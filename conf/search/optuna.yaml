# Optuna's TPE samples each algorithm's next values from the validation scores so far.
trials: 30
ranges:
  polynomial: {degree: "int(interval(1,4))"}
  ridge: {alpha: "tag(log, interval(1e-4,1e4))"}
  lasso: {alpha: "tag(log, interval(1e-4,100))"}
  elastic_net: {alpha: "tag(log, interval(1e-4,100))", l1_ratio: "interval(0.1,0.9)"}
  logistic: {C: "tag(log, interval(1e-4,1e4))"}
  logistic_gd: {learning_rate: "tag(log, interval(0.001,1))"}
  naive_bayes: {var_smoothing: "tag(log, interval(1e-9,1))"}
  knn:
    n_neighbors: tag(log, int(interval(1,45)))
    weights: choice(uniform,distance)
    p: choice(1,2)
  svm:
    C: tag(log, interval(0.01,1000))
    gamma: tag(log, interval(1e-4,1))
  tree:
    max_depth: int(interval(2,20))
    min_samples_leaf: tag(log, int(interval(1,30)))
  random_forest:
    max_depth: int(interval(3,24))
    min_samples_leaf: tag(log, int(interval(1,10)))
    max_features: interval(0.1,0.8)
  extra_trees:
    min_samples_leaf: tag(log, int(interval(1,20)))
    max_features: interval(0.1,1)
  gradient_boosting:
    learning_rate: tag(log, interval(0.02,0.3))
    max_leaf_nodes: tag(log, int(interval(3,63)))
    min_samples_leaf: tag(log, int(interval(3,50)))
  lightgbm:
    learning_rate: tag(log, interval(0.02,0.15))
    num_leaves: tag(log, int(interval(3,127)))
    min_child_samples: tag(log, int(interval(2,60)))
    colsample_bytree: interval(0.2,1)
    reg_lambda: tag(log, interval(0.01,30))
    extra_trees: choice(false,true)
  xgboost:
    learning_rate: tag(log, interval(0.02,0.15))
    max_depth: int(interval(2,10))
    min_child_weight: tag(log, interval(0.3,20))
    colsample_bytree: interval(0.2,1)
    reg_lambda: tag(log, interval(0.1,30))
  catboost:
    learning_rate: tag(log, interval(0.03,0.2))
    depth: int(interval(3,8))
    l2_leaf_reg: tag(log, interval(1,30))
    random_strength: tag(log, interval(0.1,5))
  mlp:
    hidden_layer_sizes: choice([16],[64],[64,32])
    alpha: tag(log, interval(1e-4,1))
  kernel_machine:
    bandwidth: tag(log, interval(0.5,8))
    max_rounds: range(0,6)
  mlp_ensemble:
    width: choice(32,64,128,256)
    dropout: interval(0,0.5)
    learning_rate: tag(log, interval(1e-3,1e-2))
  keras_mlp:
    layers: choice([16],[64],[64,32])
    dropout: interval(0,0.4)
    learning_rate: tag(log, interval(0.0005,0.02))
  kmeans: {n_clusters: "int(interval(2,15))"}
  gaussian_mixture:
    n_components: int(interval(2,15))
    covariance_type: choice(full,diag)
  agglomerative:
    n_clusters: int(interval(2,15))
    linkage: choice(ward,average,complete)
  hdbscan: {min_cluster_size: "tag(log, int(interval(5,50)))"}
