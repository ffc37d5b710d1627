"""Jobs that fit one estimator on a table."""

PRELOAD = ("harness.jobs.tabular.evaluation",)
