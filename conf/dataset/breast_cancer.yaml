# 569 tumours, malignant (0) or benign (1), 30 measurements each.
_target_: sklearn.datasets.load_breast_cancer
