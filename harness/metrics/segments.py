"""Scores by segment: the rows with one value, or one range of values, in a column."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset
from harness.core.job import Metric
from harness.core.schema import stored_as, stored_record
from harness.estimators.preprocessing.value_parsing import convert_categories
from harness.metrics.confidence_intervals import Interval, compute_interval
from harness.metrics.inputs import MetricInputs
from harness.metrics.scoring import compute_score

MIN_SEGMENT_ROWS = 30  # a smaller segment is reported, but not tested
MAX_SEGMENT_COUNT = 50
MISSING_SEGMENT = "(missing)"
OTHER_SEGMENT = "(others)"
MAX_UNBINNED_VALUES = 12
MAX_MONTH_COUNT = 36  # dates with more months are segmented by year
# Limits of `find_weakest_segments`.
MAX_SEARCHED_COLUMNS = 50
MAX_SEARCHED_SEGMENTS = 12  # per column
MAX_WEAK_SEGMENTS = 5


@stored_record
class Segment:
    column: str = stored_as("column")
    value: str = stored_as("value")  # a category, a month, or a range such as "10 to 25"
    row_count: int = stored_as("rows")
    score: float = stored_as("score")  # NaN if the metric is undefined for its rows
    interval: Interval | None = stored_as("interval")  # 95%

    @property
    def name(self) -> str:
        return f"{self.column}={self.value}"


def find_column(dataset: Dataset, name: str) -> pd.Series | None:
    """Return the column `name` of `dataset`, whatever its role."""
    for table in (dataset.features, dataset.non_features):
        if name in table.columns:
            return table[name]
    if name != dataset.target or dataset.y is None:
        return None
    values = np.asarray(dataset.classes)[dataset.y] if dataset.classes else dataset.y
    return pd.Series(values, name=name)


def compute_quartile_edges(column: pd.Series) -> list[float]:
    """Return the bin edges of `column`; none unless it is numeric with many distinct values."""
    if column.dtype.kind not in "fiu" or column.nunique() <= MAX_UNBINNED_VALUES:
        return []
    quartiles = column.quantile([0.25, 0.5, 0.75], interpolation="lower")
    return sorted({float(f"{edge:.4g}") for edge in quartiles})


def assign_segments(column: pd.Series, edges: Sequence[float] | None = None) -> pd.Categorical:
    """Return the segment of each value in `column`: its category, month, year or bin.

    The bin `edges` default to the quartiles.

    >>> assign_segments(pd.Series(range(20))).categories.tolist()
    ['up to 4', '4 to 9', '9 to 14', 'over 14']
    """
    if edges is None:
        edges = compute_quartile_edges(column)
    if edges and column.dtype.kind in "fiu":
        ranges = (f"{low:g} to {high:g}" for low, high in pairwise(edges))
        names = [f"up to {edges[0]:g}", *ranges, f"over {edges[-1]:g}"]
        column = pd.cut(column, [-math.inf, *edges, math.inf], labels=names)
    elif column.dtype.kind == "M":
        column = column.dt.strftime("%Y-%m")
        if column.nunique() > MAX_MONTH_COUNT:
            column = column.str[:4]
    elif column.dtype != "category":
        column = convert_categories(column, {})
    labels = pd.Series(pd.Categorical(column)).cat.remove_unused_categories()
    most_frequent = labels.value_counts(sort=False).nlargest(MAX_SEGMENT_COUNT).index
    names = [name for name in labels.cat.categories if name in most_frequent]
    values = labels.astype(object).where(labels.isin(names), OTHER_SEGMENT)
    values = values.where(labels.notna(), MISSING_SEGMENT)
    categories = list(dict.fromkeys([*names, OTHER_SEGMENT, MISSING_SEGMENT]))
    return pd.Categorical(values, categories).remove_unused_categories()


def score_segments(
    metric: Metric, inputs: MetricInputs, column: pd.Series, edges: Sequence[float] | None = None
) -> list[Segment]:
    """Score each segment of the named `column`, which is aligned with the rows of `inputs`."""
    return list(_iter_segments(metric, inputs, str(column.name), assign_segments(column, edges)))


def find_weakest_segments(
    metric: Metric, inputs: MetricInputs, table: pd.DataFrame
) -> list[Segment]:
    """Return the segments of `table` whose whole interval is worse than the overall score.

    Each column contributes at most one, and the worst comes first. Their scores are pessimistic,
    since they are selected from many.
    """
    overall_score = compute_score(metric, inputs)

    def compute_deficit(segment: Segment) -> float:
        if segment.row_count < MIN_SEGMENT_ROWS or segment.interval is None:
            return 0.0
        return min(metric.sign * (overall_score - end) for end in segment.interval)

    segments = []
    for name, column in table.iloc[:, :MAX_SEARCHED_COLUMNS].items():
        labels = assign_segments(column)
        if 1 < len(labels.categories) <= MAX_SEARCHED_SEGMENTS:
            segments.append(
                max(_iter_segments(metric, inputs, str(name), labels), key=compute_deficit)
            )
    segments = [segment for segment in segments if compute_deficit(segment) > 0]
    return sorted(segments, key=compute_deficit, reverse=True)[:MAX_WEAK_SEGMENTS]


def _iter_segments(
    metric: Metric, inputs: MetricInputs, column_name: str, labels: pd.Categorical
) -> Iterator[Segment]:
    for code, value in enumerate(labels.categories):
        subset = inputs.take(np.flatnonzero(labels.codes == code))
        try:
            with np.errstate(all="ignore"):
                result = compute_score(metric, subset), compute_interval(metric, subset)
        except ValueError, ZeroDivisionError:  # a scorer may reject rows of one class
            result = math.nan, None
        yield Segment(column_name, str(value), len(subset.y), *result)
