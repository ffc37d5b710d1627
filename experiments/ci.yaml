description: The project's regression gate, on data that is identical on every machine.
cases:
  - dataset: breast_cancer,wine
    algorithm: dummy,logistic,knn,svm,random_forest
    grid.knn.n_neighbors: 5,15
  - dataset: diabetes
    algorithm: ridge,lasso
  - dataset: iris
    algorithm: kmeans
    algorithm.n_clusters: 2,3
