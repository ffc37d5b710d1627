import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from harness.core.dataset import Task
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import METRICS, list_task_metrics
from harness.metrics.scorers import find_metric
from harness.metrics.scoring import compute_score

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = st.integers(0, 10_000)


def compute_all_scores(task, inputs):
    names = list_task_metrics(task, len(inputs.classes))
    return {name: compute_score(METRICS[name].metric, inputs) for name in names}


@pytest.mark.slow
@given(SEEDS, st.integers(2, 4), st.integers(4, 40), st.booleans())
def test_classification_metrics_match_sklearn(seed, class_count, row_count, is_weighted):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(class_count), rng.integers(class_count, size=row_count)])
    # Multiples of 0.25, so that many are tied.
    probabilities = rng.multinomial(4, np.full(class_count, 1 / class_count), len(y)) / 4
    predicted = probabilities.argmax(axis=1)
    positive = seed % 2 if class_count == 2 else None
    weights = rng.integers(1, 4, len(y)) / 2 if is_weighted else None
    options = {"sample_weight": weights}
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **options),
        "f1_macro": metrics.f1_score(y, predicted, average="macro", **options),
        "log_loss": metrics.log_loss(y, probabilities, **options),
        "mcc": metrics.matthews_corrcoef(y, predicted, **options),
        "brier": metrics.brier_score_loss(y, probabilities, **options),
        "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **options),
    }
    if positive is not None:
        options["pos_label"] = positive
        expected["precision"] = metrics.precision_score(y, predicted, **options)
        expected["f1"] = metrics.f1_score(y, predicted, **options)
        expected["recall"] = metrics.recall_score(y, predicted, **options)
        expected["average_precision"] = metrics.average_precision_score(
            y, probabilities[:, positive], **options
        )
    classes = tuple(range(class_count))
    inputs = MetricInputs(y, predicted, probabilities, None, weights, classes, positive)

    assert compute_all_scores(Task.CLASSIFICATION, inputs) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@given(SEEDS, st.integers(2, 30), st.booleans(), st.integers(1, 9))
def test_regression_metrics_match_sklearn(seed, row_count, is_weighted, value_count):
    rng = np.random.default_rng(seed)
    y, predicted = rng.integers(value_count, size=(2, row_count)).astype(float)
    weights = rng.uniform(0.1, 2, row_count) if is_weighted else None
    functions = {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "rmsle": metrics.root_mean_squared_log_error,
        "mape": metrics.mean_absolute_percentage_error,
        "mae": metrics.mean_absolute_error,
    }
    expected = {
        name: score(y, predicted, sample_weight=weights) for name, score in functions.items()
    }

    actual = compute_all_scores(Task.REGRESSION, MetricInputs(y, predicted, weights=weights))

    assert actual == pytest.approx(expected)


@given(SEEDS, st.integers(0, 1), st.booleans())
def test_vectorised_thresholds_match_single_thresholds(seed, positive, is_weighted):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.integers(2, size=20)]
    scores = rng.integers(5, size=22) / 4
    weights = rng.integers(1, 4, 22) / 2 if is_weighted else None
    options = {"classes": (0, 1), "positive": positive, "weights": weights}
    thresholds = np.array([0, 0.25, 0.6, 1, 2])
    samples = [
        MetricInputs(y, np.where(scores >= threshold, positive, 1 - positive), **options)
        for threshold in thresholds
    ]

    vectorised = MetricInputs(y, y, **options).count_at_thresholds(scores, thresholds)

    for name in ("accuracy", "balanced_accuracy", "f1_macro", "precision", "recall", "f1", "mcc"):
        expected = [compute_score(METRICS[name].metric, sample) for sample in samples]
        assert METRICS[name].formula(vectorised) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "exponent"),
    [("rmsle", 1), ("neg_root_mean_squared_log_error", 1), ("neg_mean_squared_log_error", 2)],
)
def test_log_error_clips_negative_predictions(name, exponent):
    y = np.array([1.0, 3, 20])
    inputs = MetricInputs(y, np.array([-5.0, 4, 18]))

    score = compute_score(find_metric(name, Task.REGRESSION, 0), inputs)

    assert abs(score) == pytest.approx(
        metrics.root_mean_squared_log_error(y, [0, 4, 18]) ** exponent
    )


def test_deviance_negative_prediction_scores_finite():
    metric = find_metric("neg_mean_poisson_deviance", Task.REGRESSION, 0)
    y = np.array([1.0, 3])

    score = compute_score(metric, MetricInputs(y, y - 2))

    assert -math.inf < score < compute_score(metric, MetricInputs(y, y - 0.9))


@pytest.mark.slow
def test_registry_import_skips_numpy():
    code = "import sys, harness.metrics.registry; sys.exit('numpy' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
