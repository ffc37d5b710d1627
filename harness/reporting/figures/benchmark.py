"""Figures across datasets: mean ranks, and error against compute time."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.analysis.benchmark.comparison import compute_difference
from harness.analysis.results import ALPHA, Analysis, BenchmarkComparison, DatasetScores
from harness.reporting.figures.axes import Chart, set_log_scale
from harness.utils.plot_style import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    get_color,
    get_marker,
    truncate_label,
)

MIN_FIT_SECONDS = 1e-4  # a log scale cannot display 0
_BAR_SPACING = 0.45  # in rows of labels


def iter_benchmark_charts(analysis: Analysis) -> Iterator[Chart]:
    benchmark = analysis.benchmark
    if benchmark is None or len(benchmark.ranked_datasets) < 2 or len(benchmark.mean_ranks) < 2:
        return
    scope = f"over {len(benchmark.ranked_datasets)} datasets"
    if benchmark.pairs:
        draw = partial(_draw_critical_difference, benchmark)
        yield Chart("critical-difference", f"Mean ranks {scope}", draw)
    draw = partial(_draw_error_against_time, benchmark, analysis.color_indices)
    yield Chart("error-against-time", f"Error against compute time {scope}", draw)


def find_tied_groups(benchmark: BenchmarkComparison) -> list[list[str]]:
    """Return groups that cover exactly the pairs in `benchmark` with no significant difference."""
    ties = {frozenset(pair.names) for pair in benchmark.pairs if not pair.is_significant}
    if not benchmark.control:
        return find_cliques(list(benchmark.mean_ranks), ties)
    group = [name for name in benchmark.mean_ranks if any(name in pair for pair in ties)]
    return [group] if group else []


def find_cliques(nodes: Sequence[str], edges: Collection[frozenset[str]]) -> list[list[str]]:
    """Return maximal cliques of `nodes` that together cover all `edges`.

    >>> find_cliques("abcd", {frozenset(pair) for pair in ("ab", "ac", "bc", "bd")})
    [['a', 'b', 'c'], ['b', 'd']]
    """
    cliques: list[set[str]] = []
    for pair in map(frozenset, combinations(nodes, 2)):
        if pair in edges and not any(pair <= clique for clique in cliques):
            members = set(pair)
            for node in nodes:
                if all(frozenset((node, member)) in edges for member in members):
                    members.add(node)
            cliques.append(members)
    return [[node for node in nodes if node in clique] for clique in cliques]


def _draw_critical_difference(benchmark: BenchmarkComparison, title: str) -> Figure:
    """Draw Demsar's diagram, with bars from the pairwise tests of `benchmark`."""
    groups = find_tied_groups(benchmark)
    algorithm_count = len(benchmark.mean_ranks)
    left_count = math.ceil(algorithm_count / 2)
    first_label_y = 1 + _BAR_SPACING * len(groups)
    figure, (axes,) = create_figure(size=(6.8, 1.3 + 0.28 * (first_label_y + left_count)))
    for index, (name, rank) in enumerate(benchmark.mean_ranks.items()):
        is_left = index < left_count
        x = 1 if is_left else algorithm_count
        y = first_label_y + min(index, algorithm_count - 1 - index)
        axes.plot([rank, rank, x], [0, y, y], color=MUTED_COLOR, linewidth=1, clip_on=False)
        axes.annotate(
            f"{truncate_label(name, 30)} ({rank:.2f})",
            (x, y),
            (-6 if is_left else 6, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            color=TEXT_COLOR,
            weight="bold" if name == benchmark.control else "normal",
        )
    for index, members in enumerate(groups):
        ranks = [benchmark.mean_ranks[name] for name in members]
        ys = [0.55 + _BAR_SPACING * index] * len(ranks)
        axes.plot(ranks, ys, "o-", color=TEXT_COLOR, linewidth=2.5, markersize=5.5, clip_on=False)
    axes.set(
        xlim=(1, algorithm_count),
        ylim=(first_label_y + left_count - 0.5, 0),
        yticks=[],
        xlabel="mean rank",
    )
    axes.xaxis.set(
        major_locator=MaxNLocator(integer=True), ticks_position="top", label_position="top"
    )
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    note = (
        "The dots on a bar mark algorithms with no significant difference from "
        f"{benchmark.control or 'each other'} (Wilcoxon's test with Holm's correction, at {ALPHA})."
    )
    add_caption(figure, title, note)
    return figure


def _compute_excess_error(
    dataset: DatasetScores, algorithm: str, competitors: Collection[str]
) -> float:
    """Return the fraction of the error of `algorithm` that the best of `competitors` avoids."""
    differences = (compute_difference(dataset, other, algorithm, True) for other in competitors)
    return min(1.0, max(differences))


def _draw_error_against_time(
    benchmark: BenchmarkComparison, color_indices: Mapping[str, int], title: str
) -> Figure:
    figure, (axes,) = create_figure(size=(6.8, 3.6))
    handles = []
    points = []
    for name in benchmark.mean_ranks:
        excess_errors = [
            _compute_excess_error(dataset, name, benchmark.mean_ranks)
            for dataset in benchmark.ranked_datasets
        ]
        x = max(benchmark.get_mean_fit_seconds(name), MIN_FIT_SECONDS)
        y = float(np.mean(excess_errors))
        standard_error = np.std(excess_errors, ddof=1) / math.sqrt(len(excess_errors))
        index = color_indices[name]
        style: dict[str, Any] = {"color": get_color(index), "clip_on": False, "zorder": 3}
        axes.plot([x, x], [max(y - standard_error, 0), y + standard_error], linewidth=1, **style)
        handles += axes.plot(x, y, get_marker(index), markersize=7, **style)
        points.append((x, y))
    seconds, errors = np.array(sorted(points)).T
    front = np.minimum.accumulate(errors)
    handles += axes.step(seconds, front, where="post", color=MUTED_COLOR, linewidth=0.8)
    if seconds[-1] > 10 * seconds[0]:
        set_log_scale(axes, "x")
    else:
        axes.set_xlim(0, 1.1 * seconds[-1])
    axes.set(xlabel="fit seconds per dataset", ylabel="relative excess error", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(axes, handles, [*benchmark.mean_ranks, "Pareto front"], 30)
    note = (
        "The fraction of an algorithm's error that each dataset's best algorithm avoids: the mean "
        "and its standard error. A failure counts as 100%. The time includes tuning."
    )
    add_caption(figure, title, note)
    return figure
