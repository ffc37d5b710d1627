# An estimator of this project: it predicts the class with the nearest mean.
_target_: myproject.estimators.SoftCentroids
temperature: 1.0
