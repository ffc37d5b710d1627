defaults:
  - override hydra/launcher: joblib
  - override hydra/job_logging: disabled
  - override hydra/hydra_logging: disabled
  - _self_

dataset: iris
algorithm: knn
value: 1  # n_neighbors or C
split_seed: 0

hydra:
  output_subdir: null
  launcher: {n_jobs: -1}
