"""The interval of a score on new rows, under the null hypothesis that the model has not drifted."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.core.job import Metric
from harness.metrics.confidence_intervals import Interval, compute_interval
from harness.metrics.inputs import MetricInputs
from harness.metrics.scoring import compute_score

MAX_MARGIN_RATIO = 2  # to the reference margin, which is itself an estimate


def compute_null_interval(
    metric: Metric,
    inputs: MetricInputs,
    interval: Interval | None,
    reference: Sequence[float],
    reference_row_count: int,
) -> Interval | None:
    """Cap the part of `interval` that is due to autocorrelated errors in `inputs`.

    Drift itself causes such errors, so they must not widen the test that detects it. The cap comes
    from `reference`, a score of `metric` and its interval on `reference_row_count` rows (0 if
    unknown). The result always contains the interval for independent rows.
    """
    reference_score, *reference_ends = reference
    if interval is None or not reference_ends:
        return interval
    row_count = len(inputs.y)
    shuffled = inputs.take(np.random.default_rng(0).permutation(row_count))
    independent = compute_interval(metric, replace(shuffled, is_series=False)) or interval
    reference_margin = max(abs(end - reference_score) for end in reference_ends)
    size_ratio = (reference_row_count or row_count) / row_count
    max_margin = MAX_MARGIN_RATIO * reference_margin * math.sqrt(size_ratio)
    score = compute_score(metric, inputs)
    low = max(interval[0], min(independent[0], score - max_margin))
    high = min(interval[1], max(independent[1], score + max_margin))
    return low, high
