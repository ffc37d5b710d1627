# Impute, one-hot encode categories, standardise numbers.
encode: true
scale: standard
steps: {}
pca: null
