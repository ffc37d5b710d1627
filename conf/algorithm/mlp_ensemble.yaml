# An ensemble of small networks with early stopping. It scales a numeric target itself.
_target_:
  classification: harness.estimators.mlp_ensemble.MLPEnsembleClassifier
  regression: harness.estimators.mlp_ensemble.MLPEnsembleRegressor
n_networks: 2
width: 64
_harness_:
  simplicity: 82
  complexity: {n_networks: 1, width: 1, depth: 1, weight_decay: -1, dropout: -1}
