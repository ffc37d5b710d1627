description: Logistic regression by gradient descent classifies setosa by petal width, at four learning rates.
params:
  dataset: iris
  dataset.features: [petal width (cm)]
  dataset.positive: setosa
  algorithm: logistic_gd
  algorithm.learning_rate: 0.001,0.01,0.1,1.0
  algorithm.epochs: 5000
  seed: 10
  preprocess: raw
  split: none
  metric: log_loss
  plots: [loss_curve, sigmoid]
  report: true
