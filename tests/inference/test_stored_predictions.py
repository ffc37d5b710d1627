"""Held-out predictions are stored, so another metric and the rows need no fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.core import prediction_archive
from harness.data import load_dataset, make_splits
from harness.fitting.learner import Learner
from tests.support.error_codes import raises_code

pytestmark = pytest.mark.slow


X, Y = make_classification(300, 4, flip_y=0.1, random_state=0)
TABLE = pd.DataFrame(X).add_prefix("x").assign(y=Y, customer_id=[f"C{i}" for i in range(300)])


@pytest.fixture
def sweep_result(project, monkeypatch):
    TABLE.to_csv("t.csv", index=False)
    result = harness.run("algorithm=logistic,svm", "artifacts=none", data="t.csv", target="y")
    monkeypatch.setattr(Learner, "fit", lambda *_, **__: pytest.fail("It fitted again."))
    return result


def test_compare_rescores_without_fitting(sweep_result, project):
    project.write_file("cost.py", "def cost(y, predicted):\n    return (y != predicted).mean()\n")
    project.write_file("conf/metric/cost.yaml", "function: cost.cost\ngreater_is_better: false\n")
    train, _, y, _ = train_test_split(X, Y, test_size=0.2, random_state=0, stratify=Y)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for metric, scorer, convert_score in [
        ("mcc", "matthews_corrcoef", lambda score: score),
        ("jaccard", "jaccard", lambda score: score),
        ("brier", "neg_brier_score", lambda score: -score),
        ("cost", "accuracy", lambda score: 1 - score),
    ]:
        leaderboard = harness.compare(metric=metric).leaderboard.set_index("algorithm")
        expected = convert_score(cross_val_score(model, train, y, cv=folds, scoring=scorer).mean())
        assert leaderboard["score"]["logistic"] == pytest.approx(expected)
        assert np.isnan(leaderboard["score"]["svm"]) == (
            metric == "brier"
        )  # it has no probabilities
        assert leaderboard["test_low"].iloc[0] < leaderboard[f"test_{metric}"].iloc[0]
    with raises_code("unknown-metric", "rmse"):
        harness.compare(metric="rmse")


def test_show_rows_survive_deleted_table(sweep_result, project):
    rows = harness.show("t", rows=True).rows
    assert rows["customer_id"].tolist() == TABLE["customer_id"].tolist()
    test = rows[rows["split"] == "test"]
    run = harness.show("t", rows=True).run
    assert (test["y"] == test["prediction"]).mean() == pytest.approx(run.metrics["test_accuracy"])

    (project.directory / "t.csv").unlink()
    pd.testing.assert_frame_equal(
        harness.show("t", rows=True).rows, rows.drop(columns="customer_id")
    )

    (targets,) = project.directory.glob("mlruns/**/targets/*.npz")
    stored = {
        "format",
        "y",
        "source_rows",
        "positions",
        "sizes",
        "is_sample",
        "classes",
        "positive",
        "constant_predictions",
    }
    assert set(np.load(targets)) == stored


def test_large_targets_are_sampled_evenly(monkeypatch):
    monkeypatch.setattr(prediction_archive, "MAX_STORED_VALUES", 200)
    dataset = load_dataset({"target": "y"}, TABLE)
    splits = make_splits(dataset, {"method": "cv"})
    targets = prediction_archive.unpack_targets(
        prediction_archive.pack_targets(dataset, splits), "t", "y"
    )
    assert targets.is_sample
    assert [len(part) for part in targets.parts] == [16] * 5 + [20]
    for stored, rows in zip(
        targets.parts, prediction_archive.list_stored_rows(dataset, splits), strict=True
    ):
        assert targets.dataset.y[stored].tolist() == dataset.y[rows].tolist()
