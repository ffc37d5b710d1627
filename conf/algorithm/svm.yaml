# A support vector machine.
_target_:
  classification: sklearn.svm.SVC
  regression: sklearn.svm.SVR
kernel: rbf
C: 1.0
_harness_:
  simplicity: 50
  complexity: {C: 1, gamma: 1, degree: 1, epsilon: -1}
