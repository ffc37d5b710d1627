description: Bream or smelt? The sigmoid of a logistic regression.
params:
  dataset: fish
  dataset.classes: [Bream, Smelt]
  dataset.positive: Smelt
  algorithm: logistic
  split: holdout
  split.test_size: 0.25
  split.seed: 42
  plots: [sigmoid, coefficients, confusion_matrix]
  report: true
