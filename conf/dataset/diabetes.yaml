# Disease progression of 442 patients, from 10 measurements (regression).
_target_: sklearn.datasets.load_diabetes
