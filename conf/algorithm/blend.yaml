# A weighted mean of the sweep's other jobs. As the only algorithm, it blends the jobs of auto.
_target_:
  classification: harness.estimators.blend.BlendClassifier
  regression: harness.estimators.blend.BlendRegressor
_harness_:
  simplicity: 1000
  default_members: auto
