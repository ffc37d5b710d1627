"""Plots of training progress, by epoch or by number of trees."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import (
    compute_out_of_bag_errors,
    get_training_history,
    is_forest,
)
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.subsets import describe_sample, sample_indices
from harness.utils.plot_style import (
    add_caption,
    add_legend,
    create_figure,
    get_color,
    truncate_label,
)

MAX_PANELS = 3
MAX_OUT_OF_BAG_ROWS = 20_000
MAX_MARKERS = 20
MIN_LOG_SCALE_DECADES = 2.5


def plot_loss_curve(context: InspectionContext) -> Figure:
    history = get_training_history(context.estimator)
    if "loss" not in history:
        raise PlotNotApplicableError("a model that records its loss by epoch")
    panels: dict[str, dict[str, np.ndarray]] = {"loss": {}}
    for name in sorted(history, key=lambda name: name.startswith("val_")):
        metric = name.removeprefix("val_")
        if metric == name:
            panels[metric] = {"training": history[name]}
        elif metric in panels:
            panels[metric]["validation"] = history[name]
        else:
            panels[f"validation {metric}"] = {"validation": history[name]}
    loss = history["loss"]
    has_initial_loss = len(loss) - 1 == getattr(context.estimator, "epochs", None)
    first_epoch = 0 if has_initial_loss else 1
    figure = _draw_curves(dict(list(panels.items())[:MAX_PANELS]), "Epoch", first_epoch)
    add_caption(figure, f"Training: the final loss is {loss[-1]:.4g}")
    return figure


def plot_oob_curve(context: InspectionContext) -> Figure:
    if not (is_forest(context.estimator) and context.estimator.bootstrap):
        raise PlotNotApplicableError("a forest with bootstrap=true")
    indices = sample_indices(len(context.split.train), MAX_OUT_OF_BAG_ROWS)
    errors = compute_out_of_bag_errors(context, indices)
    if np.isnan(errors[-1]):
        raise PlotNotApplicableError("at least one out-of-bag row")
    label = "Out-of-bag error rate" if context.dataset.classes else "Out-of-bag RMSE"
    figure = _draw_curves({label: {"": errors}}, "Trees", first_step=1)
    add_caption(
        figure,
        f"{label}: {errors[-1]:.4g} with {len(errors):,} trees",
        "Each row is predicted by the trees not fitted on it; a row with none is ignored.",
        describe_sample(len(indices), len(context.split.train)),
    )
    return figure


def _draw_curves(
    panels: Mapping[str, Mapping[str, np.ndarray]], x_label: str, first_step: int
) -> Figure:
    """Draw `panels`, which map each y label to its named curves, from x = `first_step`."""
    figure, all_axes = create_figure(len(panels), size=(2.4 + 4.2 * len(panels), 4.0))
    for axes, (y_label, curves) in zip(all_axes, panels.items(), strict=True):
        for index, values in enumerate(curves.values()):
            axes.plot(
                first_step + np.arange(len(values)),
                values,
                color=get_color(index),
                linestyle="--" if index else "-",
                marker="o" if len(values) <= MAX_MARKERS else "",
                markersize=4,
            )
        all_values = np.concatenate(list(curves.values()))
        if 0 < np.nanmin(all_values) * 10**MIN_LOG_SCALE_DECADES < np.nanmax(all_values):
            axes.set_yscale("log")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set(xlabel=x_label, ylabel=truncate_label(y_label, 40))
        if len(curves) > 1:
            add_legend(axes, list(axes.lines), list(curves))
    return figure
