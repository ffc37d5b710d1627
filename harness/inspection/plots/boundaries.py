"""Plots of a classifier's decision boundaries."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.utils import gen_batches

from harness.inspection.context import MAX_BATCH_CELLS, InspectionContext
from harness.inspection.estimator_attributes import (
    describe_input_scale,
    get_linear_model,
    is_svm_classifier,
)
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.plots.projection import (
    AxisSpec,
    Projection,
    configure_axes,
    draw_classes,
    project_training_rows,
)
from harness.inspection.prediction_cost import estimate_prediction_work
from harness.inspection.subsets import describe_sample, get_targets, take_rows
from harness.utils.plot_style import (
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    create_scatter,
    get_color,
    lighten_color,
)

GRID_RESOLUTION_BOUNDS = (30, 200)  # points along each axis
MAX_WORK = 1e9  # grid points times the values that one prediction reads
MARGIN_THRESHOLD = 1 + 1e-6
MAX_LARGE_RINGS = 60
AXES_ASPECT_RATIO = 1.25


def plot_decision_regions(context: InspectionContext) -> Figure:
    labels = get_targets(context.dataset, context.split.train)
    projection = project_training_rows(context, labels)
    x = projection.x
    y = projection.y
    regions = _evaluate_grid(context, projection, context.predict, at_cell_centers=True)
    notes = list(projection.notes)
    if projection.is_lossy:
        in_plane = context.predict(projection.inverse_transform(projection.points))
        agreement = np.mean(
            in_plane == context.predict(take_rows(context.matrix, projection.indices))
        )
        notes.append(
            "The regions are the model's predictions in that plane, which equal its predictions "
            f"for {agreement:.0%} of these rows."
        )
    figure, (axes,) = create_figure(size=(7.4, 5.2))
    classes = context.dataset.classes
    colors = np.array([lighten_color(get_color(index), 0.25) for index in range(len(classes))])
    axes.imshow(
        colors[regions.astype(int)],
        origin="lower",
        extent=(x.low, x.high, y.low, y.high),
        aspect="auto",
        interpolation="none",
    )
    add_legend(axes, *draw_classes(axes, projection.points, labels[projection.indices], classes))
    configure_axes(axes, x, y)
    axes.grid(False)
    add_caption(figure, "Decision regions and training rows", *notes)
    return figure


def plot_svm_margins(context: InspectionContext) -> Figure:
    model = context.estimator
    if not is_svm_classifier(model) or len(model.classes_) != 2:
        raise PlotNotApplicableError("a support vector machine and two classes")
    labels = get_targets(context.dataset, context.split.train)
    projection = project_training_rows(context, labels)
    labels = labels[projection.indices]
    decisions = model.decision_function(take_rows(context.matrix, projection.indices))
    if projection.is_lossy:
        projection = _project_onto_decisions(context, projection, decisions)
        grid = np.array([[projection.x.low, projection.x.high]] * 2)
    else:
        projection = _equalize_aspect(projection)
        grid = _evaluate_grid(context, projection, model.decision_function, at_cell_centers=False)
    if hasattr(model, "support_"):
        is_support = np.isin(projection.indices, model.support_)
    else:
        margins = np.where(labels == context.class_indices[1], decisions, -decisions)
        is_support = margins <= MARGIN_THRESHOLD

    figure, (axes,) = create_figure(size=(7.4, 5.2))
    handles, names = draw_classes(axes, projection.points, labels, context.dataset.classes)
    handles += _draw_margins(axes, projection, grid, is_support)
    configure_axes(axes, projection.x, projection.y)
    add_legend(axes, handles, [*names, "support vectors", "boundary (0)", "margins (±1)"])
    add_caption(figure, *_describe_hyperplane(context), *projection.notes)
    return figure


def _describe_hyperplane(context: InspectionContext) -> tuple[str, str]:
    """Return the title of the margin plot and, for a linear model, the equation of its boundary."""
    model = get_linear_model(context)
    if model is None or not model.weights.any():
        return "Support vector margins", ""
    w = model.weights[0]
    parameters = f"b = {model.intercepts[0]:.4g}"
    if len(w) <= 2:
        parameters = f"w = ({', '.join(f'{value:.4g}' for value in w)}) and {parameters}"
    return (
        f"Support vector margins: {2 / np.linalg.norm(w):.4g} apart",
        f"Boundary: w·x + b = 0, with {parameters}, on {describe_input_scale(context)}.",
    )


def _project_onto_decisions(
    context: InspectionContext, projection: Projection, decisions: np.ndarray
) -> Projection:
    """Make `decisions` the x axis of `projection`, so that no row crosses a margin."""
    row_count, feature_count = context.matrix.shape
    return replace(
        projection,
        points=np.column_stack([decisions, projection.points[:, 0]]),
        x=AxisSpec.from_values("Decision value", np.append(decisions, [-1, 1])),
        y=projection.x,
        notes=(
            f"Projected from {feature_count:,} dimensions onto the decision value and the first "
            "principal component.",
            describe_sample(len(decisions), row_count),
        ),
    )


def _draw_margins(
    axes: Axes, projection: Projection, grid: np.ndarray, is_support: np.ndarray
) -> list[Artist]:
    """Draw the contours of the decision values in `grid`, and circle the support vectors."""
    axes.contour(
        np.linspace(projection.x.low, projection.x.high, grid.shape[1]),
        np.linspace(projection.y.low, projection.y.high, grid.shape[0]),
        grid,
        levels=[-1, 0, 1],
        colors=TEXT_COLOR,
        linestyles=["dashed", "solid", "dashed"],
        linewidths=[1, 1.8, 1],
    )
    x, y = projection.points[is_support].T
    rings = create_scatter(x, y, 0, len(is_support), marker="o", markerfacecolor="none")
    rings.set(markeredgecolor=TEXT_COLOR, markersize=13, markeredgewidth=1)
    if len(x) > MAX_LARGE_RINGS:
        rings.set(markersize=6.5, markeredgewidth=0.4)
    return [
        axes.add_line(rings),
        Line2D([], [], color=TEXT_COLOR, linewidth=1.8),
        Line2D([], [], color=TEXT_COLOR, linewidth=1, linestyle="dashed"),
    ]


def _equalize_aspect(projection: Projection) -> Projection:
    """Give the axes of `projection` equal scales if their spans are similar, to preserve angles."""
    x = projection.x
    y = projection.y
    if x.is_angle or y.is_angle or not y.label or not 1 / 3 < x.span / y.span < 3:
        return projection
    x_padding = max(AXES_ASPECT_RATIO * y.span - x.span, 0) / 2
    y_padding = max(x.span / AXES_ASPECT_RATIO - y.span, 0) / 2
    return replace(
        projection,
        x=AxisSpec(x.label, x.low - x_padding, x.high + x_padding),
        y=AxisSpec(y.label, y.low - y_padding, y.high + y_padding),
    )


def _evaluate_grid(
    context: InspectionContext,
    projection: Projection,
    predict: Callable[[Any], np.ndarray],
    *,
    at_cell_centers: bool,
) -> np.ndarray:
    """Call `predict` on a grid over `projection`: `at_cell_centers`, or else from edge to edge."""
    feature_count = context.matrix.shape[1]
    work = estimate_prediction_work(context.estimator, feature_count)
    size = int(np.clip(np.sqrt(MAX_WORK / work), *GRID_RESOLUTION_BOUNDS))
    fractions = (np.arange(size) + 0.5) / size if at_cell_centers else np.linspace(0, 1, size)
    x, y = (spec.low + fractions * spec.span for spec in (projection.x, projection.y))
    if not projection.y.label:
        y = y[[0, -1]]
    points = np.column_stack([grid.ravel() for grid in np.meshgrid(x, y)])
    batches = gen_batches(len(points), max(1, MAX_BATCH_CELLS // feature_count))
    outputs = [predict(projection.inverse_transform(points[batch])) for batch in batches]
    return np.concatenate(outputs).reshape(len(y), len(x))
