"""Plots of a classifier's scores and probabilities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn import metrics

from harness.inspection.context import InspectionContext
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.plots.projection import AxisSpec, configure_axes
from harness.inspection.subsets import (
    describe_sample,
    get_numeric_roles,
    get_targets,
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
    get_color,
    get_marker,
    truncate_label,
)

MAX_SCORES = 2_000_000  # rows times curves
MAX_COLORED_CURVES = 10
CALIBRATION_BIN_BOUNDS = (3, 10)
ROWS_PER_CALIBRATION_BIN = 10
MAX_PROBABILITY_ROWS = 400
MAX_X_LABELS = 42
MAX_Y_LABELS = 50
SIGMOID_POINT_COUNT = 300
REFERENCE_STYLE: dict[str, Any] = {"color": MUTED_COLOR, "linewidth": 1, "linestyle": "--"}

Curve = tuple[np.ndarray, np.ndarray, float]  # x, y and a summary score


def plot_roc(context: InspectionContext) -> Figure:
    def compute_curve(y_true: np.ndarray, scores: np.ndarray) -> Curve:
        fpr, tpr, _ = metrics.roc_curve(y_true, scores)
        return fpr, tpr, metrics.auc(fpr, tpr)

    labels = "False positive rate", "True positive rate", "AUC"
    figure, notes = _draw_class_curves(context, _get_scores(context), compute_curve, labels)
    figure.axes[0].plot([0, 1], [0, 1], **REFERENCE_STYLE)
    add_caption(figure, f"ROC on {context.predictions_label}", "Dashed: chance.", *notes)
    return figure


def plot_precision_recall(context: InspectionContext) -> Figure:
    def compute_curve(y_true: np.ndarray, scores: np.ndarray) -> Curve:
        precision, recall, _ = metrics.precision_recall_curve(y_true, scores)
        return recall, precision, -np.diff(recall) @ precision[:-1]

    labels = "Recall", "Precision", "AP"
    figure, notes = _draw_class_curves(
        context, _get_scores(context), compute_curve, labels, drawstyle="steps-post"
    )
    if len(context.dataset.classes) == 2:
        y_true = get_targets(context.dataset, context.predictions.rows)
        figure.axes[0].axhline(np.mean(y_true == _get_positive_index(context)), **REFERENCE_STYLE)
        notes.insert(0, "Dashed: chance.")
    title = f"Precision and recall on {context.predictions_label}"
    add_caption(figure, title, "AP: average precision.", *notes)
    return figure


def plot_calibration(context: InspectionContext) -> Figure:
    def compute_curve(y_true: np.ndarray, probabilities: np.ndarray) -> Curve:
        bin_count = int(np.clip(len(y_true) // ROWS_PER_CALIBRATION_BIN, *CALIBRATION_BIN_BOUNDS))
        bins = np.searchsorted(np.linspace(0, 1, bin_count + 1)[1:-1], probabilities)
        means = pd.DataFrame({"x": probabilities, "y": y_true}).groupby(bins).mean()
        return to_floats(means["x"]), to_floats(means["y"]), np.mean((probabilities - y_true) ** 2)

    labels = "Predicted probability", "Observed frequency", "Brier"
    figure, notes = _draw_class_curves(
        context, _get_probabilities(context), compute_curve, labels, has_markers=True
    )
    figure.axes[0].plot([0, 1], [0, 1], **REFERENCE_STYLE)
    title = f"Calibration on {context.predictions_label}"
    add_caption(figure, title, "Dashed: perfect calibration. Bins of equal width.", *notes)
    return figure


def plot_class_probabilities(context: InspectionContext) -> Figure:
    """Plot `context.predictions.probabilities` as a heat map, grouped by actual class."""
    all_targets = get_targets(context.dataset, context.predictions.rows)
    indices = sample_indices(len(all_targets), MAX_PROBABILITY_ROWS, all_targets)
    probabilities = _get_probabilities(context)[indices]
    y_true = all_targets[indices]
    names = [truncate_label(name, 20) for name in context.dataset.classes]
    height = min(max(1.8, 0.25 * len(names)), 8)
    figure, (axes,) = create_figure(size=(9, height + 1.5 + max(map(len, names)) * 0.07))
    order = np.lexsort((-probabilities[np.arange(len(y_true)), y_true], y_true))
    image = axes.imshow(
        probabilities[order].T, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    sizes = np.bincount(y_true, minlength=len(names))
    edges = sizes.cumsum() - 0.5
    centers = edges - sizes / 2
    if len(names) <= MAX_Y_LABELS:
        axes.vlines(edges[:-1], -0.5, len(names) - 0.5, color=get_color(1), linewidth=1)
    labeled: list[int] = []  # the classes whose labels do not overlap
    for index in np.flatnonzero(sizes):
        if not labeled or centers[index] - centers[labeled[-1]] >= len(y_true) / MAX_X_LABELS:
            labeled.append(int(index))
    axes.set_xticks(centers[labeled], [names[index] for index in labeled], rotation=90)
    step = math.ceil(len(names) / MAX_Y_LABELS)
    axes.set_yticks(range(0, len(names), step), names[::step])
    axes.set(xlabel="Rows, grouped by actual class", ylabel="Probability of")
    axes.grid(False)
    figure.colorbar(image, ax=axes, aspect=8 * height)
    title = f"Class probabilities for {context.predictions_label}"
    add_caption(figure, title, describe_sample(len(indices), len(all_targets)))
    return figure


def plot_sigmoid(context: InspectionContext) -> Figure:
    """Plot the probability from `context.estimator` against its decision value, on all rows."""
    dataset = context.dataset
    all_rows = np.concatenate([context.split.train, context.split.held_out])
    rows = all_rows[sample_indices(len(all_rows), labels=get_targets(dataset, all_rows))]
    panels = _compute_sigmoid_panels(context, dataset.features.iloc[rows])
    positive_index = _get_positive_index(context)
    classes = (dataset.classes[1 - positive_index], dataset.classes[positive_index])
    is_positive = get_targets(dataset, rows) == positive_index
    figure, all_axes = create_figure(len(panels), size=(2.8 + 4.2 * len(panels), 4.2), sharey=True)
    for axes, (label, values, curve) in zip(all_axes, panels, strict=True):
        for y in (0, 1):
            x = values[is_positive == y]
            axes.add_line(create_scatter(x, np.full(len(x), y), y, len(values)))
        axes.plot(*curve, color=TEXT_COLOR, linewidth=1.8)
        axes.axhline(0.5, **REFERENCE_STYLE)
        configure_axes(axes, AxisSpec.from_values(label, values), AxisSpec(" ", -0.06, 1.06))
    all_axes[0].set_ylabel(f"Probability of {truncate_label(classes[1], 24)}")
    add_legend(all_axes[-1], all_axes[-1].lines[:3], [*classes, "model"])
    add_caption(
        figure,
        "The fitted sigmoid",
        "Rows are drawn at 0 or 1 by their actual class.",
        describe_sample(len(rows), len(all_rows)),
    )
    return figure


def _compute_sigmoid_panels(
    context: InspectionContext, table: pd.DataFrame
) -> list[tuple[str, np.ndarray, tuple[np.ndarray, np.ndarray]]]:
    """Return the x label, the x values of `table`, and the curve of each panel.

    One panel is for the decision value. If `table` has a single numeric feature, one is for that.
    """
    model = context.estimator
    error = PlotNotApplicableError(
        "two classes, and probabilities that are the sigmoid of decision values"
    )
    has_methods = hasattr(model, "decision_function") and hasattr(model, "predict_proba")
    if len(context.dataset.classes) != 2 or not has_methods:
        raise error
    matrix = context.transform(table)
    decisions = np.ravel(model.decision_function(matrix))
    if not np.allclose(expit(decisions), model.predict_proba(matrix)[:, 1], atol=1e-4):
        raise error
    grid = np.linspace(decisions.min(), decisions.max(), SIGMOID_POINT_COUNT)
    panels = [("Decision value", decisions, (grid, expit(grid)))]
    name, *others = table.columns
    if not others and name in get_numeric_roles(context.dataset):
        values = to_floats(table[name])
        grid = np.linspace(np.nanmin(values), np.nanmax(values), SIGMOID_POINT_COUNT)
        probabilities = model.predict_proba(context.transform(pd.DataFrame({name: grid})))[:, 1]
        panels.insert(0, (name, values, (grid, probabilities)))
    return panels


def _get_positive_index(context: InspectionContext) -> int:
    return 1 if context.dataset.positive_index is None else context.dataset.positive_index


def _get_probabilities(context: InspectionContext) -> np.ndarray:
    if context.predictions.probabilities is None:
        raise PlotNotApplicableError("a model that gives probabilities")
    return context.predictions.probabilities


def _get_scores(context: InspectionContext) -> np.ndarray:
    """Return a score for each class. With two, prefer `decisions`: probabilities round to ties."""
    decisions = context.predictions.decisions
    if decisions is not None and len(context.dataset.classes) == 2:
        return np.column_stack([-decisions, decisions])
    if context.predictions.probabilities is not None:
        return context.predictions.probabilities
    if decisions is None:
        raise PlotNotApplicableError("a model that gives probabilities or decision values")
    return decisions


def _draw_class_curves(
    context: InspectionContext,
    scores: np.ndarray,
    compute_curve: Callable[[np.ndarray, np.ndarray], Curve],
    labels: tuple[str, str, str],
    *,
    drawstyle: str = "default",
    has_markers: bool = False,
) -> tuple[Figure, list[str]]:
    """Draw the positive class's curve, or each class's one-versus-rest curve, from `scores`.

    `labels` name the three results of `compute_curve`. Return the figure and notes for its caption.
    """
    classes = context.dataset.classes
    class_indices = [_get_positive_index(context)] if len(classes) == 2 else range(len(classes))
    y_true = get_targets(context.dataset, context.predictions.rows)
    rows = sample_indices(len(y_true), MAX_SCORES // len(class_indices), y_true)
    curves = {}
    for index in class_indices:
        is_class = y_true[rows] == index
        if is_class.any() and not is_class.all() and np.isfinite(scores[rows, index]).all():
            curves[index] = compute_curve(is_class, scores[rows, index])
    if not curves:
        raise PlotNotApplicableError(f"more than one class among the {context.predictions_label}")

    x_label, y_label, score_name = labels
    figure, (axes,) = create_figure(size=(7.2, 4.6))
    entries = []
    for index, (x, y, score) in curves.items():
        (line,) = axes.plot(x, y, marker=get_marker(index) if has_markers else "", markersize=4)
        line.set(
            drawstyle=drawstyle, color=get_color(index if len(curves) > 1 else 0), linewidth=1.6
        )
        entries.append(f"{truncate_label(classes[index], 18)}: {score_name} {score:.3f}")
    if len(curves) > MAX_COLORED_CURVES:
        for line in axes.lines:
            line.set(color=get_color(0), alpha=0.25, linewidth=1)
        mean_score = np.mean([score for _, _, score in curves.values()])
        entries = [f"{len(curves)} classes: mean {score_name} {mean_score:.3f}"]
    add_legend(axes, axes.lines[: len(entries)], entries, 32)
    configure_axes(axes, AxisSpec(x_label, -0.02, 1.02), AxisSpec(y_label, -0.02, 1.02))
    notes = ["Each class against the rest."] if len(classes) > 2 else []
    if absent_count := len(class_indices) - len(curves):
        notes.append(f"Classes with no rows or scores here ({absent_count}) have no curve.")
    return figure, [*notes, describe_sample(len(rows), len(y_true))]
