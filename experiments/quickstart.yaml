description: Six algorithms and a small grid on the breast cancer data.
params:
  dataset: breast_cancer
  algorithm: dummy,logistic,knn,svm,tree,random_forest
  grid: quick
