# Hold out a test set, then rank by shuffled cross-validation on the other rows.
method: cv
folds: 5
repeats: 1
test_size: 0.2
stratify: true
seed: 0
