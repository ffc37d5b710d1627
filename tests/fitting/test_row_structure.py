"""Every inner split respects the groups and the time order of the outer split."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from harness.estimators.keras_networks import DenseNetwork
from tests.support.jobs import evaluate_job, fit_job

pytestmark = pytest.mark.slow


def make_events(row_count, first_positive_row=0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count)
    is_positive = x + rng.normal(size=row_count) > 0.5
    is_positive[:first_positive_row] = False
    return pd.DataFrame({"x": x, "y": is_positive.astype(int)})


@pytest.mark.parametrize("option", ["threshold=tune", "calibrate=true"])
def test_tuning_ordered_split_fits_prefixes(option, monkeypatch):
    table = make_events(200)
    training_columns = []
    fit = LogisticRegression.fit

    def record_fit(self, X, y):
        training_columns.append(np.asarray(X)[:, 0])
        return fit(self, X, y)

    monkeypatch.setattr(LogisticRegression, "fit", record_fit)
    fit_job("algorithm=logistic", "preprocess=raw", "split=ordered", option, data=table, target="y")

    assert len(training_columns) == 4
    for column in training_columns:
        np.testing.assert_array_equal(column, table.x[: len(column)])


@pytest.mark.parametrize("option", ["threshold=tune", "calibrate=true"])
@pytest.mark.parametrize("first_positive_row", [90, 135])
def test_tuning_one_class_fold_finishes(option, first_positive_row):
    table = make_events(400, first_positive_row).assign(day=pd.date_range("2020", periods=400))
    overrides = ("algorithm=logistic", "dataset.time=day", "dataset.features=[x]", "plots=none")

    tuned = evaluate_job(*overrides, option, data=table, target="y")

    expected = evaluate_job(*overrides, data=table, target="y")
    assert tuned.fold_scores["val_roc_auc"] == pytest.approx(expected.fold_scores["val_roc_auc"])


@pytest.mark.parametrize(
    "overrides",
    [
        ("algorithm=gradient_boosting", "algorithm.learning_rate=0.3"),
        ("algorithm=mlp", "algorithm.learning_rate_init=0.02"),
    ],
    ids=["gradient_boosting", "mlp"],
)
def test_sklearn_early_stopping_respects_groups(overrides):
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame(rng.normal(size=(100, 8))).add_prefix("x")
    subjects = subjects.assign(subject=range(100), y=rng.normal(size=100))
    table = subjects.loc[subjects.index.repeat(5)]
    options = ("algorithm.early_stopping=true", "dataset.groups=subject", "split=holdout")

    estimator = fit_job(*overrides, *options, data=table, target="y").estimator

    assert estimator.n_iter_ < 30


def test_keras_early_stopping_validates_latest_rows(monkeypatch):
    table = make_events(200)
    validation_inputs = []

    def record_training(self, training):
        validation_inputs.append(training.validation[0][:, 0])
        return {"loss": [0.0]}

    monkeypatch.setattr(DenseNetwork, "train", record_training)
    monkeypatch.setattr(DenseNetwork, "compute_outputs", lambda self, X: np.full((len(X), 2), 0.5))
    options = ("algorithm.early_stopping=true", "preprocess=raw", "split=ordered")
    fit_job("algorithm=keras_mlp", *options, data=table, target="y")

    np.testing.assert_allclose(validation_inputs[0], table.x[144:160], rtol=1e-6)
