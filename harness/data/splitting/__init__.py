"""Splits a data set into folds and a test set."""
