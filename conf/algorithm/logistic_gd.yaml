# Logistic regression by full-batch gradient descent, with its loss curve.
_target_: harness.estimators.logistic_gd.LogisticGD
learning_rate: 0.1
epochs: 1000
_harness_:
  simplicity: 11
  complexity: {epochs: 1}
