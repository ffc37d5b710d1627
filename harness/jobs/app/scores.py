"""Convert the values that an app returns and logs to metrics, and select the ranking metric."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from harness.config.trees import compute_digest
from harness.core.run import AppMetadata, JobResult, LoggedData, Run, RunMetadata
from harness.metrics.name_inference import (
    OBJECTIVE,
    add_fold_means,
    downsample_curve,
    infer_direction,
    select_default_metric,
)

MAX_CURVE_COUNT = 8


def build_result(
    logged_data: LoggedData, logged_scores: Mapping[str, float], return_value: Any, seconds: float
) -> JobResult:
    """Return the result of a job. The scores in `return_value` override `logged_scores`."""
    logged_scores = add_fold_means(logged_scores)
    returned_scores = add_fold_means(dict(_iter_scores(return_value)))
    metric = select_default_metric(returned_scores or logged_scores)
    curve_names = [name for name, points in logged_data.metrics.items() if len(points) > 1]
    curve_names.sort(key=lambda name: name != metric)
    steps = {
        name: downsample_curve([(p[0], p[2]) for p in sorted(logged_data.metrics[name])])
        for name in curve_names[:MAX_CURVE_COUNT]
    }
    return JobResult(
        metrics={"fit_seconds": seconds, **logged_scores, **returned_scores},
        seconds=seconds,
        logged=logged_data,
        metadata=RunMetadata(app=AppMetadata(metric, steps=steps)),
    )


def _iter_scores(value: Any, name: str = "") -> Iterator[tuple[str, float]]:
    """Yield the numbers in the returned `value`, with their dotted names under `name`."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iter_scores(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes) and not name:
        for index, item in enumerate(value):
            yield from _iter_scores(item, get_objective_name(index))
    elif hasattr(value, "__float__"):
        with suppress(Exception):  # an array or a tensor with several values
            yield name or OBJECTIVE, float(value)


def get_objective_name(index: int) -> str:
    """Return the metric name of the item at `index` in a returned sequence."""
    return f"{OBJECTIVE}_{index}" if index else OBJECTIVE


def compute_fingerprint(config_digest: str | None, inputs: Mapping[str, str]) -> str | None:
    if config_digest is None:
        return None
    return compute_digest([config_digest, dict(inputs)])


def is_sweeper_objective(run: Run, metric: str) -> bool:
    """Return whether the direction in the app's sweeper config refers to `metric` of `run`."""
    assert run.metadata.app is not None
    if OBJECTIVE in run.metrics:
        return run.metrics[OBJECTIVE] == run.metrics.get(metric) and not infer_direction(metric)
    is_only_metric = run.metrics.keys() <= {metric, "fit_seconds"}
    return metric == run.metadata.app.metric and (is_only_metric or not infer_direction(metric))
