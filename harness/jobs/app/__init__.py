"""Jobs that run the user's Hydra app."""

PRELOAD = ("harness.jobs.app.execution",)
KEY_PREFIX = "harness."  # distinguishes the options of harness from the keys of the app
