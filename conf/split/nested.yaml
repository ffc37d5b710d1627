# Nested cross-validation: each outer fold selects a job on its inner folds.
method: nested
outer_folds: 5
folds: 5
repeats: 1
stratify: true
seed: 0
