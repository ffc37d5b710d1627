# scikit-learn's multi-layer perceptron.
_target_:
  classification: sklearn.neural_network.MLPClassifier
  regression: sklearn.neural_network.MLPRegressor
hidden_layer_sizes: [100]
max_iter: 500
_harness_:
  simplicity: 80
  complexity: {hidden_layer_sizes: 1, alpha: -1, max_iter: 1}
