# k nearest neighbours.
_target_:
  classification: sklearn.neighbors.KNeighborsClassifier
  regression: sklearn.neighbors.KNeighborsRegressor
n_neighbors: 5
_harness_:
  simplicity: 40
  complexity: {n_neighbors: -1}
