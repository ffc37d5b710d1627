import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

from tests.support.jobs import evaluate_job, evaluate_jobs, make_plan
from tests.support.rare_class import FRAUD_TABLE, NEW_FRAUD_ROWS, make_fraud_table

pytestmark = pytest.mark.slow

X, Y = make_classification(600, 4, weights=[0.88], flip_y=0.1, class_sep=0.7, random_state=0)
TRAIN, TEST = train_test_split(np.arange(600), test_size=0.2, random_state=0, stratify=1 - Y)
# The positive class sorts first, so an unswapped class index would show.
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(Y, "bad", "good"))


def evaluate_logistic(*overrides, table=TABLE):
    return evaluate_job("algorithm=logistic", "preprocess=raw", *overrides, data=table, target="y")


def score_new_rows(result):
    predictions = pickle.loads(result.model).predict(NEW_FRAUD_ROWS)
    return balanced_accuracy_score(NEW_FRAUD_ROWS.y, predictions)


def test_fixed_threshold_scored_and_stored():
    expected = LogisticRegression().fit(X[TRAIN], Y[TRAIN]).predict_proba(X)[:, 1] >= 0.2

    result = evaluate_logistic("threshold=0.2")

    assert result.metrics["test_recall"] == recall_score(Y[TEST], expected[TEST])
    assert list(pickle.loads(result.model).predict(TABLE) == "bad") == list(expected)


def test_tuned_threshold_near_training_optimum():
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    probabilities = cross_val_predict(
        LogisticRegression(), X[TRAIN], 1 - Y[TRAIN], cv=cv, method="predict_proba"
    )[:, 0]
    best_score = max(f1_score(Y[TRAIN], probabilities >= value) for value in probabilities[::2])

    threshold = evaluate_logistic("threshold=tune", "metric=f1").metadata.threshold

    assert f1_score(Y[TRAIN], probabilities >= threshold) == pytest.approx(best_score, abs=0.01)
    assert threshold < 0.45


def test_tuned_threshold_ignores_test_rows():
    altered = TABLE.copy()
    altered.loc[TEST, list("abcd")] *= -1
    expected = evaluate_logistic("threshold=tune").metadata.threshold

    assert evaluate_logistic("threshold=tune", table=altered).metadata.threshold == expected


def test_tuned_threshold_supports_decision_values():
    default = evaluate_logistic("algorithm=svm", "artifacts=all")

    tuned = evaluate_logistic("algorithm=svm", "artifacts=all", "threshold=tune")

    is_positive = pickle.loads(tuned.model).predict(TABLE.iloc[TEST]) == "bad"
    assert tuned.metrics["val_balanced_accuracy"] > default.metrics["val_balanced_accuracy"]
    assert recall_score(Y[TEST], is_positive) == tuned.metrics["test_recall"]


@pytest.mark.parametrize("override", ["split=cv", "split=holdout", "dataset.positive=ok"])
def test_auto_threshold_rare_class_matches_tuning(override):
    automatic, tuned, default = (
        evaluate_logistic(override, f"threshold={value}", table=FRAUD_TABLE)
        for value in ("auto", "tune", "null")
    )

    assert score_new_rows(default) < 0.53
    assert score_new_rows(automatic) > max(score_new_rows(tuned) - 0.02, 0.7)
    assert automatic.metadata.threshold_effect.rare_class == "fraud"
    assert automatic.metrics["test_roc_auc"] == default.metrics["test_roc_auc"]
    assert automatic.metrics["train_balanced_accuracy"] > 0.7


def test_auto_threshold_cross_fits_folds():
    (data,) = make_plan("algorithm=logistic", data=FRAUD_TABLE, target="y").split_data.values()
    X = FRAUD_TABLE[list("abc")].to_numpy()
    y = (FRAUD_TABLE.y == "fraud").to_numpy()
    probabilities = np.full(len(y), np.nan)
    for fold in data.splits.folds:
        model = LogisticRegression().fit(X[fold.train], y[fold.train])
        probabilities[fold.held_out] = model.predict_proba(X[fold.held_out])[:, 1]

    def find_threshold(rows):
        scores = probabilities[rows]
        steps = np.linspace(0, 1, 100)
        thresholds = [*np.quantile(scores, steps), *(scores.min() + steps * np.ptp(scores))]
        return max(
            sorted(thresholds, reverse=True),
            key=lambda t: np.mean(scores[y[rows]] >= t) - np.mean(scores[~y[rows]] >= t),
        )

    expected_recalls = [
        recall_score(y[fold.held_out], probabilities[fold.held_out] >= find_threshold(fold.train))
        for fold in data.splits.folds
    ]

    result = evaluate_logistic(table=FRAUD_TABLE)

    assert result.metadata.threshold == pytest.approx(find_threshold(data.splits.final.train))
    assert result.fold_scores["val_recall"] == pytest.approx(expected_recalls)


@pytest.mark.parametrize(
    ("table", "overrides"),
    [
        (make_fraud_table(1000, noise=0.2, threshold=1.7), []),
        (FRAUD_TABLE, ["algorithm.class_weight=balanced"]),
        (FRAUD_TABLE, ["metric=accuracy"]),
    ],
    ids=["separable", "balanced", "accuracy"],
)
def test_auto_threshold_without_gain_keeps_default(table, overrides):
    default = evaluate_logistic(*overrides, "threshold=null", table=table)

    automatic = evaluate_logistic(*overrides, "threshold=auto", table=table)

    assert automatic.metadata.threshold is None
    assert automatic.metadata.effective_threshold == 0.5
    assert automatic.fold_scores == default.fold_scores


def test_auto_threshold_noise_rarely_moves():
    tables = (make_fraud_table(600, seed, noise=100, threshold=150) for seed in range(12))

    results = [evaluate_logistic("artifacts=none", table=table) for table in tables]

    assert sum(result.metadata.threshold_effect is not None for result in results) <= 1


def test_auto_threshold_needs_no_extra_fit():
    original_fit = LogisticRegression.fit

    with patch.object(LogisticRegression, "fit", autospec=True, side_effect=original_fit) as fit:
        result = evaluate_logistic(table=FRAUD_TABLE)

    assert result.metadata.threshold_effect
    assert fit.call_count == 6


def test_auto_threshold_shared_fit_matches_single():
    forest = ("algorithm=random_forest", "algorithm.max_depth=2", "artifacts=none")
    data = {"data": FRAUD_TABLE, "target": "y"}
    single = evaluate_job(*forest, "algorithm.n_estimators=5", **data)

    shared, _ = evaluate_jobs(*forest, "algorithm.n_estimators=5,8", **data).values()

    assert shared.metadata.is_shared_fit
    assert shared.metadata.threshold_effect
    assert shared.metadata.threshold == single.metadata.threshold
    assert shared.fold_scores == single.fold_scores


@pytest.mark.parametrize("threshold", ["tune", "auto"])
def test_threshold_handles_nearly_constant_scores(threshold):
    X, y = make_classification(403, 4, n_clusters_per_class=1, weights=[0.85], random_state=1)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    reference = evaluate_logistic("algorithm.C=0.01", f"threshold={threshold}", table=table)

    regularised = evaluate_logistic("algorithm.C=1e-06", f"threshold={threshold}", table=table)

    for key in ("val_balanced_accuracy", "test_balanced_accuracy"):
        assert regularised.metrics[key] > max(reference.metrics[key] - 0.05, 0.7)
