"""Compose configs with Hydra, and parse overrides."""
