description: Principal components of the wine data, and of noise, which has no dominant component.
params:
  algorithm: pca
  plots: [explained_variance, components]
  report: true
cases:
  - {dataset: wine, preprocess: standard}
  - {dataset: noise, preprocess: raw}
