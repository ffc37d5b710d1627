"""Inspection of one fitted model: its fitted values, feature effects and plots."""
