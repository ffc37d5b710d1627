"""Validation curves, coefficient paths, learning curves, and trends along a dataset's setting."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.analysis.results import Analysis, Curve, Entry, Ranking
from harness.analysis.settings import format_name, format_setting, group_by, is_number, shorten_key
from harness.core.dataset import RanksOn
from harness.metrics.name_inference import find_training_metric
from harness.reporting.figures.axes import (
    MAX_MARKERS,
    AxisValues,
    Chart,
    Lines,
    draw_line_chart,
    highlight_point,
    set_score_axis,
    set_value_axis,
)
from harness.reporting.sections.leaderboard import get_score_std
from harness.utils.plot_style import (
    MUTED_COLOR,
    add_caption,
    add_legend,
    create_figure,
    get_color,
    truncate_label,
)

MAX_PANELS = 6
MAX_PANEL_COLUMNS = 3
MAX_COEFFICIENT_PATHS = 12
_SPLIT_LABELS = {"train": "train", "val": "validation", "test": "test"}
_LINE_STYLES = {
    "train": (get_color(1), "--"),
    "validation": (get_color(0), "-"),
    "test": (get_color(2), ":"),
}


def iter_validation_charts(ranking: Ranking) -> Iterator[Chart]:
    curves = [each for each in ranking.curves if not (ranking.elbows and "n_clusters" in each.axis)]
    for algorithm, group in group_curves(curves).items():
        panels = group[:MAX_PANELS]
        keys = ", ".join(shorten_key(curve.axis) for curve in panels)
        title = f"{ranking.dataset}: {get_subject(ranking, panels[0])} along {keys}"
        draw = partial(_draw_validation_curves, ranking, panels)
        yield Chart(f"curves {ranking.dataset} {algorithm}", title, draw)


def group_curves(curves: Sequence[Curve]) -> dict[str, list[Curve]]:
    """Group `curves` by algorithm, the longest first."""
    groups = group_by(curves, lambda curve: curve.optimum.algorithm)
    return {name: sorted(group, key=lambda c: -len(c.entries)) for name, group in groups.items()}


def get_subject(ranking: Ranking, curve: Curve) -> str:
    """Return the algorithm of `curve` for a title, or else the metric of `ranking`."""
    optimum = curve.optimum
    return optimum.algorithm if optimum.run.has_standard_settings else ranking.metric.name


def get_axis_values(curve: Curve, entries: Sequence[Entry]) -> AxisValues:
    """Return the values that `entries` have on the axis of `curve`."""
    values = [entry.axis_values[curve.axis] for entry in entries]
    is_numeric = curve.positions and all(is_number(each) and math.isfinite(each) for each in values)
    labels = list(map(format_setting, values))
    return AxisValues(shorten_key(curve.axis), labels, values if is_numeric else None)


def _draw_validation_curves(ranking: Ranking, curves: Sequence[Curve], title: str) -> Figure:
    column_count = 2 if len(curves) == 4 else min(len(curves), MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(curves) / column_count)
    size = (max(7.2, 4.2 * column_count + 1.2), 1.0 + 3.4 * row_count)
    figure, panels = create_figure(column_count, row_count, size=size)
    for axes, curve in zip(panels, curves, strict=False):
        _draw_validation_curve(axes, ranking, curve)
    for axes in panels[len(curves) :]:
        axes.set_visible(False)
    handles = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    add_legend(panels[column_count - 1], list(handles.values()), list(handles))
    add_caption(figure, title, " ".join(_iter_validation_notes(ranking, curves)))
    return figure


def _iter_validation_notes(ranking: Ranking, curves: Sequence[Curve]) -> Iterator[str]:
    split_info = ranking.metric.split_info
    has_folds = split_info.ranks_on is RanksOn.VAL
    optimum = curves[0].optimum
    if has_folds and split_info.test_row_count:
        yield "Select by the validation score; the test score is only a check."
    has_seeds = not optimum.run.has_split_metrics and len(optimum.runs) > 1
    if (has_folds or has_seeds) and any(map(_is_connected, curves)):
        yield f"A band is one standard deviation over the {'folds' if has_folds else 'seeds'}."


def _is_connected(curve: Curve) -> bool:
    """Return whether a line should connect the points of `curve`."""
    return not curve.is_profile and bool(curve.positions or curve.direction)


def _collect_scores(ranking: Ranking, curve: Curve) -> tuple[dict[str, list[float]], str]:
    """Return the scores along `curve` by line label, and the label of those that rank the jobs."""
    metric = ranking.metric
    run = curve.optimum.run
    keys: dict[str, str | None]
    if run.has_split_metrics:
        keys = {label: f"{split}_{metric.name}" for split, label in _SPLIT_LABELS.items()}
        ranking_label = _SPLIT_LABELS.get(metric.split_info.ranks_on, "all rows")
    else:
        keys = {"train": find_training_metric(metric.name, run.metrics)}
        ranking_label = metric.name
    scores = {
        label: [entry.get_mean(key) for entry in curve.entries]
        for label, key in keys.items()
        if key and key in run.metrics
    }
    return scores | {ranking_label: [entry.score for entry in curve.entries]}, ranking_label


def _draw_validation_curve(axes: Axes, ranking: Ranking, curve: Curve) -> None:
    scores, ranking_label = _collect_scores(ranking, curve)
    values = get_axis_values(curve, curve.entries)
    x = values.positions
    is_connected = _is_connected(curve)
    for label, y in scores.items():
        color, linestyle = _LINE_STYLES.get(label, _LINE_STYLES["validation"])
        (line,) = axes.plot(
            x, y, label=label, color=color, ls=linestyle, lw=1.4, marker="o", markersize=4
        )
        if label == ranking_label:
            line.set(linestyle="-", linewidth=2, zorder=3)
        if not is_connected:
            line.set(linestyle="none", markersize=4 if len(x) > 8 else 7)
        elif len(x) > MAX_MARKERS:
            line.set_marker("")

    means = np.array(scores[ranking_label])
    if is_connected:
        stds = np.array([get_score_std(entry, ranking) for entry in curve.entries])
        axes.fill_between(x, means - stds, means + stds, color=get_color(0), alpha=0.13, lw=0)
    else:
        axes.margins(x=0.05 if len(x) > 5 else 0.3)
    optimum_index = curve.entries.index(curve.optimum)
    highlight_point(axes, x[optimum_index], means[optimum_index], "best")
    set_value_axis(axes, values)
    set_score_axis(axes, ranking.metric.name, np.concatenate(list(scores.values())))
    _draw_misfit_regions(axes, curve, x)

    fixed = {key: value for key, value in curve.optimum.axis_values.items() if key != curve.axis}
    if curve.is_profile or fixed:
        heading = "the best job at each value" if curve.is_profile else format_name("at", fixed)
        axes.set_title(truncate_label(heading, 58), fontsize=9, color=MUTED_COLOR, loc="left")


def _draw_misfit_regions(axes: Axes, curve: Curve, x: np.ndarray) -> None:
    """Shade the ranges of `x` in which `curve` underfits or overfits."""
    left, right = axes.get_xlim()
    regions = (("underfits", curve.underfit, 4), ("overfits", curve.overfit, 5))
    for label, entry, color_index in regions:
        if entry is None:
            continue
        index = curve.entries.index(entry)
        is_right = index > curve.entries.index(curve.optimum)
        inner_neighbor, limit = (x[index - 1], right) if is_right else (x[index + 1], left)
        start = x[index] + 0.3 * (inner_neighbor - x[index])
        axes.axvspan(start, limit, color=get_color(color_index), alpha=0.13, lw=0, label=label)
    axes.set_xlim(left, right)


def iter_coefficient_charts(ranking: Ranking) -> Iterator[Chart]:
    for curve in ranking.curves:
        first, *others = [entry.run.metadata.coefficients for entry in curve.entries]
        # Along a polynomial's degree the terms themselves change, so there is no path.
        has_paths = first and all(terms.keys() == first.keys() for terms in others)
        is_numeric = get_axis_values(curve, curve.entries).numbers is not None
        if has_paths and is_numeric and not curve.is_profile and len(curve.entries) > 2:
            algorithm = curve.optimum.algorithm
            key = shorten_key(curve.axis)
            yield Chart(
                f"coefficients {ranking.dataset} {algorithm} {key}",
                f"{ranking.dataset}: coefficients of {algorithm} along {key}",
                partial(_draw_coefficient_paths, curve),
            )


def _draw_coefficient_paths(curve: Curve, title: str) -> Figure:
    paths = {
        feature: {
            entry.axis_values[curve.axis]: entry.run.metadata.coefficients[feature]
            for entry in curve.entries
        }
        for feature in curve.optimum.run.metadata.coefficients
    }
    features = sorted(paths, key=lambda feature: -max(map(abs, paths[feature].values())))
    lines = {feature: paths[feature] for feature in features[:MAX_COEFFICIENT_PATHS]}
    return draw_line_chart(
        title,
        note=f"The {len(lines)} largest of {len(paths)}." if len(lines) < len(paths) else "",
        x_label=shorten_key(curve.axis),
        y_label="coefficient",
        lines=lines,
        is_score=False,
    )


def iter_learning_charts(ranking: Ranking) -> Iterator[Chart]:
    if ranking.learning_curves:
        title = f"{ranking.dataset}: learning curves"
        yield Chart(f"learning {ranking.dataset}", title, partial(_draw_learning_curves, ranking))


def _draw_learning_curves(ranking: Ranking, title: str) -> Figure:
    def build_lines(key: str) -> Lines:
        return {
            name: {_get_training_size(entry): entry.get_mean(key) for entry in entries}
            for name, entries in ranking.learning_curves.items()
        }

    metric = ranking.metric
    split_label = _SPLIT_LABELS.get(metric.split_info.ranks_on, "all rows")
    note = f"Each algorithm's best job. Solid: {split_label}."
    dashed_lines = None
    if metric.is_held_out:
        note += " Dashed: train."
        dashed_lines = build_lines(f"train_{metric.name}")
    return draw_line_chart(
        title,
        note=note,
        x_label="training rows",
        y_label=metric.name,
        lines=build_lines(metric.key),
        dashed_lines=dashed_lines,
        color_indices={
            name: ranking.color_indices[entries[-1].algorithm]
            for name, entries in ranking.learning_curves.items()
        },
    )


def _get_training_size(entry: Entry) -> float:
    return entry.run.split_info.fold_train_row_count or entry.run.split_info.train_row_count


def iter_trend_charts(analysis: Analysis) -> Iterator[Chart]:
    for trend in analysis.trends:
        key = shorten_key(trend.setting)
        draw = partial(
            draw_line_chart,
            note="Each algorithm's best job at each value.",
            x_label=key,
            y_label=trend.metric,
            lines=trend.scores,
            color_indices=analysis.color_indices,
        )
        title = f"{trend.dataset}: {trend.metric} by {key}"
        yield Chart(f"trend {trend.dataset} {key}", title, draw)
