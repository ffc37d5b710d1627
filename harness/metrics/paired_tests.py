"""Tests of a score against another model's on the same rows, or against a reference score."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from harness.core.job import Metric
from harness.estimators.inner_folds import RowStructure
from harness.metrics.confidence_intervals import Interval, compute_jackknife_margin
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import DEFAULT_LABEL_METRIC, MetricInfo, Response, resolve_metric_info
from harness.metrics.scoring import compute_score

BLOCK_COUNT = 50
SERIES_BLOCK_COUNT = 20  # longer blocks, since neighbouring rows are correlated


def list_companion_metrics(ranking_metrics: Iterable[MetricInfo]) -> list[str]:
    """Return a label metric if any of `ranking_metrics` cannot detect a wrong threshold."""
    if any(info.response in (Response.SCORES, Response.PROBABILITIES) for info in ranking_metrics):
        return [DEFAULT_LABEL_METRIC.name]
    return []


def compute_paired_interval(
    metric: Metric, first: MetricInputs, second: MetricInputs
) -> Interval | None:
    """Return the 95% interval of `metric` on `first` minus on `second`, by a block jackknife.

    A block never splits a group, and the blocks of a series are contiguous.
    """
    rows = np.arange(len(first.y))
    time = rows if first.is_series else None
    block_count = SERIES_BLOCK_COUNT if first.is_series and first.groups is None else BLOCK_COUNT
    blocks = RowStructure(groups=first.groups, time=time, strata=rows).assign_blocks(block_count)
    if len(np.unique(blocks)) <= 2:
        return None

    def compute_difference(index: np.ndarray) -> float:
        return compute_score(metric, first.take(index)) - compute_score(metric, second.take(index))

    margin = compute_jackknife_margin(compute_difference, blocks)
    if not math.isfinite(margin):
        return None
    difference = compute_difference(rows)
    return difference - margin, difference + margin


def is_worse_than_reference(
    metric: Metric, score: float, interval: Interval | None, reference: Sequence[float]
) -> bool:
    """Return whether `score` is worse than `reference` beyond noise and the default tolerance.

    `reference` is a score of `metric`, optionally followed by its interval.
    """
    if interval is None:
        return False
    reference_score, *reference_ends = reference
    # Use the two margins that face each other, since either interval may be asymmetric.
    margin = max(metric.sign * (end - score) for end in interval)
    reference_margin = max(
        (metric.sign * (reference_score - end) for end in reference_ends), default=margin
    )
    tolerance = resolve_metric_info(metric).tolerance.compute_margin(reference_score)
    degradation = metric.sign * (reference_score - score)
    return degradation > max(math.hypot(margin, reference_margin), tolerance)
