# Impute and one-hot encode only.
encode: true
scale: null
steps: {}
pca: null
