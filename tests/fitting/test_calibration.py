import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from harness.core.errors import InputError
from tests.support.jobs import evaluate_job, make_plan

pytestmark = pytest.mark.slow

BALANCED = ("algorithm=logistic", "algorithm.class_weight=balanced", "plots=none")


def make_table(row_count, seed=0, labels=("no", "yes")):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, row_count))
    y = np.take(labels, np.digitize(x + noise, [0.9, 1.7][: len(labels) - 1]))
    return pd.DataFrame({"x": x, "z": z, "y": y})


def predict_probabilities(table, *overrides):
    result = evaluate_job(*BALANCED, *overrides, "split=ordered", data=table, target="y")
    return pickle.loads(result.model).predict_proba(table)[:, 1]


def test_miscalibration_balanced_weights_reported():
    table = make_table(600)

    miscalibration = evaluate_job(*BALANCED, data=table, target="y").metadata.miscalibration

    assert miscalibration.mean_probability > 0.38
    assert miscalibration.observed_rate == pytest.approx((table["y"] == "yes").mean())


def test_miscalibration_calibrated_model_not_reported():
    result = evaluate_job("algorithm=logistic", "plots=none", data=make_table(600), target="y")

    assert result.metadata.miscalibration is None


@pytest.mark.parametrize(
    ("labels", "overrides"),
    [
        (("no", "yes"), BALANCED),
        (("no", "yes"), (*BALANCED, "dataset.positive='no'", "threshold=tune")),
        (("a", "b", "c"), BALANCED),
        (("no", "yes"), ("algorithm=svm", "artifacts=all", "plots=none")),
    ],
)
def test_calibrated_model_matches_rates_and_scores(labels, overrides):
    table = make_table(800, labels=labels)
    test = table.tail(160)
    new_rows = make_table(5_000, 1, labels)
    expected_rates = new_rows["y"].value_counts(normalize=True).sort_index()

    result = evaluate_job(*overrides, "calibrate=true", "split=ordered", data=table, target="y")

    model = pickle.loads(result.model)
    assert model.predict_proba(new_rows).mean(axis=0) == pytest.approx(expected_rates, abs=0.04)
    assert result.metrics["test_log_loss"] == pytest.approx(
        log_loss(test["y"], model.predict_proba(test))
    )
    assert result.metrics["test_accuracy"] == pytest.approx(
        np.mean(model.predict(test) == test["y"])
    )


def test_calibration_ignores_test_labels():
    table = make_table(400)
    altered = table.assign(y=table["y"].where(table.index < 320, table["y"].to_numpy()[::-1]))

    np.testing.assert_array_equal(
        predict_probabilities(altered, "calibrate=true"),
        predict_probabilities(table, "calibrate=true"),
    )


def test_calibration_preserves_roc_auc():
    table = make_table(400)
    expected = roc_auc_score(table["y"], predict_probabilities(table))

    assert roc_auc_score(table["y"], predict_probabilities(table, "calibrate=true")) == expected


def test_calibrate_default_absent_from_settings():
    assert "calibrate" not in make_plan("algorithm=knn").jobs[0].settings


def test_calibrate_non_boolean_raises():
    with pytest.raises(InputError, match="calibrate"):
        make_plan("calibrate=3")


def test_calibrate_regression_raises():
    with pytest.raises(InputError) as error:
        make_plan("calibrate=true", "dataset=diabetes", "algorithm=ridge")

    assert error.value.code == "calibrate-needs-classes"
