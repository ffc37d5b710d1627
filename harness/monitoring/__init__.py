"""Summaries of a model's training data, and the detection of drift in new data."""
