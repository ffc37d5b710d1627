description: The hyperplane, margins and support vectors of a linear SVM.
params:
  dataset: margin_a,margin_b
  algorithm: svm
  algorithm.kernel: linear
  algorithm.C: 10
  preprocess: raw
  split: none
  metric: accuracy
  plots: [svm_margins]
  report: true
