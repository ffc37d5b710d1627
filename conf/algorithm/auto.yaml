# Fast default algorithms for the task, with a dummy baseline; from 500 rows, a portfolio and its blend.
_line_up_:
  classification: [dummy, naive_bayes, logistic, tree, knn, svm, random_forest, gradient_boosting]
  regression: [dummy, ridge, tree, knn, random_forest, gradient_boosting]
  clustering: [kmeans]
# Sorted by score gain per second. An entry may `set` parameters, extend `preprocess`, be restricted
# to one `task`, and require sizes above `from` and at most `limits`, where `budget` is in seconds.
# An entry with a log target is skipped unless the target is non-negative and skewed.
_portfolio_from_rows_: 500
_portfolio_:
  - dummy
  - logistic
  - ridge
  - {algorithm: lightgbm, set: &usual {learning_rate: 0.07, refit: final}}
  - {algorithm: lightgbm, set: *usual, preprocess: &log {log_target: auto}, from: {rows: 8000}}
  - algorithm: lightgbm
    set: &shallow {num_leaves: 6, learning_rate: 0.1, colsample_bytree: 0.3, min_child_samples: 10, refit: final}
    limits: {rows: 8000, classes: 5}
  - {algorithm: lightgbm, set: *shallow, preprocess: *log, limits: {rows: 8000}}
  - algorithm: mlp_ensemble
    set: {n_networks: 3, dropout: 0.15}
    preprocess: {splines: 6}
    limits: {rows: 2000, rows x columns: 5e5}
  - algorithm: mlp_ensemble
    set: &wide {n_networks: 1, width: 128, dropout: 0.08}
    preprocess: {splines: 6}
    from: {rows: 2000}
    limits: {rows: 25000, rows x columns: 5e6}
  - {algorithm: mlp_ensemble, from: {classes: 12, rows: 25000}}
  - {algorithm: mlp_ensemble, from: {classes: 12, rows x columns: 5e5}}
  - {algorithm: kernel_machine, preprocess: {splines: 5}, limits: {columns: 60}}
  - {algorithm: kernel_machine, from: {columns: 60}}
  - {algorithm: kernel_machine, preprocess: *log}
  - {algorithm: kernel_machine, from: {rows: 5000, classes: 12}, limits: {rows: 40000}}
  - {algorithm: kernel_machine, from: {rows: 5000, budget: 15}, limits: {rows: 60000}}
  - algorithm: lightgbm
    set: &deep {num_leaves: 100, learning_rate: 0.05, colsample_bytree: 0.5, min_child_samples: 5, refit: final}
    from: {rows: 8000}
    limits: {classes: 5}
  - {algorithm: logistic, set: {C: 0.1}, preprocess: {splines: 5}, limits: &splines {rows x columns x classes: 2e6}}
  - {algorithm: ridge, set: {alpha: 10.0}, preprocess: {splines: 5}, limits: *splines}
  - {algorithm: tree, set: {max_depth: 4}}
  - {algorithm: extra_trees, set: &leafy {n_estimators: 60, max_features: 0.4, min_samples_leaf: 2}, from: {classes: 12}}
  - blend
# With a budget, these entries run after the portfolio and before tuning.
_reserve_:
  - algorithm: xgboost
    set: {max_depth: 4, learning_rate: 0.04, early_stopping_rounds: 50, max_cat_to_onehot: 16, refit: final}
    limits: {rows: 8000, classes: 5}
  - {algorithm: lightgbm, set: *deep, preprocess: *log, from: {rows: 8000}}
  - {algorithm: catboost, set: {border_count: 64, rsm: 0.5, refit: final}, limits: {rows: 8000}}
  - algorithm: xgboost
    set: {max_depth: 7, learning_rate: 0.07, max_cat_to_onehot: 16, refit: final}
    from: {rows: 5000}
  - {algorithm: mlp_ensemble, set: *wide, preprocess: {splines: 6}, from: {rows: 25000}, limits: {rows x columns: 5e6}}
  - algorithm: lightgbm
    set: {extra_trees: true, learning_rate: 0.07, colsample_bytree: 0.5, min_child_samples: 5, refit: final}
    from: {rows x classes: 5000}
  - algorithm: lightgbm
    set: {extra_trees: true, num_leaves: 12, learning_rate: 0.03, early_stopping_rounds: 60, colsample_bytree: 0.4, refit: final}
    limits: {rows x classes: 5000}
  - {algorithm: catboost, set: {depth: 7, learning_rate: 0.15, refit: final}, from: {rows: 8000}}
  - {algorithm: kernel_machine}
  - {algorithm: mlp_ensemble, set: {n_networks: 1, width: 192, depth: 3, learning_rate: 0.003}}
  - {algorithm: extra_trees, set: *leafy, preprocess: {encoding: native}}
  - {algorithm: mlp_ensemble, set: {n_networks: 5, dropout: 0.25, weight_decay: 0.5, patience: 10}}
  - {algorithm: mlp_ensemble, set: {n_networks: 3, width: 128, dropout: 0.25}, preprocess: {splines: 4}}
  - {algorithm: mlp_ensemble, set: {n_networks: 3}, preprocess: *log}
  - {algorithm: catboost, set: {depth: 4, learning_rate: 0.06, early_stopping_rounds: 60, refit: final}}
  - {algorithm: catboost, set: {border_count: 64, rsm: 0.5, refit: final}, preprocess: *log}
  - {algorithm: logistic, set: {C: 0.01}}
  - {algorithm: lightgbm, set: *usual, from: {classes: 12, budget: 60}, limits: {classes: 100}}
  - algorithm: lightgbm
    set: {num_leaves: 63, learning_rate: 0.02, n_estimators: 6000, early_stopping_rounds: 100, refit: final}
    from: {budget: 120}
  - algorithm: catboost
    set: {depth: 8, learning_rate: 0.05, n_estimators: 6000, early_stopping_rounds: 100, refit: final}
    from: {budget: 300}
    limits: {classes: 30, columns x classes: 5000, rows x classes: 1e7, rows x columns x classes: 1e9}
  - {algorithm: kernel_machine, from: {rows: 60000, budget: 300}, limits: {rows: 1e6}}
# The minimum and maximum of each parameter in a budget's trials. random_state adds replicates.
# Trials use lower learning rates and more networks than the entries above, to reduce variance.
_tuning_:
  lightgbm: {num_leaves: [3, 200], colsample_bytree: [0.15, 1.0], min_child_samples: [2, 80], learning_rate: [0.02, 0.03], early_stopping_rounds: [60, 60], random_state: &seeds [1, 10000]}
  xgboost: {max_depth: [2, 10], colsample_bytree: [0.15, 1.0], min_child_weight: [0.2, 10.0], learning_rate: [0.02, 0.03], early_stopping_rounds: [60, 60], random_state: *seeds}
  catboost: {depth: [3, 9], l2_leaf_reg: [1.0, 20.0], learning_rate: [0.03, 0.045], early_stopping_rounds: [60, 60], random_state: *seeds}
  mlp_ensemble: {n_networks: [5, 5], width: [32, 256], dropout: [0.03, 0.5], learning_rate: [0.001, 0.01], patience: [5, 15], random_state: *seeds}
  kernel_machine: {bandwidth: [0.5, 8.0]}
  gradient_boosting: {max_leaf_nodes: [4, 100], learning_rate: [0.02, 0.2], min_samples_leaf: [3, 80]}
  extra_trees: {max_features: [0.15, 1.0], min_samples_leaf: [2, 20]}
  logistic: {C: [0.003, 30.0]}
  ridge: {alpha: [0.03, 300.0]}
# Above these sizes, an algorithm would need far more time or memory than all others combined.
# Columns are counted after encoding; `classes` is 1 for binary classification and regression.
_limits_:
  svm: {rows: 6000, classes: 60, rows x columns: 1e7}
  knn: {rows: 30000, rows x columns: 3e7}
  tree: {rows: 200000, rows x columns: 2e7, rows x classes: 1e7}
  random_forest: {rows: 30000, rows x columns: 5e6, rows x classes: 6e5}
  gradient_boosting: {classes: 60, columns x classes: 5000, rows x columns x classes: 1e9}
  logistic: {rows x columns x classes: 2e9}
  extra_trees: {rows: 40000, rows x columns: 5e6, rows x classes: 2e5}
  lightgbm: {classes: 12, columns x classes: 20000, rows x columns x classes: 1e9}
  xgboost: {classes: 12, rows x classes: 1e5, rows x columns x classes: 2e7}
  catboost: {classes: 6, columns x classes: 1000, rows x classes: 1e5, rows x columns x classes: 1e7}
  kernel_machine: {rows: 5000, columns: 600, classes: 200}
  mlp_ensemble: {rows: 200000, rows x columns: 3e7, rows x classes: 1e7}
  blend: {rows: 250000, rows x classes: 5e5}
_grid_:
  kmeans:
    n_clusters: range(1,11)
