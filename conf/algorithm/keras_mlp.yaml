# A Keras network on TensorFlow.
_target_:
  classification: harness.estimators.keras_mlp.KerasMLPClassifier
  regression: harness.estimators.keras_mlp.KerasMLPRegressor
layers: [32, 16]
activation: relu
dropout: 0.0
learning_rate: 0.001
batch_size: 32
epochs: 100
early_stopping: false
_harness_:
  simplicity: 90
  complexity: {layers: 1, epochs: 1, dropout: -1}
  functions: [build]
