# The root of every sweep. Not named config.yaml, which a user's file would silently shadow.
# Hydra lets an option override only what comes before it, so the most specific groups are last.
defaults:
  - _self_
  - executor: local
  - search: grid
  - grid: none
  - split: cv
  - preprocess: standard
  - algorithm: auto
  - dataset: iris

seed: 0  # the value of each unset random_state
threshold: auto  # for two classes: auto (tuned for a rare class), tune, a probability, or null (0.5)
calibrate: false  # calibrate a classifier's probabilities, by cross-validation inside each fit
metric: null  # ranks the jobs; null means roc_auc, balanced_accuracy, r2 or silhouette
recommend: simplest  # the simplest job within one standard error of the best; or best
budget: null  # a time limit for the whole command: seconds, or a time such as 5m or 2h
artifacts: auto  # which models are stored: auto (small and best models), all, best or none
plots: auto  # auto (the task's main plot), all, none or a list of names
report: false  # also log the report to the summary run, as `harness compare --html` does
name: null  # the MLflow experiment; null means the name of the experiment file or data file, or default
check: {}  # tolerances and other limits for `harness check`
