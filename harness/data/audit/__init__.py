"""Detects what would bias a score: leaks, duplicates, groups and time series."""
