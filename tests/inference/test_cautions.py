"""An exported model keeps its cautions, and says whether it holds training rows."""

import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest

import harness

pytestmark = pytest.mark.slow


QUICK = ("plots=none", "split=holdout", "executor.workers=1")
GUESSING_CODE = "no-better-than-dummy"


@pytest.fixture
def noise_export(project):
    """A model of random labels, exported to `model` and registered as `noise`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "y": rng.integers(2, size=200)})
    table.to_csv("noise.csv", index=False)
    harness.run("algorithm=logistic", *QUICK, data="noise.csv", target="y", quiet=True)
    return harness.export("noise", out="model", register="noise", quiet=True)


def test_export_records_cautions_for_mlflow(project, noise_export):
    assert GUESSING_CODE in mlflow.models.Model.load("model").metadata["cautions"][0]
    assert GUESSING_CODE in project.client.get_model_version("noise", "1").description


def test_predict_prints_cautions_of_exported_model(noise_export, run_cli):
    assert GUESSING_CODE in run_cli("predict", noise_export.uri, "noise.csv").err
    shutil.rmtree("mlruns")
    assert GUESSING_CODE in run_cli("predict", "./model", "noise.csv").err


@pytest.mark.parametrize(("algorithm", "expected"), [("kernel_machine", True), ("logistic", False)])
def test_export_reports_training_rows(project, run_cli, algorithm, expected):
    (run,) = harness.run("dataset=wine", f"algorithm={algorithm}", *QUICK, quiet=True).runs

    output = run_cli("export", run.run_id, "--out", "model").err

    assert run.metadata.holds_training_rows is expected
    assert ("holds training rows" in output) is expected


def test_run_without_artifacts_records_training_rows(project):
    (run,) = harness.run("dataset=wine", "algorithm=knn", "artifacts=none", *QUICK, quiet=True).runs

    assert run.metadata.holds_training_rows
