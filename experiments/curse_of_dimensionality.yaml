description: Uninformative features degrade nearest neighbours faster than logistic regression.
params:
  dataset: signal_in_noise
  dataset.n_noise: 0,10,50,100,500
  algorithm: dummy,knn,logistic
  preprocess: raw
  metric: accuracy
  plots: none
  report: true
