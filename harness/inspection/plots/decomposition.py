"""Plots of PCA and other decompositions."""

import math
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from harness.inspection.context import InspectionContext
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.plots.layers import LayeredPlot
from harness.inspection.plots.projection import (
    build_axis_specs,
    configure_axes,
    draw_classes,
    to_points,
)
from harness.inspection.subsets import (
    describe_sample,
    find_top_indices,
    get_class_labels,
    sample_indices,
    take_rows,
    to_dense,
)
from harness.utils.plot_style import (
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    create_scatter,
    get_color,
    truncate_label,
)

MAX_LOADINGS = 15
MAX_MARKERS = 30


def plot_explained_variance(context: InspectionContext) -> LayeredPlot:
    if not hasattr(context.estimator, "explained_variance_ratio_"):
        raise PlotNotApplicableError("a model with explained_variance_ratio_")
    ratios = np.nan_to_num(context.estimator.explained_variance_ratio_)
    # The axis is rounded up, so that a sweep over n_components reuses its backgrounds.
    return LayeredPlot(
        partial(_create_variance_background, 5 * math.ceil(len(ratios) / 5)),
        partial(_create_variance_artists, 100 * ratios),
    )


def plot_components(context: InspectionContext) -> Figure:
    """Plot the rows on the first two components of `context.estimator`, and their loadings."""
    predictions = context.predictions
    names = context.feature_names
    labels = get_class_labels(context.dataset, predictions.rows)
    indices = sample_indices(len(predictions.rows), labels=labels)
    values = to_dense(take_rows(predictions.values, indices))[:, :2]
    titles = [f"Component {index + 1}" for index in range(values.shape[1])]
    for index, ratio in enumerate(getattr(context.estimator, "explained_variance_ratio_", [])[:2]):
        titles[index] += f" ({ratio:.0%} of variance)"
    loadings = to_dense(getattr(context.estimator, "components_", np.empty((0, 0))))[:2]
    top = find_top_indices((loadings**2).sum(axis=0), MAX_LOADINGS)
    if len(top):
        widths = [3] + [1] * len(loadings)
        figure, (axes, *panels) = create_figure(len(widths), size=(11, 4.8), width_ratios=widths)
    else:
        figure, (axes, *panels) = create_figure()

    points = to_points(values)
    if labels is None:
        axes.add_line(create_scatter(points[:, 0], points[:, 1], 0, len(points)))
    else:
        add_legend(axes, *draw_classes(axes, points, labels[indices], context.dataset.classes))
    configure_axes(axes, *build_axis_specs(points, titles))
    limit = 1.1 * float(np.abs(loadings[:, top]).max(initial=0)) or 1
    for index, panel in enumerate(panels):
        panel.barh(range(len(top)), loadings[index, top], color=TEXT_COLOR, alpha=0.7)
        tick_labels = ["" if index else truncate_label(names[column], 24) for column in top]
        panel.set_yticks(range(len(top)), tick_labels)
        panel.set(xlim=(-limit, limit), xlabel=f"Loading on {index + 1}")
        panel.invert_yaxis()
    notes = [describe_sample(len(indices), len(predictions.rows))]
    if 0 < len(top) < len(names):
        notes.insert(0, f"The {len(top)} of {len(names):,} features with the largest loadings.")
    add_caption(figure, "The first components", *notes)
    return figure


def _create_variance_background(max_components: int) -> Figure:
    figure, (axes,) = create_figure(size=(6.2, 3.8))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        xlabel="Component",
        ylabel="% of the variance",
        xlim=(0.4, max_components + 0.6),
        ylim=(0, 104),
    )
    handles = [Patch(color=get_color(0)), Line2D([], [], color=get_color(1))]
    add_legend(axes, handles, ["individual", "cumulative"])
    add_caption(figure, "Explained variance")
    return figure


def _create_variance_artists(percentages: np.ndarray, axes: Axes) -> list[Artist]:
    positions = np.arange(1, len(percentages) + 1)
    half_width, marker = (0.4, "o") if len(percentages) <= MAX_MARKERS else (0.5, "")
    bars = [
        np.array(
            [(x - half_width, 0), (x - half_width, y), (x + half_width, y), (x + half_width, 0)]
        )
        for x, y in zip(positions, percentages, strict=True)
    ]
    return [
        PolyCollection(bars, facecolors=get_color(0), linewidths=0),
        Line2D(positions, percentages.cumsum(), color=get_color(1), marker=marker),
    ]
