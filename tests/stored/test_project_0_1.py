"""The runs, models and baseline of version 0.1.0 still open."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from pytest import approx

import harness

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project_0_1")]


def read_expected_runs():
    return json.loads(Path("expected/compare.json").read_text())["runs"]


def test_compare_returns_stored_metrics():
    actual_runs = json.loads(harness.compare("churn").render("json"))["runs"]
    actual_by_id = {run["run_id"]: run for run in actual_runs}

    assert len(actual_by_id) == len(read_expected_runs()) == 3
    for expected in read_expected_runs():
        actual = actual_by_id[expected["run_id"]]
        assert actual["rank"] == expected["rank"]
        assert actual["params"] == expected["params"]
        actual_metrics = {key: actual["metrics"][key] for key in expected["metrics"]}
        assert actual_metrics == approx(expected["metrics"])


def test_predict_matches_release():
    for reference in ("churn", *(run["run_id"] for run in read_expected_runs())):
        actual = harness.predict(reference, "new.csv")

        expected = pd.read_csv(f"expected/{reference}.csv")
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-9)


def test_export_loads_in_mlflow():
    harness.export("churn", out="model")

    labels = mlflow.pyfunc.load_model("model").predict(pd.read_csv("new.csv"))

    assert list(labels) == list(pd.read_csv("expected/churn.csv")["prediction"])


def test_evaluate_excludes_training_rows():
    evaluation = harness.evaluate("churn", "customers.csv")

    assert evaluation.training_rows > evaluation.rows
    assert evaluation.metrics["roc_auc"] == approx(evaluation.promised["roc_auc"])


def test_evaluate_without_training_file_adds_note():
    Path("customers.csv").rename("moved.csv")

    evaluation = harness.evaluate("churn", "moved.csv")

    assert evaluation.training_rows is None
    assert "version 0.1" in evaluation.notes[0]


def test_export_rejects_truncated_model():
    for path in Path("mlruns").rglob("model.pkl"):
        path.write_bytes(path.read_bytes()[:-50])

    with pytest.raises(harness.InputError) as error:
        harness.export("churn", out="model")

    assert error.value.code == "corrupt-model"


def test_check_passes_stored_baseline():
    sweep = ("dataset=wine", "algorithm=logistic,tree", "split.folds=3", "artifacts=none")

    assert harness.check(*sweep, "name=gate", baseline="baseline.json").exit_code == 0
