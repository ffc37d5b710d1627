"""Run lookup, model loading and refitting for `predict`, `evaluate`, `export` and `show`.

`refit` imports the planner and the estimators, so other modules import it on first use.
"""
