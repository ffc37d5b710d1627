"""The CI gate: baselines, limits, and scores over commits."""
