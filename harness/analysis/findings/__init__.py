"""Diagnostics of a ranking. Each is a `base.FindingRule`, listed in `registry.FINDING_RULES`."""
