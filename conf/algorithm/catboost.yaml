# CatBoost; accepts all of its parameters. With early stopping, n_estimators is the maximum.
_target_:
  classification: harness.estimators.catboost.CatBoostClassifier
  regression: harness.estimators.catboost.CatBoostRegressor
n_estimators: 2000
early_stopping_rounds: 30
learning_rate: 0.1
depth: 6
_harness_:
  simplicity: 76
  complexity: {n_estimators: 1, learning_rate: 1, depth: 1, l2_leaf_reg: -1}
  encoding: native
