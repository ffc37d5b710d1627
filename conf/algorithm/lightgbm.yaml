# LightGBM; accepts all of its parameters. With early stopping, n_estimators is the maximum.
_target_:
  classification: harness.estimators.lightgbm.LightGBMClassifier
  regression: harness.estimators.lightgbm.LightGBMRegressor
n_estimators: 2000
early_stopping_rounds: 30
learning_rate: 0.05
num_leaves: 31
colsample_bytree: 0.6
subsample: 0.8
_harness_:
  simplicity: 72
  complexity: {n_estimators: 1, learning_rate: 1, num_leaves: 1, max_depth: 1, min_child_samples: -1, reg_lambda: -1}
  encoding: native
