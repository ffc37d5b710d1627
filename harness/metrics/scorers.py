"""Access to scikit-learn's scorers. Only this module reads their private attributes.

scikit-learn has no public API for the function that a scorer wraps, hence the upper version bound
in `pyproject.toml`.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from harness.core.dataset import Task
from harness.core.job import Metric
from harness.metrics.registry import (
    DEFAULT_LABEL_METRIC,
    METRICS,
    MetricInfo,
    Response,
    get_metric_info,
)

BINARY_SCORERS = ("jaccard", "positive_likelihood_ratio", "neg_negative_likelihood_ratio")
# Predictions are clipped to the lower bound of each function's domain.
MIN_PREDICTION_BY_FUNCTION = {
    "mean_squared_log_error": 0.0,
    "root_mean_squared_log_error": 0.0,
    "mean_poisson_deviance": 1e-15,
    "mean_gamma_deviance": 1e-15,
}
# Scorers that equal `-error ** exponent` for a built-in error metric.
NEGATED_ERRORS = {
    "neg_root_mean_squared_error": (METRICS["rmse"], 1),
    "neg_mean_squared_error": (METRICS["rmse"], 2),
    "neg_mean_absolute_error": (METRICS["mae"], 1),
    "neg_root_mean_squared_log_error": (METRICS["rmsle"], 1),
    "neg_mean_squared_log_error": (METRICS["rmsle"], 2),
    "neg_mean_absolute_percentage_error": (METRICS["mape"], 1),
}


class ScorerParts(NamedTuple):
    function: Callable[..., float]
    options: Mapping[str, Any]
    methods: tuple[str, ...]  # the estimator's methods, any of which provides the scored output

    @property
    def is_from_sklearn(self) -> bool:
        return self.function.__module__.startswith("sklearn.")


def is_scorer(function: Any) -> bool:
    return hasattr(function, "_score_func")


def unpack_scorer(scorer: Any) -> ScorerParts:
    methods = scorer._response_method
    if isinstance(methods, str):
        methods = [methods]
    return ScorerParts(scorer._score_func, scorer._kwargs, tuple(methods))


def translate_scorer_labels(scorer: Any, translate: Callable[[Any], Any]) -> Any:
    """Return a copy of `scorer` with `translate` applied to its `pos_label` and `labels`."""
    result = copy.copy(scorer)
    result._kwargs = options = dict(scorer._kwargs)
    if "pos_label" in options:
        options["pos_label"] = translate(options["pos_label"])
    if options.get("labels") is not None:
        options["labels"] = [translate(label) for label in options["labels"]]
    return result


def get_response_methods(metric: Metric) -> tuple[str, ...]:
    """Return the estimator methods, any of which provides the output that `metric` reads."""
    if metric.function is None:
        return METRICS[metric.name].response.value
    if metric.response_method == "scorer":
        return unpack_scorer(metric.function).methods
    return (metric.response_method,)


def accepts_sample_weight(metric: Metric) -> bool:
    """Return whether `metric` is built in, or its function has a `sample_weight` parameter."""
    function = getattr(metric.function, "_score_func", metric.function)
    return function is None or "sample_weight" in inspect.signature(function).parameters


def is_label_metric(metric: Metric) -> bool:
    """Return whether `metric` reads predicted labels, and so depends on the threshold."""
    return get_response_methods(metric) == Response.PREDICTIONS.value


def is_user_defined(metric: Metric) -> bool:
    """Return whether `metric` is the user's function, not a built-in metric or a named scorer."""
    return metric.digest != ""


def is_label_cost(metric: Metric) -> bool:
    """Return whether `metric` is the user's function of labels, which threshold=auto tunes."""
    return is_user_defined(metric) and get_threshold_objective(metric) is metric


def get_threshold_objective(ranking_metric: Metric) -> Metric:
    """Return the metric that threshold=auto optimises for a job ranked by `ranking_metric`."""
    if is_label_metric(ranking_metric) and get_metric_info(ranking_metric.name).can_tune_threshold:
        return ranking_metric
    return DEFAULT_LABEL_METRIC.metric


def find_negated_error(metric: Metric) -> tuple[MetricInfo, int] | None:
    """Return the built-in error and the exponent if `metric` equals `-error ** exponent`."""
    return None if is_user_defined(metric) else NEGATED_ERRORS.get(metric.name)


def list_metric_names() -> list[str]:
    """Return the names in `METRICS`, followed by those of scikit-learn's scorers."""
    from sklearn.metrics import get_scorer_names

    return list(dict.fromkeys([*METRICS, *get_scorer_names()]))


def find_metric(name: str, task: Task, class_count: int) -> Metric | None:
    """Return the built-in metric or scikit-learn scorer `name`, if it applies to `task`."""
    info = METRICS.get(name)
    if info and (info.task is task or not task.is_supervised):
        return info.metric if info.supports_task(task, class_count) else None
    from sklearn.metrics import get_scorer, get_scorer_names

    if name not in get_scorer_names() or not task.is_supervised or name.endswith("_samples"):
        return None
    scorer = get_scorer(name)
    is_regression = unpack_scorer(scorer).function.__module__.endswith("_regression")
    if is_regression != (task is Task.REGRESSION) or (name in BINARY_SCORERS and class_count != 2):
        return None
    return Metric(name, function=scorer, response_method="scorer")
