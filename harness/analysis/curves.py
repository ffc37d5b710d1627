"""Validation curves, with the points at which a model underfits and overfits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.analysis.results import Curve, Entry, RankingMetric
from harness.analysis.settings import get_sort_key, group_by, list_magnitudes
from harness.analysis.statistics import is_significantly_worse
from harness.analysis.verdicts import find_best
from harness.utils.formatting import format_number

MIN_CURVE_POINTS = 3


def find_curves(scored: Sequence[Entry], metric: RankingMetric) -> Iterator[Curve]:
    """Yield a curve for each axis of each algorithm in `scored`, through its best job."""
    for entries in group_by(scored, lambda entry: entry.algorithm).values():
        best = find_best(entries, metric)
        rows = {entry: list(map(repr, entry.axis_values.values())) for entry in (best, *entries)}
        neighbors = [
            entry
            for entry, row in rows.items()
            if sum(map(str.__ne__, row, rows[best], strict=True)) == 1
        ]
        for index, axis in enumerate(best.axis_values):
            # The best job at each value: of all jobs, and of those that differ only on this axis.
            profile = {rows[entry][index]: entry for entry in reversed(rows)}
            section = {rows[entry][index]: entry for entry in reversed([best, *neighbors])}
            if len(profile) > 1:
                is_profile = len(section) < min(MIN_CURVE_POINTS, len(profile))
                points = list((profile if is_profile else section).values())
                yield _build_curve(axis, points, best, is_profile, metric)


def _build_curve(
    axis: str, points: list[Entry], best: Entry, is_profile: bool, metric: RankingMetric
) -> Curve:
    points.sort(key=lambda entry: get_sort_key(entry.axis_values[axis]))
    magnitudes = list_magnitudes(axis, [entry.axis_values[axis] for entry in points])
    numeric = {entry: x for entry, x in zip(points, magnitudes, strict=True) if x is not None}
    positions = tuple(numeric.values()) if len(numeric) == len(points) else None
    direction = best.run.complexity_directions.get(axis, 0) if len(numeric) > 1 else 0
    curve = Curve(axis, tuple(points), positions, direction, is_profile, best)
    if is_profile or not (direction and metric.is_held_out and best in numeric):
        return curve
    complexity = {entry: direction * x for entry, x in numeric.items()}
    return replace(
        curve,
        underfit=_find_first_decline(complexity, best, -1, metric),
        overfit=_find_first_decline(complexity, best, +1, metric),
    )


def _find_first_decline(
    complexity: dict[Entry, float], best: Entry, side: int, metric: RankingMetric
) -> Entry | None:
    """Return the entry nearest to `best` that overfits (`side` +1) or underfits (`side` -1)."""
    train_key = f"train_{metric.name}"
    best_train_score = best.get_mean(train_key)
    for entry in sorted(complexity, key=lambda entry: side * complexity[entry]):
        train_score = entry.get_mean(train_key)
        if (
            side * complexity[entry] > side * complexity[best]
            and side * metric.sign * (train_score - best_train_score) > 0
            and format_number(train_score) != format_number(best_train_score)
            and is_significantly_worse(entry, best, metric)
        ):
            return entry
    return None
