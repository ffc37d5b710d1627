"""Figures of all the jobs of a ranking: elbow curves, and score against cost."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

import numpy as np
from matplotlib.figure import Figure

from harness.analysis.results import Elbow, Entry, Ranking
from harness.analysis.settings import group_by
from harness.reporting.figures.axes import (
    AxisValues,
    Chart,
    highlight_point,
    set_log_scale,
    set_score_axis,
    set_value_axis,
)
from harness.utils.plot_style import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    create_scatter,
    get_color,
)

# For each cost metric, its axis label and the factor that converts it to the label's unit.
_COST_AXES = {
    "fit_seconds": ("seconds to fit", 1.0),
    "predict_seconds": ("milliseconds to predict 1,000 rows", 1e3),
    "model_bytes": ("model size, kB", 1e-3),
}


def iter_elbow_charts(ranking: Ranking) -> Iterator[Chart]:
    for elbow in ranking.elbows:
        outcome = f"has an elbow at K={elbow.k}" if elbow.k else "shows no elbow"
        title = f"{ranking.dataset}: {elbow.name} {outcome}"
        yield Chart(f"elbow {ranking.dataset} {elbow.name}", title, partial(_draw_elbow, elbow))


def _draw_elbow(elbow: Elbow, title: str) -> Figure:
    def get_scores_by_k(key: str) -> dict[int, float]:
        scores = {k: entry.get_mean(key) for k, entry in elbow.entries.items()}
        return {k: score for k, score in scores.items() if math.isfinite(score)}

    pwcss = dict.fromkeys(elbow.twcss.keys() & {1}, 0.0) | get_scores_by_k("pwcss")
    elbow_label, knee_label = ("elbow", "knee") if elbow.k else ("sharpest bend", "sharpest bend")
    # Each is the y label, the points, the K to highlight, and that K's label.
    candidates = (
        ("tWCSS", elbow.twcss, elbow.bend, elbow_label),
        ("pWCSS, %", pwcss, elbow.bend, knee_label),
        ("silhouette", get_scores_by_k("silhouette"), elbow.silhouette_k, "highest"),
    )
    curves = [curve for curve in candidates if curve[1]]
    figure, panels = create_figure(len(curves), size=(3.9 * len(curves), 3.8), sharex=True)
    cluster_counts = sorted({k for _, points, _, _ in curves for k in points})
    for index, (axes, (name, points, k, label)) in enumerate(zip(panels, curves, strict=True)):
        axes.plot(list(points), list(points.values()), "o-", color=get_color(index), markersize=4.5)
        axes.set_ylabel(name)
        set_value_axis(axes, AxisValues("number of clusters, K", (), cluster_counts))
        if k and k in points:
            highlight_point(axes, k, points[k], label)
            axes.axvline(k, color=MUTED_COLOR, linewidth=0.8, linestyle=":")
            axes.set_title(f"{label} at K={k}", fontsize=10, color=MUTED_COLOR, loc="left")
    add_caption(figure, title)
    return figure


def iter_cost_charts(ranking: Ranking) -> Iterator[Chart]:
    has_front = any(ranking.pareto_fronts.values())
    if has_front and len(ranking.scored) > 1 and ranking.task.is_supervised:
        title = f"{ranking.dataset}: score against cost"
        yield Chart(f"costs {ranking.dataset}", title, partial(_draw_costs, ranking))


def _get_cost_points(entries: Sequence[Entry], cost_metric: str) -> np.ndarray:
    """Return the costs and the scores, as two rows, of the `entries` that logged `cost_metric`."""
    _, factor = _COST_AXES[cost_metric]
    points = [(entry.get_mean(cost_metric) * factor, entry.score) for entry in entries]
    return np.reshape([point for point in points if math.isfinite(point[0])], (-1, 2)).T


def _draw_costs(ranking: Ranking, title: str) -> Figure:
    entries_by_algorithm = group_by(ranking.scored, attrgetter("algorithm"))
    recommended = [ranking.recommended] if ranking.recommended else []
    fronts = {cost_metric: front for cost_metric, front in ranking.pareto_fronts.items() if front}
    figure, panels = create_figure(len(fronts), size=(3.4 * len(fronts) + 2.2, 4.0), sharey=True)
    all_scores = []
    for axes, (cost_metric, front) in zip(panels, fronts.items(), strict=True):
        costs, scores = _get_cost_points(ranking.scored, cost_metric)
        all_scores += scores.tolist()
        for algorithm, entries in entries_by_algorithm.items():
            x, y = _get_cost_points(entries, cost_metric)
            axes.add_line(create_scatter(x, y, ranking.color_indices[algorithm], len(costs)))
        axes.step(*_get_cost_points(front, cost_metric), where="post", color=TEXT_COLOR, lw=1)
        for x, y in _get_cost_points(recommended, cost_metric).T:
            highlight_point(axes, x, y, "recommended")
        axes.set_xlabel(_COST_AXES[cost_metric][0])
        if costs.max() > 10 * costs.min() > 0:
            set_log_scale(axes, "x")
        else:
            axes.locator_params(axis="x", nbins=4)
    set_score_axis(panels[0], ranking.metric.key, all_scores)
    handles = list(panels[-1].lines)
    labels = [*entries_by_algorithm, "Pareto front", "recommended"]
    add_legend(panels[-1], handles, labels[: len(handles)])
    note = (
        "No job is both cheaper and better than one on the front. Timings never affect a verdict."
    )
    if any(entry.run.metadata.is_shared_fit for entry in ranking.entries):
        note += " Some are a fraction of the time of a shared fit."
    add_caption(figure, title, note)
    return figure
