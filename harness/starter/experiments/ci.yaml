description: The jobs that a pull request must not make worse.
params:
  dataset: customers,flats
  algorithm: centroids,logistic,ridge
  preprocess: clipped
check:
  floors:
    roc_auc: 0.8
  tolerances:
    rmse: 5%
