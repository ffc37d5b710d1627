"""Loads, audits and splits tabular data sets."""

from harness.data.loader import load_dataset
from harness.data.splitting.splits import make_full_data_splits, make_splits

__all__ = ["load_dataset", "make_full_data_splits", "make_splits"]
