# Pass the table to the estimator unchanged.
encode: false
scale: null
steps: {}
pca: null
