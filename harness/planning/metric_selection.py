"""Select the metric that ranks the jobs on a dataset."""

import inspect
import re
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
from pydantic import Field
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from harness.config.catalog import Catalog
from harness.config.compose import read_yaml
from harness.config.instantiate import ObjectBuilder
from harness.config.trees import Tree, compute_digest, remove_key
from harness.core.dataset import Dataset, Task
from harness.core.errors import InputError, suggest_choice
from harness.core.job import Metric
from harness.core.options import Options, parse_options
from harness.metrics.registry import METRICS, get_default_metric, get_metric_info, list_task_metrics
from harness.metrics.scorers import (
    find_metric,
    find_negated_error,
    get_response_methods,
    is_scorer,
    list_metric_names,
    unpack_scorer,
)
from harness.planning.user_code import UserCode, trace_imports


class CustomMetricOptions(Options):
    function: Any = None
    target: Any = Field(default=None, alias="_target_")  # a synonym of `function`
    name: str | int | None = None
    greater_is_better: bool | None = Field(default=None, description="true or false")
    response: Literal["predict", "predict_proba", "decision_function"] = "predict"


def select_metric(
    node: Any, task: Task, dataset: Dataset, builder: ObjectBuilder, catalog: Catalog
) -> tuple[Metric | None, UserCode]:
    """Return the metric that `node` specifies, or None if it does not apply to `task`."""
    if node is None:
        return get_default_metric(task, len(dataset.classes)), UserCode()
    custom_names = list(catalog.list_options("metric"))
    if isinstance(node, dict) or str(node) in custom_names or "." in str(node):
        if not task.is_supervised:
            return None, UserCode()
        return _build_custom_metric(_normalize_node(node, catalog), dataset, builder)
    if node not in list_metric_names():
        hint = suggest_choice(node, [*list_metric_names(), *custom_names])
        raise InputError(f"There is no metric '{node}'. {hint}", code="unknown-metric")
    metric = find_metric(node, task, len(dataset.classes))
    if metric:
        _validate_target_domain(metric, dataset)
    return metric, UserCode()


def add_checked_metrics(metric: Metric, check: Any, task: Task, dataset: Dataset) -> Metric:
    """Add to `metric` the metrics in the `check` node that a job would not otherwise log."""
    if not check or not isinstance(check, dict):
        return metric
    limits = [check[key] for key in ("tolerances", "floors") if isinstance(check.get(key), dict)]
    checked_names = set().union(*limits) - {metric.name}
    extra_metrics = tuple(
        name
        for name in list_task_metrics(task, len(dataset.classes))
        if name in checked_names and not METRICS[name].is_always_logged
    )
    return replace(metric, extra_metrics=extra_metrics) if extra_metrics else metric


def supports_metric(metric: Metric, estimator: Any) -> bool:
    """Return whether `estimator` has a response method that `metric` accepts."""
    return any(has_method(estimator, method) for method in get_response_methods(metric))


def has_method(estimator: Any, method: str) -> bool:
    """Return whether `estimator` will have `method` once it is fitted."""
    if hasattr(estimator, method):
        return True
    # A stack has the methods of its final estimator, whose default is created only in `fit`.
    defaults = {
        key: LogisticRegression()
        for key, value in estimator.get_params().items()
        if key.endswith("final_estimator") and value is None
    }
    return bool(defaults) and hasattr(clone(estimator).set_params(**defaults), method)


def _validate_target_domain(metric: Metric, dataset: Dataset) -> None:
    negated_error = find_negated_error(metric)
    info = negated_error[0] if negated_error else get_metric_info(metric.name)
    if not info.target_domain:
        return
    is_in_domain, description = info.target_domain
    invalid_count = int((~is_in_domain(dataset.y)).sum())
    if invalid_count:
        raise InputError(
            f"{metric.name} needs targets {description}, but '{dataset.target}' has other values "
            f"in {invalid_count:,} row(s) of {dataset.name}. Choose another, such as metric=mae.",
            code="invalid-target-domain",
        )


def _normalize_node(node: Any, catalog: Catalog) -> Tree:
    """Convert the `node` of a custom metric to a mapping, merged with its file in `catalog`."""
    if not isinstance(node, dict):
        node = {"function": str(node)}
    elif "_object_" in node:
        node = remove_key(node, "_object_") | {"function": {"_object_": node["_object_"]}}
    name = node.get("function")
    if name in list(catalog.list_options("metric")):
        defaults = read_yaml(catalog.get_option_path("metric", name))
        return {"name": name} | defaults | remove_key(node, "function")
    return node


def _build_custom_metric(
    node: Tree, dataset: Dataset, builder: ObjectBuilder
) -> tuple[Metric, UserCode]:
    options = parse_options(CustomMetricOptions, node, "metric.")
    reference = options.function or options.target
    if not reference:
        raise InputError("A custom metric needs `function: module.name`.", code="missing-key")
    builder.modules.clear()
    function = builder.build(reference if isinstance(reference, dict) else {"_object_": reference})
    if not callable(function):
        raise InputError(f"The metric {reference} is not a function.", code="invalid-metric")
    score_function = function
    greater_is_better = options.greater_is_better
    response_method: str = options.response
    if is_scorer(function):
        score_function = unpack_scorer(function).function
        greater_is_better = True
        response_method = "scorer"
    name = str(options.name or re.sub(r"\W", "", getattr(score_function, "__name__", "custom")))
    if not re.fullmatch(r"\w+", name) or (name in METRICS and METRICS[name].is_always_logged):
        raise InputError(
            f"'{name}' cannot be the name of a custom metric. Set another metric.name.",
            code="invalid-metric-name",
        )
    if greater_is_better is None:
        raise InputError(
            f"The direction of {name} is unknown. Add metric.greater_is_better=true, or =false.",
            code="unknown-direction",
        )

    code = trace_imports({*builder.modules, score_function.__module__})
    inputs = [node, code.digests, code.versions | code.packages]
    if response_method != "scorer" and "rows" in inspect.signature(function).parameters:
        # The function may read columns that `dataset.digest` does not cover.
        hashes = pd.util.hash_pandas_object(dataset.non_features.reset_index())
        inputs.append({"rows": int(hashes.sum())})
    digest = compute_digest(inputs) if code.is_hashable else None
    return Metric(name, greater_is_better, function, response_method, digest), code
