# 1,797 handwritten digits of 8 x 8 pixels.
_target_: sklearn.datasets.load_digits
