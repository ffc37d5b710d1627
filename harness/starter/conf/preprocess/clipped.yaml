# The standard preprocessing, then a transformer of this project, fitted in each fold.
encode: true
scale: standard
steps:
  clip:
    _target_: myproject.transformers.Clip
    quantile: 0.01
