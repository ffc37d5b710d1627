# One random test set and no folds: fast, but the best job's score is optimistically biased.
method: holdout
test_size: 0.2
stratify: true
seed: 0
