"""Metric definitions, scoring and confidence intervals."""
