description: Train against test R2 as a polynomial's degree grows.
params:
  dataset: noisy_line
  algorithm: polynomial
  algorithm.degree: range(1,11)
  preprocess: raw
  split: ordered
  plots: [fitted_curve]
  report: true
