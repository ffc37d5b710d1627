from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from harness.core.errors import InputError
from harness.data import load_dataset
from harness.data.schema_inference.type_inference import build_feature_specs
from harness.estimators.preprocessing.table import TableCleaner

CONF_DIRECTORY = Path(__file__).parents[2] / "conf"
ROWS = np.arange(200)


def read_shipped_config(option, group="dataset", **overrides):
    text = (CONF_DIRECTORY / group / f"{option}.yaml").read_text()
    return {**yaml.safe_load(text), "name": option, **overrides}


def load_frame(frame, **config):
    return load_dataset({"target": "y", **config}, frame)


def load_columns(columns=None, **config):
    """Load 200 rows of `x`, `z` and a binary target `y`, with `columns` added or replaced."""
    random = np.random.default_rng(7)
    defaults = {
        "x": random.normal(size=200),
        "z": random.normal(size=200),
        "y": random.choice(["No", "Yes"], 200),
    }
    return load_frame(pd.DataFrame(defaults | (columns or {})), **config)


def parse_new_columns(dataset, **columns):
    """Parse `columns` as a model that was fitted on `dataset` would."""
    specs = build_feature_specs(column for column in dataset.columns if column.name in columns)
    return TableCleaner(specs).transform(pd.DataFrame(columns))


def get_role(dataset, name):
    return next(column.role for column in dataset.columns if column.name == name)


def index_findings(*owners):
    """Return the findings of `owners`, which are data sets or splits, by code."""
    return {finding.code: finding for owner in owners for finding in owner.findings}


def expect_input_error(code, match=None):
    return pytest.raises(InputError, match=match, check=lambda error: error.code == code)
