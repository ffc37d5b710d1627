"""Thresholds, blends and intervals follow the user's own metric."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import mean_pinball_loss

from harness.core.job import Metric
from harness.core.predictions import Predictions
from harness.jobs.ensemble.ensemble_selection import blend_predictions, select_weights
from harness.metrics.confidence_intervals import compute_interval
from harness.metrics.inputs import MetricInputs
from tests.support.jobs import evaluate_job, make_plan

pytestmark = pytest.mark.slow

FALSE_NEGATIVE_COST = 9
COST = (f"metric={{function:{__name__}.compute_cost,greater_is_better:false}}",)


def compute_cost(y_true, y_pred):
    return np.mean(FALSE_NEGATIVE_COST * (y_true > y_pred) + (y_true < y_pred))


def compute_pinball_loss(y_true, y_pred):
    return mean_pinball_loss(y_true, y_pred, alpha=0.9)


PINBALL = Metric("pinball", False, compute_pinball_loss, digest="user")


def make_balanced_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "y": (rng.random(row_count) < expit(2 * x - 0.5)).astype(int)})


def fit_with_cost(*overrides):
    return evaluate_job(*COST, "plots=none", *overrides, data=make_balanced_table(1000), target="y")


@pytest.mark.parametrize("split", ["cv", "holdout", "ordered"])
def test_auto_threshold_cost_metric_near_bayes(split):
    new_rows = make_balanced_table(20_000, seed=1)
    bayes_labels = expit(2 * new_rows.x - 0.5) >= 1 / (1 + FALSE_NEGATIVE_COST)

    model = pickle.loads(fit_with_cost("algorithm=logistic", f"split={split}").model)

    cost = compute_cost(new_rows.y, model.predict(new_rows))
    assert cost < 1.15 * compute_cost(new_rows.y, bayes_labels)


def test_null_threshold_cost_metric_keeps_default():
    assert fit_with_cost("algorithm=logistic", "threshold=null").metadata.effective_threshold == 0.5


def test_dummy_cost_metric_predicts_cheaper_label():
    dummy = fit_with_cost("algorithm=dummy")

    assert list(dummy.fold_scores["val_recall"]) == [1] * 5
    assert dummy.metrics["test_recall"] == 1


def blend_outputs(table, metric, build_predictions):
    plan = make_plan("algorithm=knn,tree,blend", data=table, target="y")
    blend = replace(plan.example_jobs[0], metric=metric)
    dataset = plan.split_data[blend.data_key].dataset
    predictions = dict(enumerate(build_predictions(np.arange(len(table)))))
    return blend_predictions(select_weights(blend, dataset, predictions), dataset, predictions)


def test_regression_blend_matches_best_member():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    table = pd.DataFrame({"x": x, "y": x + noise})
    quantiles = x + 1.2816

    blended = blend_outputs(
        table, PINBALL, lambda rows: [Predictions(rows, x), Predictions(rows, quantiles)]
    )

    best_loss = compute_pinball_loss(table.y, quantiles)
    assert compute_pinball_loss(table.y, blended.values) < 1.03 * best_loss


def test_classification_blend_matches_best_member():
    def compute_weighted_brier(y_true, y_pred):
        return np.average((y_true - y_pred) ** 2, weights=1 + 8 * y_true)

    table = make_balanced_table(500)
    metric = Metric("brier9", False, compute_weighted_brier, "predict_proba", digest="user")
    members = [expit(2 * table.x.to_numpy() - 0.5 + shift) for shift in (0, np.log(9))]

    blended = blend_outputs(
        table,
        metric,
        lambda rows: [Predictions(rows, p > 0.5, np.column_stack([1 - p, p])) for p in members],
    )

    best_loss = compute_weighted_brier(table.y, members[1])
    assert compute_weighted_brier(table.y, blended.probabilities[:, 1]) < 1.03 * best_loss


@pytest.mark.parametrize("is_series", [False, True])
def test_biased_predictions_interval_near_normal(is_series):
    ratios = []
    for y in np.random.default_rng(0).normal(size=(10, 200)):
        errors = y - 1.2816
        standard_error = np.maximum(0.9 * errors, -0.1 * errors).std() / np.sqrt(len(y))
        low, high = compute_interval(PINBALL, MetricInputs(y, y - errors, is_series=is_series))
        ratios.append((high - low) / 2 / standard_error)

    assert np.mean(ratios) == pytest.approx(1.96, rel=0.2)
