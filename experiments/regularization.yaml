description: Ridge, lasso and elastic net shrink a line's slope as alpha grows.
params:
  dataset: uniform_line
  algorithm: dummy,linear,ridge,lasso,elastic_net
  algorithm.alpha: 0.001,0.01,0.1,0.2,0.5,1.0,10.0
  preprocess: raw
  plots: [fitted_curve]
  report: true
