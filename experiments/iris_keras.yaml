description: A small Keras network on iris, from five seeds.
params:
  dataset: iris
  algorithm: keras_mlp
  algorithm.layers: [10, 10]
  algorithm.epochs: 200
  seed: range(5)
  preprocess: raw
  split: holdout
  split.test_size: 0.5
  split.seed: 42
  metric: accuracy
  plots: [loss_curve, confusion_matrix]
  report: true
