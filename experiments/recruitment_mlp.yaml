description: A network of five hidden units learns whom to recruit from six candidates.
params:
  dataset: recruitment
  algorithm: mlp
  algorithm.hidden_layer_sizes: [5]
  algorithm.activation: logistic
  algorithm.max_iter: 10000
  seed: 123
  preprocess: raw
  split: none
  metric: accuracy
  plots: [loss_curve, network_weights, decision_regions]
  report: true
