"""The report's summary compares a model with a constant fitted on its training rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.cli import main
from harness.utils.formatting import format_quantity

pytestmark = pytest.mark.slow


def build_report(table):
    table.to_csv("table.csv", index=False)
    harness.run("algorithm=tree", "split=ordered", data="table.csv", target="y")
    assert main(["compare", "--html", "report.html"]) == 0
    return Path("report.html").read_text()


def test_regression_baseline_uses_training_mean(project):
    x = np.random.default_rng(0).normal(size=200)
    y = x + np.linspace(0, 50, 200)
    expected_error = np.abs(y[160:] - y[:160].mean()).mean()

    report = build_report(pd.DataFrame({"x": x, "y": y}))

    assert f"the training mean, which is off by {format_quantity(expected_error)}" in report
    assert "no better than one constant" not in report


def test_classification_baseline_uses_training_majority(project):
    y = [*["a", "a", "a", "b"] * 40, *["a", "b", "b", "b"] * 10]
    x = np.random.default_rng(0).normal(size=200)

    report = build_report(pd.DataFrame({"x": x, "y": y}))

    assert "against 25% for predicting the majority training class" in report
