description: A forest of 800 trees on iris, with its out-of-bag error and feature importances.
params:
  dataset: iris
  algorithm: random_forest
  algorithm.n_estimators: 800
  algorithm.oob_score: true
  seed: 8
  preprocess: raw
  split: holdout
  # sorted(numpy.random.RandomState(8).choice(150, 120, replace=False)); the other 30 are the test set.
  split.train_rows: [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 15, 16, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
    29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 43, 44, 45, 46, 47, 49, 50, 52, 54, 55,
    56, 57, 58, 62, 63, 64, 65, 66, 67, 69, 70, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82, 86,
    87, 88, 89, 90, 91, 92, 94, 95, 96, 97, 99, 100, 101, 103, 106, 107, 110, 111, 112, 113,
    114, 116, 117, 118, 119, 120, 121, 122, 123, 124, 126, 127, 128, 129, 130, 131, 132, 134,
    137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 149
  ]
  metric: accuracy
  plots: [oob_curve, impurity_importance, permutation_importance, confusion_matrix]
  report: true
