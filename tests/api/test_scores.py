"""Metrics, thresholds and the recommendation, through the public API."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import harness
from tests.support.error_codes import raises_code
from tests.support.jobs import evaluate_job
from tests.support.rare_class import FRAUD_TABLE, NEW_FRAUD_ROWS

pytestmark = pytest.mark.slow


QUICK = {"target": "y", "quiet": True, "executor__workers": 1, "plots": "none"}
X = np.linspace(0, 5, 100)
SKEWED = pd.DataFrame({"x": X, "y": np.exp(X + np.random.default_rng(0).normal(0, 0.1, 100))})


def test_tuned_threshold_is_reported_and_applied(project):
    result = harness.run("algorithm=logistic", data=FRAUD_TABLE, **QUICK)
    (run,) = result.runs
    rule = f"'fraud', at a probability threshold of {run.metadata.threshold:.3g}"
    for text in (result.render("md"), harness.show(result, data=FRAUD_TABLE).render("md")):
        assert rule in text
    (step,) = [finding for finding in result.findings if finding.undo]
    assert (step.code, step.undo) == ("moved-threshold", ("threshold=null",))
    (row,) = json.loads(result.render("json"))["runs"]
    assert (row["positive"], row["threshold"]) == ("fraud", run.metadata.threshold)
    tags = project.client.get_run(run.run_id).data.tags
    assert tags["harness.positive_class"] == "fraud"
    assert float(tags["harness.threshold"]) == run.metadata.threshold
    assert (
        recall_score(NEW_FRAUD_ROWS.y, result.model.predict(NEW_FRAUD_ROWS), pos_label="fraud")
        > 0.5
    )


def test_race_ignores_default_threshold_scores(project):
    sweep = ("algorithm=logistic", "algorithm.class_weight=null,{fraud:15}", "artifacts=none")
    result = harness.run(
        *sweep, "search=race", "metric=balanced_accuracy", data=FRAUD_TABLE, **QUICK
    )
    (plain,) = [run for run in result.runs if "None" in run.name or "null" in run.name]
    assert result.verdicts[0].best == plain.run_id


def test_compare_uses_latest_recommend_rule(project):
    sweep = ("dataset=diabetes", "algorithm=ridge", "algorithm.alpha=1,150", "artifacts=none")
    for rule, is_best in (("simplest", False), ("best", True), ("simplest", False)):
        result = harness.run(*sweep, f"recommend={rule}", **QUICK | {"target": None})
        (verdict,) = harness.compare("default").verdicts
        assert verdict == result.verdicts[0]
        assert (verdict.recommended == verdict.best) is is_best


def test_optional_metric_is_logged_on_demand():
    def list_logged_metrics(*overrides):
        result = evaluate_job(
            "algorithm=ridge", "artifacts=none", *overrides, data=SKEWED, target="y"
        )
        return {
            name
            for name in ("rmsle", "mape")
            if math.isfinite(result.metrics.get(f"val_{name}", math.nan))
        }

    assert list_logged_metrics() == set()
    assert list_logged_metrics("metric=rmsle") == {"rmsle"}  # although the line goes far below 0
    assert list_logged_metrics("check.floors.mape=0.5") == {"mape"}


@pytest.mark.parametrize("metric", ["rmsle", "neg_mean_squared_log_error", "mape"])
def test_metric_rejects_invalid_targets(metric):
    table = SKEWED.assign(y=np.r_[-3, 0, SKEWED.y[2:]])
    with raises_code("invalid-target-domain", "1 row"):
        evaluate_job("algorithm=ridge", f"metric={metric}", data=table, target="y")


def test_nan_fold_score_propagates_to_mean(project):
    project.write_file(
        "picky.py",
        "import numpy as np\n"
        "def mape(y, p):  # it may have an optional metric's name\n"
        "    return np.nan if p.min() < -15 else 1.0\n"
        "def of_rows(y, p):\n"
        "    return np.nan if y.min() < 1.2 else 1.0\n",
    )

    def get_validation_score(name):
        metric = (f"metric.function=picky.{name}", "metric.greater_is_better=true")
        result = evaluate_job("algorithm=ridge", "artifacts=none", *metric, data=SKEWED, target="y")
        assert 0 < np.isnan(result.fold_scores[f"val_{name}"]).sum() < 5
        return result.metrics[f"val_{name}"]

    assert math.isnan(get_validation_score("mape"))
    assert get_validation_score("of_rows") == 1
