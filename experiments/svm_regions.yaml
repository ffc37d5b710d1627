description: The decision regions of a linear and an RBF SVM on ten blobs.
params:
  dataset: scaled_blobs
  algorithm: svm
  algorithm.kernel: linear,rbf
  preprocess: raw
  plots: [decision_regions, confusion_matrix]
  report: true
