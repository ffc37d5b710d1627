"""Plots of a regressor's errors and of its fitted curve."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from harness.inspection.context import InspectionContext
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.plots.layers import LayeredPlot
from harness.inspection.plots.projection import AxisSpec, configure_axes
from harness.inspection.subsets import (
    describe_sample,
    get_numeric_roles,
    get_targets,
    rank_features_by_association,
    sample_indices,
    to_floats,
)
from harness.utils.plot_style import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    create_scatter,
    truncate_label,
)

PARTIAL_DEPENDENCE_ROW_BOUNDS = (5, 50)
MAX_PREDICTED_CELLS = 2_500_000


def plot_predicted_vs_actual(context: InspectionContext) -> LayeredPlot:
    actual, predicted, note = _sample_predictions(context)
    target = _get_target_label(context)
    x = AxisSpec.from_values(f"Actual {target}", actual)
    y = _expand_axis(replace(x, label=f"Predicted {target}"), predicted)
    return LayeredPlot(
        partial(_create_diagonal_background, x, y, context.predictions_label, note),
        lambda axes: [create_scatter(actual, predicted, 0, len(actual))],
    )


def plot_residuals(context: InspectionContext) -> Figure:
    actual, predicted, note = _sample_predictions(context)
    residuals = actual - predicted
    figure, (axes, histogram) = create_figure(2, size=(7.2, 4.4), sharey=True, width_ratios=(4, 1))
    axes.add_line(create_scatter(predicted, residuals, 0, len(residuals)))
    y = AxisSpec.from_values("Actual minus predicted", np.append(residuals, 0))
    configure_axes(
        axes, AxisSpec.from_values(f"Predicted {_get_target_label(context)}", predicted), y
    )
    edges = np.linspace(y.low, y.high, 26).tolist()
    histogram.hist(residuals, edges, orientation="horizontal", color=MUTED_COLOR)
    histogram.set_xlabel("Rows")
    for panel in (axes, histogram):
        panel.axhline(0, color=TEXT_COLOR, linewidth=1)
    add_caption(figure, f"Residuals on {context.predictions_label}", note)
    return figure


def plot_fitted_curve(context: InspectionContext) -> Figure:
    """Plot the partial dependence on the numeric feature most associated with the target."""
    dataset = context.dataset
    numeric_roles = get_numeric_roles(dataset)
    ranking = rank_features_by_association(dataset, context.split.train)
    feature = next((name for name in ranking if name in numeric_roles), None)
    if feature is None:
        raise PlotNotApplicableError("a numeric feature")
    values = to_floats(dataset.features[feature])
    grid, curve, curve_note = _compute_curve(context, feature, values)

    parts = {"training rows": context.split.train, "test rows": context.split.held_out}
    samples = {name: rows[sample_indices(len(rows))] for name, rows in parts.items() if len(rows)}
    drawn_rows = np.concatenate(list(samples.values()))
    figure, (axes,) = create_figure(size=(7.2, 4.4))
    for index, rows in enumerate(samples.values()):
        axes.add_line(
            create_scatter(values[rows], get_targets(dataset, rows), index, len(drawn_rows))
        )
    axes.plot(grid, curve, color=TEXT_COLOR, linewidth=1.8)

    # The y axis contains the data, and follows the curve for up to half of its span.
    target = _get_target_label(context)
    actual = get_targets(dataset, drawn_rows)
    y = AxisSpec.from_values(target, actual)
    clipped_curve = np.clip(curve, y.low - y.span / 2, y.high + y.span / 2)
    y = AxisSpec.from_values(target, np.append(actual, clipped_curve))
    configure_axes(axes, AxisSpec.from_values(feature, values[drawn_rows]), y)
    add_legend(axes, list(axes.lines), [*samples, "model"])
    notes = [curve_note, describe_sample(len(drawn_rows), sum(map(len, parts.values())))]
    if curve.min() < y.low or curve.max() > y.high:
        notes.append(f"The curve is clipped: it spans {curve.min():.3g} to {curve.max():.3g}.")
    add_caption(figure, f"Fitted curve of {target}", *notes)
    return figure


def _compute_curve(
    context: InspectionContext, feature: str, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return a grid over the `values` of `feature`, the mean prediction on it, and a caption."""
    features = context.dataset.features
    other_count = features.shape[1] - 1
    grid = np.linspace(np.nanmin(values), np.nanmax(values), 100 if other_count else 400)
    row_limit = MAX_PREDICTED_CELLS // (len(grid) * context.matrix.shape[1])
    row_limit = int(np.clip(row_limit, *PARTIAL_DEPENDENCE_ROW_BOUNDS)) if other_count else 1
    rows = context.split.train[sample_indices(len(context.split.train), row_limit)]
    table = features.iloc[rows.repeat(len(grid))].reset_index(drop=True)
    table[feature] = np.tile(grid, len(rows))
    predictions = np.reshape(context.predict(context.transform(table)), (len(rows), -1))
    note = f"Partial dependence: the mean over {len(rows)} rows' other features ({other_count:,})."
    return grid, predictions.mean(axis=0), note if other_count else ""


def _get_target_label(context: InspectionContext) -> str:
    return truncate_label(context.dataset.target or "target")


def _sample_predictions(context: InspectionContext) -> tuple[np.ndarray, np.ndarray, str]:
    """Return a sample of the actual values and of `context.predictions`, and a caption."""
    predictions = context.predictions
    indices = sample_indices(len(predictions.rows))
    return (
        get_targets(context.dataset, predictions.rows[indices]),
        np.ravel(predictions.values)[indices],
        describe_sample(len(indices), len(predictions.rows)),
    )


def _expand_axis(axis: AxisSpec, values: np.ndarray) -> AxisSpec:
    """Expand `axis` to contain `values`, in doubling steps so that jobs reuse a background."""
    step = axis.span / 4
    finite = values[np.isfinite(values)]

    def compute_padding(excess: float) -> float:
        excess += step / 20
        return 0.0 if excess <= 0 else step * 2.0 ** max(0, math.ceil(math.log2(excess / step)))

    return AxisSpec(
        axis.label,
        axis.low - compute_padding(axis.low - finite.min(initial=np.inf)),
        axis.high + compute_padding(finite.max(initial=-np.inf) - axis.high),
    )


def _create_diagonal_background(x: AxisSpec, y: AxisSpec, rows_label: str, note: str) -> Figure:
    figure, (axes,) = create_figure(size=(4.6, 4.2))
    axes.plot([x.low, x.high], [x.low, x.high], color=MUTED_COLOR, linewidth=1, linestyle="--")
    configure_axes(axes, x, y)
    add_caption(figure, f"Predictions for {rows_label}", "Dashed: a perfect prediction.", note)
    return figure
