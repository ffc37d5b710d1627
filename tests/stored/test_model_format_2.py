"""An export in model format 2 still loads, through the `ModelInterface` that it contains.

The archive is never rewritten. It holds `model/`, a `logistic_gd` classifier that was exported on
Python 3.14, the labelled rows `new.csv`, and their predictions at that time, `expected.csv`.
"""

import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import harness

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _extracted_model(workspace):
    with tarfile.open(Path(__file__).with_name("model-2.tar.xz")) as archive:
        archive.extractall(filter="data")


def test_predict_matches_stored_predictions():
    actual = harness.predict("./model", "new.csv", quiet=True)

    pd.testing.assert_frame_equal(actual, pd.read_csv("expected.csv"), check_dtype=False, rtol=1e-9)


def test_mlflow_predicts_stored_labels():
    labels = mlflow.pyfunc.load_model("model").predict(pd.read_csv("new.csv"))

    assert labels.tolist() == pd.read_csv("expected.csv").prediction.tolist()


def test_evaluate_matches_stored_metrics():
    metrics = harness.evaluate("./model", "new.csv", quiet=True).metrics

    assert metrics["roc_auc"] == pytest.approx(0.764354, abs=1e-6)
    assert metrics["recall"] == pytest.approx(13 / 22)  # depends on the positive class


def test_predict_reports_unseen_category(capsys):
    pd.read_csv("new.csv").replace("plus", "gold").to_csv("unseen.csv", index=False)

    harness.predict("./model", "unseen.csv")

    assert "gold" in capsys.readouterr().err


def test_predict_rejects_invalid_cell():
    Path("invalid.csv").write_text("spend,plan,joined\n30,max,01/02/2021\nlots,max,01/02/2021\n")

    with pytest.raises(harness.InputError, match=r"line 3: .*'lots'"):
        harness.predict("./model", "invalid.csv", quiet=True)
