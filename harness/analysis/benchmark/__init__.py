"""Comparisons across datasets, and between two experiments."""
