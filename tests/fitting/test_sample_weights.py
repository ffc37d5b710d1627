"""`dataset.weight` reaches every model and metric, or the run has a warning."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness.jobs.tabular.fold_results import MAX_WARNING_COUNT
from tests.support.jobs import evaluate_job

pytestmark = pytest.mark.slow

SCALED = make_pipeline(StandardScaler(), LogisticRegression())
MEMBERS = [("a", LogisticRegression()), ("b", GaussianNB())]
NESTED = [("a", SCALED), ("b", GaussianNB())]


class WarningClassifier(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        for index in range(MAX_WARNING_COUNT):
            warnings.warn(f"message {index}", stacklevel=1)
        return super().fit(X, y, sample_weight)


def compute_unweighted_error(y_true, y_pred):
    return np.mean(y_true != y_pred)


def compute_weighted_error(y_true, y_pred, sample_weight=None):
    return np.average(y_true != y_pred, weights=sample_weight)


def evaluate_weighted(estimator, *overrides):
    """Evaluate `estimator` on a table where the few heavy rows contradict the many light ones."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    is_heavy = rng.random(400) < 0.3
    y = (x + rng.normal(0, 0.2, 400) > 0) == is_heavy
    table = pd.DataFrame({"x": x, "w": np.where(is_heavy, 100, 0.1), "y": y})
    options = ("split=holdout", "plots=none", "preprocess=raw", "artifacts=all", "dataset.weight=w")
    return evaluate_job(*options, *overrides, data=table, target="y", estimators={"m": estimator})


def make_weighted_blobs():
    table = pd.DataFrame(make_blobs(90, random_state=0)[0], columns=["a", "b"])
    return table.assign(w=np.random.default_rng(0).integers(0, 9, 90))


@pytest.mark.parametrize(
    "estimator",
    [
        SCALED,
        make_pipeline(StandardScaler(), SCALED),
        make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3)),
        VotingClassifier(MEMBERS, voting="soft"),
        VotingClassifier(NESTED, voting="soft"),
        VotingClassifier([*MEMBERS, ("c", AdaBoostClassifier(n_estimators=3))], voting="soft"),
        StackingClassifier(NESTED, cv=2),
        OneVsRestClassifier(SCALED),
        CalibratedClassifierCV(SCALED, cv=2),
        BaggingClassifier(SCALED, 3),
        GridSearchCV(SCALED, {"logisticregression__C": [1, 2]}, cv=2),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2, scoring="roc_auc"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_weights_reach_nested_models(estimator):
    result = evaluate_weighted(estimator)

    assert result.metrics["test_roc_auc"] > 0.9
    assert not result.warnings


def test_unweighted_member_warns():
    members = [*MEMBERS, ("c", KNeighborsClassifier())]

    result = evaluate_weighted(VotingClassifier(members, voting="soft"))

    assert result.metrics["test_roc_auc"] > 0.9
    assert "KNeighborsClassifier takes no weights" in result.warnings[0]


def test_weight_warning_survives_warning_limit():
    members = [("a", WarningClassifier()), ("b", KNeighborsClassifier())]

    result = evaluate_weighted(VotingClassifier(members, voting="soft"))

    assert len(result.warnings) == MAX_WARNING_COUNT
    assert result.warnings[0].startswith("UnusedWeightWarning: KNeighborsClassifier")


@pytest.mark.parametrize(
    ("function", "expected_categories"),
    [("compute_unweighted_error", ["UnusedWeightWarning"]), ("compute_weighted_error", [])],
)
def test_custom_metric_warns_unless_weighted(function, expected_categories):
    metric = f"metric={{function:{__name__}.{function},greater_is_better:false}}"

    result = evaluate_weighted(LogisticRegression(), metric)

    assert [warning.partition(":")[0] for warning in result.warnings] == expected_categories


def test_weights_reach_clustering():
    table = make_weighted_blobs()
    X = table[["a", "b"]].to_numpy()
    inertia = KMeans(3, n_init=10, random_state=0).fit(X, sample_weight=table.w).inertia_
    total = X.repeat(table.w, axis=0).var(axis=0).sum() * table.w.sum()

    result = evaluate_job(
        "algorithm=kmeans", "preprocess=raw", "plots=none", "dataset.weight=w", data=table
    )

    assert result.metrics["twcss"] == pytest.approx(inertia)
    assert result.metrics["pwcss"] == pytest.approx(100 * (1 - inertia / total))


def test_unweighted_clustering_metric_warns():
    overrides = ("algorithm=sklearn.mixture.GaussianMixture", "plots=none", "dataset.weight=w")

    result = evaluate_job(*overrides, data=make_weighted_blobs())

    assert "UnusedWeightWarning: The metric bic ignores dataset.weight." in result.warnings
