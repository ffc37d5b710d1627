# Rows written in the config: set dataset.columns, dataset.data and dataset.target.
columns: null
data: null
target: null
