"""Expand a composed config into jobs, and compute their fingerprints."""
