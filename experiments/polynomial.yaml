description: Cross-validation finds the degree of a noisy parabola.
params:
  dataset: quadratic
  algorithm: polynomial
  algorithm.degree: range(1,13)
  preprocess: raw
  plots: [fitted_curve]
  report: true
