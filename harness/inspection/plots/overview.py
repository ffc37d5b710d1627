"""The plot of a dataset's target and features."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from harness.core.dataset import Dataset
from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import compute_entropy, count_classes
from harness.inspection.subsets import (
    MAX_POINTS,
    find_top_indices,
    get_numeric_roles,
    get_targets,
    rank_features_by_association,
    sample_indices,
    to_floats,
)
from harness.utils.formatting import format_count
from harness.utils.plot_style import (
    PALETTE,
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    create_scatter,
    get_color,
    truncate_label,
    truncate_labels,
)

MAX_PANELS = 9
MAX_COLUMNS = 3
MAX_LEVELS = 10
BIN_COUNT = 24

Panel = tuple[str, partial[None]]  # a title, and a function that draws on the axes


def plot_data_overview(context: InspectionContext) -> Figure:
    dataset = context.dataset
    row_count, feature_count = dataset.features.shape
    title = f"{row_count:,} rows, {format_count(feature_count, 'feature')}"
    series = np.zeros(row_count, int)  # the index of each row's color
    series_names: list[object] = []
    panels: list[Panel] = []
    notes = []
    if dataset.classes:
        nats = compute_entropy(count_classes(dataset))
        title += f", {len(dataset.classes):,} classes"
        title += f"; entropy {nats:.3f} nats ({nats / math.log(2):.3f} bits)"
        labels = get_targets(dataset, np.arange(row_count))
        series, series_names = _merge_rare_levels(labels, list(dataset.classes), len(PALETTE))
        panels.append(_build_balance_panel(dataset, labels, series))
        notes.append("Classes are stacked.")
    elif dataset.y is not None:
        panels.append((f"{dataset.target} (target)", partial(_draw_histogram, dataset.y, series)))

    names = rank_features_by_association(dataset, context.split.train)[: MAX_PANELS - len(panels)]
    panels += [_build_feature_panel(context, name, series) for name in names]
    if len(names) < feature_count and dataset.y is None:
        notes.append(f"The first {len(names)} features.")
    elif len(names) < feature_count:
        notes.append(f"The {len(names)} features most associated with the target.")
    if row_count > MAX_POINTS and any(draw.func is _draw_scatter for _, draw in panels):
        notes.append(f"Points are a sample of {MAX_POINTS:,} rows.")

    figure = _draw_panels(panels, series_names)
    add_caption(figure, title, *notes)
    return figure


def _draw_panels(panels: Sequence[Panel], series_names: Sequence[object]) -> Figure:
    columns = min(MAX_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure, all_axes = create_figure(columns, rows, size=(3.6 * columns + 1.8, 2.6 * rows + 0.9))
    for axes, (title, draw) in zip(all_axes, panels, strict=False):
        axes.set_title(truncate_label(title, 34), fontsize=10, loc="left", color=TEXT_COLOR)
        axes.locator_params(nbins=4)
        draw(axes)
    for axes in all_axes[len(panels) :]:
        axes.remove()
    if series_names:
        handles = [Patch(color=get_color(index)) for index in range(len(series_names))]
        add_legend(all_axes[columns - 1], handles, series_names, 20)
    return figure


def _build_balance_panel(dataset: Dataset, labels: np.ndarray, series: np.ndarray) -> Panel:
    sizes = count_classes(dataset)
    if len(sizes) <= len(PALETTE):
        return "Class balance", partial(_draw_bars, np.diag(sizes), dataset.classes)
    ranks = np.argsort(find_top_indices(sizes, len(sizes)))
    counts = _count_pairs(series, ranks[labels], len(sizes))
    return "Class balance, largest first", partial(_draw_steps, counts, np.arange(len(sizes) + 1))


def _build_feature_panel(context: InspectionContext, name: str, series: np.ndarray) -> Panel:
    dataset = context.dataset
    column = context.mask_rare_values(name)
    title = name
    if missing_count := column.isna().sum():
        title += f" ({missing_count:,} missing)"
    if name in get_numeric_roles(dataset):
        values = to_floats(column)
        if dataset.y is None or dataset.classes:
            return title, partial(_draw_histogram, values, series)
        rows = sample_indices(len(values))
        return title, partial(
            _draw_scatter, values[rows], dataset.y[rows], dataset.target or "target"
        )
    if column.dtype.kind == "M":
        return title, partial(_draw_histogram, column.to_numpy("datetime64[s]"), series)
    codes, uniques = pd.factorize(column, sort=True, use_na_sentinel=False)
    levels = ["(missing)" if pd.isna(level) else level for level in uniques]
    codes, levels = _merge_rare_levels(codes, levels, MAX_LEVELS)
    return title, partial(_draw_bars, _count_pairs(series, codes, len(levels)), levels)


def _merge_rare_levels(
    codes: np.ndarray, names: list[object], limit: int
) -> tuple[np.ndarray, list[object]]:
    """Reduce `codes` and their `names` to `limit` levels, of which the last merges the rarest."""
    if len(names) <= limit:
        return codes, names
    frequent = find_top_indices(np.bincount(codes, minlength=len(names)), limit - 1)
    new_codes = np.full(len(names), limit - 1)
    new_codes[frequent] = np.arange(limit - 1)
    return new_codes[codes], [*(names[i] for i in frequent), f"{len(names) - limit + 1:,} others"]


def _count_pairs(series: np.ndarray, codes: np.ndarray, code_count: int) -> np.ndarray:
    """Cross-tabulate `series` and `codes`, ignoring negative codes."""
    pairs = (series * code_count + codes)[codes >= 0]
    return np.bincount(pairs, minlength=(series.max() + 1) * code_count).reshape(-1, code_count)


def _draw_histogram(values: np.ndarray, series: np.ndarray, axes: Axes) -> None:
    is_finite = np.isfinite(values)
    numbers = values.astype(float)
    edges = np.histogram_bin_edges(numbers[is_finite], BIN_COUNT)
    bins = np.where(is_finite, np.searchsorted(edges[1:-1], numbers, side="right"), -1)
    counts = _count_pairs(series, bins, BIN_COUNT)
    if values.dtype.kind == "M":
        _draw_steps(counts, edges.astype("int64").astype(values.dtype), axes)
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        _draw_steps(counts, edges, axes)


def _draw_steps(counts: np.ndarray, edges: np.ndarray, axes: Axes) -> None:
    totals = counts.cumsum(axis=0)
    for index, total in enumerate(totals):
        axes.stairs(total, edges, baseline=total - counts[index], fill=True, color=get_color(index))
    axes.set(ylabel="Rows", ylim=(0, 1.05 * max(totals.max(), 1)))


def _draw_bars(counts: np.ndarray, levels: Sequence[object], axes: Axes) -> None:
    totals = counts.cumsum(axis=0)
    for index, widths in enumerate(counts):
        axes.barh(range(len(widths)), widths, left=totals[index] - widths, color=get_color(index))
    axes.set_yticks(range(len(levels)), truncate_labels(levels, 20))
    axes.invert_yaxis()
    axes.set(xlabel="Rows", xlim=(0, 1.05 * totals.max()))


def _draw_scatter(x: np.ndarray, y: np.ndarray, target: str, axes: Axes) -> None:
    axes.add_line(create_scatter(x, y, 0, len(x)))
    axes.autoscale()
    axes.set_ylabel(truncate_label(target, 24))
