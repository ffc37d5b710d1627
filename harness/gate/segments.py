"""Scores the segments of the `check.by` columns from a run's held-out predictions."""

import math
from collections.abc import Mapping, Sequence

from harness.analysis.statistics import convert_interval_to_error
from harness.core.dataset import Dataset
from harness.core.job import Metric
from harness.core.predictions import Predictions
from harness.gate.baseline import SegmentScore
from harness.metrics.paired_tests import list_companion_metrics
from harness.metrics.registry import METRICS, resolve_metric_info
from harness.metrics.scoring import build_metric_inputs, can_score
from harness.metrics.segments import MIN_SEGMENT_ROWS, find_column, score_segments


def score_gated_segments(
    ranking_metric: Metric,
    dataset: Dataset,
    held_out: Predictions,
    bin_edges: Mapping[str, Sequence[float]],
) -> list[SegmentScore]:
    """Score the segments of each column in `bin_edges` by `ranking_metric` and its companions."""
    inputs = build_metric_inputs(dataset, held_out)
    companions = list_companion_metrics([resolve_metric_info(ranking_metric)])
    scores = []
    for metric in (ranking_metric, *(METRICS[name].metric for name in companions)):
        for name, edges in bin_edges.items():
            column = find_column(dataset, name)
            if column is None or not can_score(metric, inputs):
                continue
            scores += [
                SegmentScore(
                    segment.name,
                    metric.name,
                    segment.row_count,
                    segment.score,
                    convert_interval_to_error(segment.interval),
                )
                for segment in score_segments(metric, inputs, column.take(held_out.rows), edges)
                if segment.row_count >= MIN_SEGMENT_ROWS and math.isfinite(segment.score)
            ]
    return scores
