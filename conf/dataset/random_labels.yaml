# Noise with random classes: every unbiased score is at chance level.
_target_: harness.data.generators.random_labels
n_samples: 400
n_features: 20
n_classes: 2
random_state: 0
