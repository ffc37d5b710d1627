# Predicts the most frequent class or the mean: the baseline.
_target_:
  classification: sklearn.dummy.DummyClassifier
  regression: sklearn.dummy.DummyRegressor
_harness_:
  simplicity: 0
