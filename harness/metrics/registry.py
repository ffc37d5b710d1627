"""The table of built-in metrics. A new metric is one row.

A formula reads `MetricInputs` and imports nothing, so listing the table does not load NumPy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.core.dataset import Task
from harness.core.job import Metric

if TYPE_CHECKING:
    from harness.metrics.inputs import MetricInputs

    Formula = Callable[[MetricInputs], Any]


class Response(Enum):
    """The output that a metric reads. Each value lists the methods that can provide it."""

    PREDICTIONS = ("predict",)
    SCORES = ("decision_function", "predict_proba")
    PROBABILITIES = ("predict_proba",)
    FIT = ("fit",)  # read from a fitted unsupervised model and its features


@dataclass(frozen=True)
class Tolerance:
    """The degradation that the gate allows: a `fraction` of the score, or of `scale` if larger."""

    fraction: float
    scale: float = 0.0

    def compute_margin(self, score: float) -> float:
        return self.fraction * max(self.scale, abs(score))


@dataclass(frozen=True)
class MetricInfo:
    """The definition of a metric. A supervised one has either a `formula` or a `loss`."""

    name: str
    task: Task
    description: str
    formula: Formula | None = None
    loss: Formula | None = None  # per row
    relative_to: Formula | None = None  # another loss, whose mean divides the mean of `loss`
    finalize: Callable[[float], float] = float  # from the mean loss to the score
    sample_size: Formula | None = None  # of a bounded `formula`, for its Wilson interval
    response: Response = Response.PREDICTIONS
    greater_is_better: bool = True
    bounds: tuple[float, float] = (0, 1)
    chance_score: float | None = None  # of random guessing, if it is the same on every table
    # The variance of random guessing, times `row_count * p * (1 - p)` for class fraction `p`.
    chance_variance: float | None = None
    tolerance: Tolerance = Tolerance(0.01, scale=1)
    is_binary_only: bool = False
    is_always_logged: bool = True  # otherwise only if it ranks the jobs or a limit names it
    has_feature_units: bool = False  # whether preprocessing changes its meaning
    has_target_units: bool = False
    can_tune_threshold: bool = True  # False if predicting every row as positive maximises it
    target_domain: tuple[Callable[[Any], Any], str] | None = None  # a predicate and its description

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.name, self.greater_is_better)

    def supports_task(self, task: Task, class_count: int) -> bool:
        return task is self.task and (class_count == 2 or not self.is_binary_only)


RELATIVE_TOLERANCE = Tolerance(0.02)
_ERROR_OPTIONS: dict[str, Any] = {
    "greater_is_better": False,
    "bounds": (0, math.inf),
    "tolerance": RELATIVE_TOLERANCE,
}

# fmt: off
_TABLE = (
    MetricInfo(
        "accuracy", Task.CLASSIFICATION, "The fraction of rows that are classified correctly.",
        lambda m: m.true_positives.sum(0) / m.support.sum(0), sample_size=lambda m: len(m.y),
    ),
    MetricInfo(
        "balanced_accuracy", Task.CLASSIFICATION, "The mean recall over the classes.",
        lambda m: m.compute_macro_average(m.true_positives, m.support),
        sample_size=lambda m: m.balanced_sample_size, chance_variance=1 / 16,
    ),
    MetricInfo(
        "f1_macro", Task.CLASSIFICATION, "The mean F1 over the classes.",
        lambda m: m.compute_macro_average(2 * m.true_positives, m.support + m.predicted_counts),
        sample_size=lambda m: m.balanced_sample_size,
    ),
    MetricInfo(
        "roc_auc", Task.CLASSIFICATION,
        "The probability that a row of a class scores above a row outside it.",
        lambda m: m.roc_auc, sample_size=lambda m: m.auc_sample_size,
        response=Response.SCORES, chance_score=0.5, chance_variance=1 / 12,
    ),
    MetricInfo(
        "log_loss", Task.CLASSIFICATION, "The mean negative log-probability of the true class.",
        loss=lambda m: -m.log(m.true_class_probabilities),
        response=Response.PROBABILITIES, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "average_precision", Task.CLASSIFICATION, "The area under the precision-recall curve.",
        lambda m: m.average_precision, sample_size=lambda m: (m.y == m.positive).sum(),
        response=Response.SCORES, is_binary_only=True,
    ),
    MetricInfo(
        "precision", Task.CLASSIFICATION, "The fraction of predicted positives that are positive.",
        lambda m: m.divide(m.true_positives, m.predicted_counts)[m.positive],
        sample_size=lambda m: (m.predicted == m.positive).sum(), is_binary_only=True,
    ),
    MetricInfo(
        "recall", Task.CLASSIFICATION, "The fraction of positive rows that are predicted positive.",
        lambda m: m.divide(m.true_positives, m.support)[m.positive],
        sample_size=lambda m: (m.y == m.positive).sum(),
        is_binary_only=True, can_tune_threshold=False,
    ),
    MetricInfo(
        "f1", Task.CLASSIFICATION, "The harmonic mean of precision and recall.",
        lambda m: m.divide(2 * m.true_positives, m.support + m.predicted_counts)[m.positive],
        sample_size=lambda m: ((m.y == m.positive) | (m.predicted == m.positive)).sum(),
        tolerance=RELATIVE_TOLERANCE, is_binary_only=True, is_always_logged=False,
    ),
    MetricInfo(
        "mcc", Task.CLASSIFICATION,
        "Matthews' correlation between the true and the predicted classes.",
        lambda m: m.matthews_correlation, sample_size=lambda m: m.balanced_sample_size,
        bounds=(-1, 1), chance_score=0, tolerance=RELATIVE_TOLERANCE, is_always_logged=False,
    ),
    MetricInfo(
        "brier", Task.CLASSIFICATION, "The mean squared error of the probabilities.",
        loss=lambda m: (m.probability_errors**2).sum(1) / (2 if len(m.classes) == 2 else 1),
        response=Response.PROBABILITIES, is_always_logged=False, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "r2", Task.REGRESSION, "The fraction of the target's variance that is explained.",
        loss=lambda m: m.errors**2, relative_to=lambda m: (m.y - m.compute_mean(m.y)) ** 2,
        finalize=lambda unexplained: 1 - unexplained, bounds=(-math.inf, 1), chance_score=0,
    ),
    MetricInfo(
        "rmse", Task.REGRESSION, "The root mean squared error, in the target's units.",
        loss=lambda m: m.errors**2, finalize=math.sqrt, has_target_units=True, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "mae", Task.REGRESSION, "The mean absolute error, in the target's units.",
        loss=lambda m: abs(m.errors), has_target_units=True, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "rmsle", Task.REGRESSION, "The RMSE of log(1 + value). A negative prediction counts as 0.",
        loss=lambda m: (m.log(1 + m.y) - m.log(1 + m.non_negative_predicted)) ** 2,
        finalize=math.sqrt, target_domain=(lambda y: y > -1, "above -1"),
        is_always_logged=False, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "mape", Task.REGRESSION, "The mean absolute error relative to the target: 0.1 is 10%.",
        loss=lambda m: abs(m.errors) / abs(m.y).clip(math.ulp(1)),
        target_domain=(lambda y: y != 0, "other than 0"), is_always_logged=False, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "silhouette", Task.CLUSTERING, "How much closer rows are to their cluster than the next.",
        response=Response.FIT, bounds=(-1, 1),
    ),
    MetricInfo(
        "twcss", Task.CLUSTERING, "The total within-cluster sum of squares.",
        response=Response.FIT, has_feature_units=True, **_ERROR_OPTIONS,
    ),
    MetricInfo(
        "pwcss", Task.CLUSTERING, "The percentage of the sum of squares that clusters explain.",
        response=Response.FIT, has_feature_units=True,
        bounds=(0, 100), tolerance=Tolerance(0.01, scale=100),
    ),
    MetricInfo(
        "adjusted_rand", Task.CLUSTERING, "How well clusters agree with known labels; 0 is chance.",
        response=Response.FIT, bounds=(-0.5, 1), chance_score=0,
    ),
    MetricInfo(
        "bic", Task.CLUSTERING, "A mixture's Bayesian information criterion.",
        response=Response.FIT, has_feature_units=True,
        greater_is_better=False, bounds=(-math.inf, math.inf), tolerance=RELATIVE_TOLERANCE,
    ),
    MetricInfo(
        "noise_share", Task.CLUSTERING, "The fraction of rows that belong to no cluster.",
        response=Response.FIT, greater_is_better=False,
    ),
    MetricInfo(
        "explained_variance", Task.DECOMPOSITION,
        "The fraction of the variance that the components retain.", response=Response.FIT,
    ),
)
# fmt: on
METRICS = {info.name: info for info in _TABLE}

# A run stores these without a prefix such as `val_`.
UNSUPERVISED_METRIC_NAMES = tuple(info.name for info in _TABLE if info.response is Response.FIT)
# Evaluates predicted labels if the ranking metric does not read them.
DEFAULT_LABEL_METRIC = METRICS["balanced_accuracy"]
# Tests whether a classifier's scores rank the rows better than chance.
DEFAULT_SCORE_METRIC = METRICS["roc_auc"]
CLUSTER_AGREEMENT_METRIC = METRICS["adjusted_rand"]
_UNKNOWN_METRIC = MetricInfo(
    "", Task.CLASSIFICATION, "", bounds=(-math.inf, math.inf), tolerance=RELATIVE_TOLERANCE
)
_SKLEARN_ALIASES = {"matthews_corrcoef": "mcc"}


def get_metric_info(name: str, is_own: bool = False) -> MetricInfo:
    """Return the definition of the metric `name`, or neutral defaults if it is not built in.

    `is_own` marks a user's function, which may reuse the name of an optional built-in metric.
    """
    info = METRICS.get(_SKLEARN_ALIASES.get(name, name), _UNKNOWN_METRIC)
    if is_own and not info.is_always_logged:
        return _UNKNOWN_METRIC
    return info


def resolve_metric_info(metric: Metric) -> MetricInfo:
    return get_metric_info(metric.name, metric.function is not None)


def list_logged_metrics(ranking_metric: Metric, task: Task, class_count: int) -> list[Metric]:
    """Return the default and extra metrics of `task`, followed by `ranking_metric`."""
    metrics = [
        info.metric
        for info in _TABLE
        if info.supports_task(task, class_count)
        and (info.is_always_logged or info.name in ranking_metric.extra_metrics)
        and info.name != ranking_metric.name
    ]
    return [*metrics, ranking_metric]


def list_task_metrics(task: Task, class_count: int = 2) -> list[str]:
    """Return the names of the built-in metrics for `task` with `class_count` classes."""
    return [info.name for info in _TABLE if info.supports_task(task, class_count)]


def get_default_metric(task: Task, class_count: int) -> Metric:
    if task is not Task.CLASSIFICATION:
        return METRICS[list_task_metrics(task)[0]].metric
    return (DEFAULT_SCORE_METRIC if class_count == 2 else DEFAULT_LABEL_METRIC).metric
