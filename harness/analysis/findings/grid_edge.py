"""The finding that the optimum may lie outside the grid, with a wider grid as advice."""

import math
from collections.abc import Iterator, Sequence

from harness.analysis.findings.base import build_rerun_advice, format_sweep
from harness.analysis.results import Curve, Ranking
from harness.analysis.settings import (
    COUNT_OR_FRACTION_PARAMETERS,
    format_setting,
    group_by,
    is_number,
    shorten_key,
)
from harness.core.dataset import Finding
from harness.utils.formatting import format_list, format_number

NEW_VALUE_COUNT = 3
MIN_GRID_SIZE = 3  # of two values, both are at an edge
MIN_GAIN_ERRORS = 0.2  # in standard errors: a smaller gain in the last step is a plateau
FRACTION_PARAMETERS = frozenset(
    ("l1_ratio", "subsample", "nu", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
)
BELOW_ONE_PARAMETERS = frozenset(("dropout", "momentum", "validation_fraction", "beta_1", "beta_2"))
REAL_PARAMETERS = frozenset(
    ("C", "alpha", "gamma", "epsilon", "learning_rate", "l2_regularization")
)
MIN_COUNTS = {"min_samples_split": 2, "max_leaf_nodes": 2, "max_bins": 2, "n_knots": 2}


def find_grid_edges(ranking: Ranking) -> Iterator[Finding]:
    """Report each algorithm in `ranking` that is still improving at the edge of its grid."""
    if not ranking.metric.is_held_out:
        return
    for best, curves in group_by(ranking.curves, lambda curve: curve.optimum).items():
        sweeps = {
            curve.axis: format_sweep(values)
            for curve in curves
            if _is_improving_at_edge(curve, ranking) and (values := _extend_axis(curve, ranking))
        }
        if sweeps:
            edges = [f"{shorten_key(a)}={format_setting(best.axis_values[a])}" for a in sweeps]
            yield Finding(
                "grid-edge",
                ranking.dataset,
                f"{best.algorithm} scores best ({format_number(best.score)}) at "
                f"{format_list(edges)}, the edge of its grid, and was still improving there. "
                "A better value may lie beyond.",
                best.axis_values[next(iter(sweeps))],
                build_rerun_advice(best.run, sweeps),
            )


def _is_improving_at_edge(curve: Curve, ranking: Ranking) -> bool:
    """Return whether `curve` peaks at an end, steeply enough to reach the best of `ranking`."""
    if curve.is_profile or not curve.axis.startswith("algorithm.") or not ranking.best:
        return False
    best = curve.optimum
    points = [entry for entry in curve.entries if is_number(entry.axis_values[curve.axis])]
    if len(points) < MIN_GRID_SIZE or best not in (points[0], points[-1]):
        return False
    neighbor = points[1]
    if best is points[-1]:
        if any(entry.axis_values[curve.axis] is None for entry in curve.entries):
            return False  # the grid includes "no limit"
        neighbor = points[-2]
    gain = ranking.metric.sign * (best.score - neighbor.score)
    deficit = ranking.metric.sign * (ranking.best.score - best.score)
    is_plateau = gain <= 0 or gain < MIN_GAIN_ERRORS * ranking.standard_error
    return not is_plateau and gain * NEW_VALUE_COUNT >= deficit


def _extend_axis(curve: Curve, ranking: Ranking) -> list[float]:
    """Return the values of `curve` and new ones past its optimum, or [] if there is no room."""
    axis = curve.axis
    best_value = curve.optimum.axis_values[axis]
    values = [entry.axis_values[axis] for entry in curve.entries]
    is_ascending = best_value == max(filter(is_number, values))
    dropped_runs = [run for run in ranking.dropped if run.algorithm == curve.optimum.algorithm]
    values += [run.settings.get(axis) for run in dropped_runs]
    values = sorted(set(filter(is_number, values)), reverse=not is_ascending)
    if best_value != values[-1]:
        return []  # a race has dropped the values beyond it
    name = axis.rpartition(".")[2]
    if name in COUNT_OR_FRACTION_PARAMETERS and len(set(map(type, values))) > 1:
        return []
    split_info = ranking.metric.split_info
    row_count = split_info.fold_train_row_count or split_info.train_row_count
    new_values = extrapolate_values(name, values, int(row_count) - 1)
    return sorted({*values, *new_values}) if new_values else []


def extrapolate_values(name: str, values: Sequence[float], row_count: int) -> list[float]:
    """Continue the sequence `values` within the bounds of the parameter `name`.

    `row_count` bounds the parameters that count rows.

    >>> extrapolate_values("C", [0.1, 1, 10], 100)
    [100, 1000, 10000]
    >>> extrapolate_values("n_neighbors", [9, 7, 5], 100)
    [3, 1]
    """
    *_, third_last, previous, last = values
    step = last - previous
    is_integer = all(isinstance(value, int) for value in values) and name not in REAL_PARAMETERS
    low, high = _get_bounds(name, is_integer, values, row_count)
    is_geometric = min(previous, last) > 0 and not math.isclose(step, previous - third_last)
    if not is_integer and low == 0 and 0 < 2 * last <= previous:
        is_geometric = True  # an arithmetic step would reach zero, which is rarely valid
    new_values: list[float] = []
    for index in range(1, NEW_VALUE_COUNT + 1):
        value = round(last + step * index, 12)
        if is_geometric:
            value = float(f"{last * (last / previous) ** index:.3g}")
        value = min(max(value, low), high)
        if is_integer or (isinstance(last, int) and value == int(value)):
            value = round(value)
        is_valid = value != 0 or name == "l1_ratio" or low < 0
        if is_valid and (value - last) * step > 0 and value not in new_values:
            new_values.append(value)
    return new_values


def _get_bounds(
    name: str, is_integer: bool, values: Sequence[float], row_count: int
) -> tuple[float, float]:
    if min(values) < 0:
        return -math.inf, math.inf
    if name in BELOW_ONE_PARAMETERS:
        return 0.0, 0.99
    if name in FRACTION_PARAMETERS or (name in COUNT_OR_FRACTION_PARAMETERS and not is_integer):
        return 0.0, 1.0
    if not is_integer:
        return 0.0, math.inf
    if name in ("max_features", "n_components"):  # runs do not record the number of columns
        return 1, max(values)
    max_counts = {"n_neighbors": row_count, "max_samples": row_count, "max_bins": 255}
    return MIN_COUNTS.get(name, 1), max_counts.get(name, math.inf)
