# 150 iris flowers of 3 species, 4 measurements each.
_target_: sklearn.datasets.load_iris
