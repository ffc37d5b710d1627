# Gaussian naive Bayes.
_target_: sklearn.naive_bayes.GaussianNB
_harness_:
  simplicity: 15
  complexity: {var_smoothing: -1}
