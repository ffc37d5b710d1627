# Ordinary least squares.
_target_: sklearn.linear_model.LinearRegression
_harness_:
  simplicity: 14
