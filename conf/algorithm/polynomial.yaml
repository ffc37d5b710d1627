# Least squares on powers and products of the features.
_target_: harness.estimators.polynomial.PolynomialRegressor
degree: 2
_harness_:
  simplicity: 20
  complexity: {degree: 1}
