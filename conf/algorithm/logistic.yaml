# Logistic regression; set either C or alpha, which is 1/C.
_target_: sklearn.linear_model.LogisticRegression
C: 1.0
max_iter: 1000
_harness_:
  simplicity: 10
  complexity: {C: 1, alpha: -1}
  encoding: sparse
