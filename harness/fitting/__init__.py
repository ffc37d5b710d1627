"""Fit one estimator on one split: preprocessing, thresholds and shared fits."""
