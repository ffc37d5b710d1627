# Impute, one-hot encode categories, scale numbers to 0..1.
encode: true
scale: minmax
steps: {}
pca: null
