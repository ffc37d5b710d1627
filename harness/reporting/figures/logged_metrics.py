"""Figures of user-logged metrics: curves by step, and training against validation scores."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure

from harness.analysis.results import Entry, Ranking
from harness.analysis.settings import format_name
from harness.metrics.name_inference import find_training_metric
from harness.reporting.figures.axes import Chart, draw_line_chart, highlight_point
from harness.utils.plot_style import (
    MUTED_COLOR,
    add_caption,
    add_legend,
    create_figure,
    get_color,
    truncate_label,
)

MAX_LINES = 6
MAX_LABEL_LENGTH = 44


def iter_step_charts(ranking: Ranking) -> Iterator[Chart]:
    """Yield a chart of the best jobs in `ranking` for each metric that is logged by step.

    A training metric is a dashed line in the chart of its validation metric.
    """
    entries = ranking.scored[:MAX_LINES]
    metrics = list(dict.fromkeys(key for entry in entries for key in entry.run.step_curves))
    training_metrics = {metric: find_training_metric(metric, metrics) for metric in metrics}
    subject = "The best jobs" if ranking.best else "The first jobs"
    if any(len(entry.runs) > 1 for entry in entries):
        subject += ", each with its first seed"
    for metric in sorted(metrics, key=lambda metric: metric != ranking.metric.name):
        lines = _build_lines(entries, metric)
        if not lines or metric in training_metrics.values():
            continue
        note = f"{subject}."
        dashed_lines = {}
        if training_metric := training_metrics[metric]:
            note += f" Dashed: {training_metric}."
            dashed_lines = _build_lines(entries, training_metric)
        draw = partial(
            draw_line_chart,
            note=note,
            x_label="step",
            y_label=metric,
            lines=lines,
            dashed_lines=dashed_lines,
        )
        title = f"{ranking.dataset}: {metric} by step"
        yield Chart(f"steps {ranking.dataset} {metric}", title, draw)


def _build_lines(entries: Sequence[Entry], metric: str) -> dict[str, dict[float, float]]:
    """Return the curve of `metric` for each of `entries` that has one, by a unique label."""
    lines = {}
    for label, entry in zip(_build_labels(entries), entries, strict=True):
        points = entry.run.step_curves.get(metric, ())
        if finite_points := {step: value for step, value in points if math.isfinite(value)}:
            lines[label] = finite_points
    return lines


def _build_labels(entries: Sequence[Entry]) -> list[str]:
    """Label each of `entries` with its leaderboard position and the settings that differ."""
    keys = [
        key
        for key in entries[0].axis_values
        if len({repr(entry.axis_values.get(key)) for entry in entries}) > 1
    ]
    leaf_names = [key.rpartition(".")[2] for key in keys]
    names = leaf_names if len(set(leaf_names)) == len(keys) else keys
    labels = []
    for position, entry in enumerate(entries, 1):
        values = {name: entry.axis_values[key] for name, key in zip(names, keys, strict=True)}
        label = format_name("", values) or entry.name
        labels.append(f"#{position} {truncate_label(label, MAX_LABEL_LENGTH)}")
    return labels


def iter_overfitting_charts(ranking: Ranking) -> Iterator[Chart]:
    if ranking.best is None or ranking.best.run.has_split_metrics or len(ranking.scored) < 2:
        return
    if training_metric := find_training_metric(ranking.metric.name, ranking.best.run.metrics):
        title = f"{ranking.dataset}: {ranking.metric.name} against {training_metric}"
        draw = partial(_draw_overfitting, ranking, training_metric)
        yield Chart(f"gap {ranking.dataset}", title, draw)


def _draw_overfitting(ranking: Ranking, training_metric: str, title: str) -> Figure:
    figure, (axes,) = create_figure(size=(7.2, 4.4))
    x = [entry.get_mean(training_metric) for entry in ranking.scored]
    y = [entry.score for entry in ranking.scored]
    axes.scatter(x, y, s=28, color=get_color(0), label="a job", zorder=3)
    axes.axline((y[0], y[0]), slope=1, color=MUTED_COLOR, ls="--", lw=1, label="equal scores")
    highlight_point(axes, x[0], y[0], "best")
    axes.set(xlabel=training_metric, ylabel=ranking.metric.name)
    add_legend(axes, *axes.get_legend_handles_labels())
    add_caption(figure, title, "The farther from the line, the more a job overfits.")
    return figure
