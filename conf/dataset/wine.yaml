# 178 wines from 3 cultivars, 13 chemical measurements each.
_target_: sklearn.datasets.load_wine
