"""Plots of coefficients, feature importances and a network's weights."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import (
    describe_input_scale,
    get_feature_importances,
    get_input_names,
    get_linear_model,
    get_output_names,
)
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.prediction_cost import estimate_prediction_work
from harness.inspection.subsets import (
    MAX_POINTS,
    describe_sample,
    find_top_indices,
    get_class_labels,
    rank_features_by_association,
    sample_indices,
)
from harness.utils.plot_style import (
    TEXT_COLOR,
    add_caption,
    create_figure,
    get_color,
    truncate_label,
    truncate_labels,
)

MAX_FEATURES = 25
MAX_OUTPUTS = 36
MAX_LAYERS = 4
MAX_INPUTS = 40
MAX_ANNOTATED_ROWS = 25
# Permutation importance reduces these for a slow model, in this order.
ROW_BOUNDS = (200, MAX_POINTS)
PERMUTATION_BOUNDS = (2, 5)
FEATURE_BOUNDS = (8, 64)
MAX_WORK = 1e8  # for one permutation: its rows times the values that one prediction reads
LIBSVM_WORK_FACTOR = 5  # libsvm does not use matrix multiplication.


def plot_coefficients(context: InspectionContext) -> Figure:
    model = get_linear_model(context)
    if model is None:
        raise PlotNotApplicableError("a linear model")
    top = find_top_indices(np.abs(model.weights).max(axis=0), MAX_FEATURES)
    terms = [model.terms[index] for index in top]
    notes = [f"On {describe_input_scale(context)}.", _describe_selection(len(model.terms))]
    if len(model.outputs) == 1:
        figure = _draw_bars(model.weights[0, top], terms, "Coefficient")
        preposition = "towards" if context.dataset.classes else "for"
        title = f"Coefficients {preposition} {truncate_label(model.outputs[0], 40)}"
        add_caption(figure, title, f"Intercept: {model.intercepts[0]:.4g}.", *notes)
        return figure
    if len(model.outputs) > MAX_OUTPUTS:
        notes.append(f"The first {MAX_OUTPUTS} of {len(model.outputs):,} outputs.")
    outputs = model.outputs[:MAX_OUTPUTS]
    height = 2.2 + 0.26 * len(terms) + _get_label_inches(outputs)
    figure, (axes,) = create_figure(size=(min(4.6 + 0.55 * len(outputs), 12), height))
    _draw_heat_map(axes, model.weights[:MAX_OUTPUTS, top].T, terms, outputs, 12)
    add_caption(figure, "Coefficients", *notes)
    return figure


def plot_impurity_importance(context: InspectionContext) -> Figure:
    importances = get_feature_importances(context)
    if importances is None:
        raise PlotNotApplicableError("a model with feature_importances_")
    names = list(importances)
    values = np.array(list(importances.values()))
    top = find_top_indices(values, MAX_FEATURES)
    figure = _draw_bars(values[top], [names[index] for index in top], "Fraction of the total gain")
    add_caption(
        figure,
        "Impurity importance",
        "From the training rows; it favours columns with many distinct values.",
        _describe_selection(len(names)),
    )
    return figure


def plot_permutation_importance(context: InspectionContext) -> Figure:
    """Plot the loss in `context.job.metric` from permuting each original column.

    Permuting before encoding gives a categorical feature one importance, and valid values.
    """
    dataset = context.dataset
    metric = context.job.metric
    has_test_rows = len(context.split.held_out) > 0
    all_rows = context.split.held_out if has_test_rows else context.split.train
    rows_label = "test rows" if has_test_rows else "training rows"
    row_limit, permutation_count, feature_limit = _allocate_work(context, len(all_rows))
    rows = all_rows[sample_indices(len(all_rows), row_limit, get_class_labels(dataset, all_rows))]
    table = dataset.features.iloc[rows].reset_index(drop=True)
    baseline = context.score(context.transform(table), rows)
    if not np.isfinite(baseline):
        raise PlotNotApplicableError(f"{metric.name} to be defined on the {rows_label}")
    names, screening_note = _screen_features(context, feature_limit)
    rng = np.random.default_rng(0)
    orders = [rng.permutation(len(rows)) for _ in range(permutation_count)]
    scores = np.empty((len(names), permutation_count))
    for feature_index, name in enumerate(names):
        original = table[name].array
        for order_index, order in enumerate(orders):
            table[name] = original[order]
            scores[feature_index, order_index] = context.score(context.transform(table), rows)
        table[name] = original

    losses = baseline - scores if metric.greater_is_better else scores - baseline
    top = find_top_indices(losses.mean(axis=1), MAX_FEATURES)
    change = "Decrease" if metric.greater_is_better else "Increase"
    figure = _draw_bars(
        losses[top].mean(axis=1),
        [names[index] for index in top],
        f"{change} in {truncate_label(metric.name)} when permuted",
        errors=losses[top].std(axis=1),
    )
    add_caption(
        figure,
        f"Permutation importance on {rows_label}",
        f"Mean and standard deviation of {permutation_count} permutations.",
        screening_note,
        _describe_selection(len(names)),
        describe_sample(len(rows), len(all_rows)),
    )
    return figure


def plot_network_weights(context: InspectionContext) -> Figure:
    layers = [np.asarray(layer) for layer in getattr(context.estimator, "coefs_", ())]
    if not layers:
        raise PlotNotApplicableError("a network of dense layers")
    inputs = get_input_names(context, len(layers[0]))
    outputs = get_output_names(context, layers[-1].shape[1])
    notes = [f"On {describe_input_scale(context)}. Biases are not drawn."]
    if len(inputs) > MAX_INPUTS:
        notes.append(f"The {MAX_INPUTS} of {len(inputs):,} inputs with the largest weights.")
        top = np.sort(find_top_indices(np.linalg.norm(layers[0], axis=1), MAX_INPUTS))
        layers[0] = layers[0][top]
        inputs = [inputs[index] for index in top]
    if len(layers) > MAX_LAYERS:
        notes.append(f"The first {MAX_LAYERS} of {len(layers)} layers.")
        layers = layers[:MAX_LAYERS]
        outputs = []
    row_count = max(len(inputs), min(max(map(len, layers)), MAX_ANNOTATED_ROWS))
    height = max(3.6, 1.8 + 0.19 * row_count) + _get_label_inches(outputs)
    figure, all_axes = create_figure(len(layers), size=(2 + 4 * len(layers), height))
    for index, (axes, layer) in enumerate(zip(all_axes, layers, strict=True)):
        column_names = outputs if index == len(layers) - 1 else []
        _draw_heat_map(axes, layer, [] if index else inputs, column_names, 6)
        axes.set(xlabel=f"Unit of layer {index + 1}", ylabel=f"Unit of layer {index}")
    all_axes[0].set_ylabel("Input")
    if outputs:
        all_axes[-1].set_xlabel("Output")
    add_caption(figure, "Network weights", *notes)
    return figure


def _allocate_work(context: InspectionContext, max_rows: int) -> tuple[int, int, int]:
    """Return the number of rows, up to `max_rows`, and those of permutations and features."""
    work = estimate_prediction_work(context.estimator, context.matrix.shape[1])
    if hasattr(context.estimator, "support_"):
        work *= LIBSVM_WORK_FACTOR
    row_count = min(max_rows, int(np.clip(MAX_WORK / work, *ROW_BOUNDS)))
    max_calls = PERMUTATION_BOUNDS[1] * FEATURE_BOUNDS[1] * MAX_WORK / (row_count * work)
    feature_count = min(context.dataset.features.shape[1], FEATURE_BOUNDS[1])
    permutation_count = int(np.clip(max_calls / feature_count, *PERMUTATION_BOUNDS))
    return (
        row_count,
        permutation_count,
        int(np.clip(max_calls / permutation_count, *FEATURE_BOUNDS)),
    )


def _screen_features(context: InspectionContext, limit: int) -> tuple[list[str], str]:
    """Return at most `limit` features to permute, and a caption on how they were selected."""
    names = list(context.dataset.features.columns)
    if len(names) <= limit:
        return names, ""
    importances = get_feature_importances(context)
    if importances and importances.keys() == set(names):
        ranking = sorted(names, key=lambda name: -importances[name])
        criterion = "with the highest impurity importance"
    else:
        ranking = rank_features_by_association(context.dataset, context.split.train)
        criterion = "most associated with the target"
    return ranking[:limit], f"Of {len(names):,} columns, the {limit} {criterion} were permuted."


def _describe_selection(feature_count: int) -> str:
    if feature_count > MAX_FEATURES:
        return f"The largest {MAX_FEATURES} of {feature_count:,}."
    return ""


def _draw_bars(
    values: np.ndarray, names: Sequence[str], x_label: str, errors: np.ndarray | None = None
) -> Figure:
    """Draw `values` as horizontal bars from the top, with `names` left and the values right."""
    figure, (axes,) = create_figure(size=(7.4, 1.7 + 0.26 * len(names)))
    positions = range(len(names))
    colors = [get_color(int(value < 0)) for value in values]
    error_style = {"ecolor": TEXT_COLOR, "linewidth": 1}
    axes.barh(positions, values, xerr=errors, color=colors, error_kw=error_style)
    axes.axvline(0, color=TEXT_COLOR, linewidth=0.8)
    axes.set_yticks(positions, truncate_labels(names, 32))
    axes.set(xlabel=x_label, ylim=(len(names) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(False, axis="y")
    value_axis = axes.secondary_yaxis("right")
    value_axis.set_ticks(positions, [f"{value:.3g}" for value in values])
    value_axis.tick_params(length=0, labelsize=9, labelcolor=TEXT_COLOR)
    value_axis.spines[:].set_visible(False)
    return figure


def _get_label_inches(names: Sequence[object]) -> float:
    """Return the height of `names` as rotated tick labels."""
    return 0.07 * max((len(truncate_label(name, 24)) for name in names), default=0)


def _draw_heat_map(
    axes: Axes,
    values: np.ndarray,
    row_names: Sequence[object],
    column_names: Sequence[object],
    max_annotated_columns: int,
) -> None:
    """Draw `values`, with numeric ticks where `row_names` or `column_names` is empty."""
    limit = float(np.abs(values).max()) or 1.0
    image = axes.imshow(values, cmap="PuOr", vmin=-limit, vmax=limit, aspect="auto")
    axes.figure.colorbar(image, ax=axes, aspect=30).ax.tick_params(labelsize=9)
    axes.grid(False)
    for axis, names, max_labels in (
        (axes.yaxis, row_names, MAX_INPUTS),
        (axes.xaxis, column_names, 3 * max_annotated_columns),
    ):
        if names:
            step = math.ceil(len(names) / max_labels)
            labels = [truncate_label(name, 24) for name in names[::step]]
            axis.set_ticks(range(0, len(names), step), labels)
        else:
            axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    if len(column_names) > 1 and max(len(str(name)) for name in column_names) > 2:
        axes.tick_params(axis="x", rotation=90)
    if values.shape[1] <= max_annotated_columns and len(values) <= MAX_ANNOTATED_ROWS:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if abs(value) > 0.6 * limit else TEXT_COLOR
            text = f"{value:.2f}" if 0.1 <= limit < 100 else f"{value:.2g}"
            axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=color)
