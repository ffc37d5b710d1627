"""The heat map of an algorithm's score over two settings."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorizer import Colorizer, ColorizingArtist
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from harness.analysis.results import Curve, Entry, Ranking
from harness.analysis.settings import get_sort_key, shorten_key
from harness.reporting.figures.axes import AxisValues, Chart, set_value_axis
from harness.reporting.figures.curves import get_axis_values, get_subject, group_curves
from harness.utils.plot_style import TEXT_COLOR, add_caption, create_figure, truncate_label

MAX_ANNOTATED_SIDE = 10  # cells
MIN_GRID_DENSITY = 1 / 3  # a sparser grid is drawn as a scatter plot
# The colours span at most this multiple of the distance from the best score to the median.
MAX_COLOR_RANGE_FACTOR = 8
_BEST_COLOR = "#d55e00"

type Cells = dict[tuple[int, int], float]  # scores by (column, row), the best first


def iter_heat_maps(ranking: Ranking) -> Iterator[Chart]:
    for algorithm, curves in group_curves(ranking.curves).items():
        if len(curves) > 1 and len(curves[0].entries) > 2:
            x_curve, y_curve = curves[:2]
            keys = f"{shorten_key(x_curve.axis)} and {shorten_key(y_curve.axis)}"
            yield Chart(
                f"heat-map {ranking.dataset} {algorithm}",
                f"{ranking.dataset}: {get_subject(ranking, x_curve)} over {keys}",
                partial(_draw_heat_map, ranking, x_curve, y_curve),
            )


def _factorize_axis(curve: Curve, entries: Sequence[Entry]) -> tuple[AxisValues, list[int]]:
    """Return the distinct values of `entries` on the axis of `curve`, and each entry's index."""
    keys = [get_sort_key(entry.axis_values[curve.axis]) for entry in entries]
    entries_by_key = dict(zip(keys, entries, strict=True))
    indices = {key: index for index, key in enumerate(sorted(entries_by_key))}
    values = get_axis_values(curve, [entries_by_key[key] for key in indices])
    return values, [indices[key] for key in keys]


def _draw_heat_map(ranking: Ranking, x_curve: Curve, y_curve: Curve, title: str) -> Figure:
    entries = [entry for entry in ranking.scored if entry.algorithm == x_curve.optimum.algorithm]
    x_values, columns = _factorize_axis(x_curve, entries)
    y_values, rows = _factorize_axis(y_curve, entries)
    cells: Cells = {}
    for entry, column, row in zip(entries, columns, rows, strict=True):
        cells.setdefault((column, row), entry.score)
    scores = np.array(list(cells.values()))
    colorizer, extend = _build_colorizer(scores, ranking.metric.sign)

    figure, (axes,) = create_figure(size=(7.2, 4.8))
    shape = (len(y_values.labels), len(x_values.labels))
    if len(cells) / np.prod(shape) < MIN_GRID_DENSITY:
        x = x_values.positions[[column for column, _ in cells]]
        y = y_values.positions[[row for _, row in cells]]
        axes.scatter(x[::-1], y[::-1], c=scores[::-1], colorizer=colorizer)
        axes.plot(x[0], y[0], "o", markersize=13, fillstyle="none", color=_BEST_COLOR, mew=2)
    else:
        x_values = AxisValues(x_values.name, x_values.labels)
        y_values = AxisValues(y_values.name, y_values.labels)
        _draw_grid(axes, cells, shape, colorizer)
    set_value_axis(axes, x_values, "x")
    set_value_axis(axes, y_values, "y")
    label = truncate_label(ranking.metric.key, 40)
    colorbar = figure.colorbar(ColorizingArtist(colorizer), ax=axes, label=label, extend=extend)
    colorbar.outline.set_visible(False)
    note = "The best job is outlined."
    if len(x_curve.optimum.axis_values) > 2:
        note += " Each score is the best over the other axes."
    add_caption(figure, title, note)
    return figure


def _build_colorizer(scores: np.ndarray, sign: int) -> tuple[Colorizer, str]:
    """Return colours for `scores` that clip bad outliers, and the colorbar's `extend` value."""
    signed_scores = sign * scores
    best = signed_scores.max()
    max_range = MAX_COLOR_RANGE_FACTOR * (best - np.median(signed_scores)) or np.inf
    worst = max(signed_scores.min(), best - max_range)
    colormap, clipped_end = ("viridis", "min") if sign > 0 else ("viridis_r", "max")
    colorizer = Colorizer(colormap, Normalize(*sorted((sign * worst, sign * best))))
    return colorizer, clipped_end if worst > signed_scores.min() else "neither"


def _draw_grid(axes: Axes, cells: Cells, shape: tuple[int, int], colorizer: Colorizer) -> None:
    grid = np.full(shape, np.nan)
    for (column, row), score in cells.items():
        grid[row, column] = score
        if max(shape) <= MAX_ANNOTATED_SIDE:
            is_light = np.mean(colorizer.to_rgba(np.array([score]))[0, :2]) > 0.5
            color = TEXT_COLOR if is_light else "white"
            axes.text(column, row, f"{score:.3g}", ha="center", va="center", size=8, color=color)
    axes.imshow(grid, colorizer=colorizer, origin="lower", aspect="auto", interpolation="nearest")
    axes.grid(False)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2 + next(iter(cells))
    axes.plot(*corners.T, color=_BEST_COLOR, lw=2.5, clip_on=False, scalex=False, scaley=False)
