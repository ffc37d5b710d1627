"""The plot of the confusion matrix."""

import math
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from harness.inspection.context import InspectionContext
from harness.inspection.plots.layers import LayeredPlot, create_number_labels
from harness.inspection.subsets import (
    get_targets,
)
from harness.utils.plot_style import add_caption, create_figure, truncate_labels

COLORMAP = colormaps["Blues"]
MIN_INTENSITY = 0.1  # for a nonzero count, so that one error among thousands of rows is visible
MAX_CLASSES_WITH_ZEROS = 6
MAX_CLASSES_WITH_COUNTS = 30
MAX_LABELS = 100


def plot_confusion_matrix(context: InspectionContext) -> LayeredPlot:
    classes = context.dataset.classes
    y_true = get_targets(context.dataset, context.predictions.rows).astype(int)
    codes = y_true * len(classes) + context.predictions.values.astype(int)
    counts = np.bincount(codes, minlength=len(classes) ** 2).reshape(len(classes), -1)
    return LayeredPlot(
        partial(_create_background, tuple(truncate_labels(classes, 22)), context.predictions_label),
        partial(_create_cells, counts),
    )


def _get_matrix_inches(class_count: int) -> float:
    if class_count <= MAX_CLASSES_WITH_COUNTS:
        return max(2.6, 0.3 * class_count)
    return max(6.0, 0.115 * min(class_count, MAX_LABELS))


def _create_background(names: tuple[str, ...], rows_label: str) -> Figure:
    count = len(names)
    matrix_inches = _get_matrix_inches(count)
    font_size = 9 if count <= 40 else 7
    label_inches = max(map(len, names)) * font_size / 105
    is_rotated = label_inches > matrix_inches / count
    height = matrix_inches + 1.1 + (label_inches if is_rotated else 0)
    figure, (axes,) = create_figure(size=(matrix_inches + label_inches + 1.5, height))
    step = math.ceil(count / MAX_LABELS)
    ticks = range(0, count, step)
    axes.set_xticks(ticks, names[::step], rotation=90 if is_rotated else 0, fontsize=font_size)
    axes.set_yticks(ticks, names[::step], fontsize=font_size)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.set(xlabel="Predicted", ylabel="Actual", facecolor=COLORMAP(0.0))
    axes.grid(False)
    axes.spines[:].set_visible(False)
    colorbar = figure.colorbar(
        ScalarMappable(Normalize(-100 * MIN_INTENSITY / (1 - MIN_INTENSITY), 100), COLORMAP),
        ax=axes,
        aspect=8 * matrix_inches,
        label="% of the actual class",
    )
    colorbar.ax.set_ylim(0, 100)
    colorbar.ax.tick_params(labelsize=9)
    colorbar.ax.spines[:].set_visible(False)
    note = f"One class in {step} is labelled." if step > 1 else ""
    add_caption(figure, f"Confusion matrix on {rows_label}", note)
    return figure


def _create_cells(counts: np.ndarray, axes: Axes) -> list[Artist]:
    class_count = len(counts)
    actual, predicted = np.nonzero((counts > 0) | (class_count <= MAX_CLASSES_WITH_ZEROS))
    values = counts[actual, predicted]
    fractions = values / np.maximum(counts.sum(axis=1), 1)[actual]
    positions = np.column_stack([predicted, actual])
    cells = PathCollection(
        [Path.unit_rectangle().transformed(Affine2D().translate(x, y)) for x, y in positions - 0.5],
        facecolors=COLORMAP(np.where(values, MIN_INTENSITY + (1 - MIN_INTENSITY) * fractions, 0)),
        linewidths=0,
        antialiaseds=False,
    )
    if class_count > MAX_CLASSES_WITH_COUNTS:
        return [cells]
    cell_points = 72 * _get_matrix_inches(class_count) / class_count
    font_size = min(12, 0.45 * cell_points, 1.35 * cell_points / len(str(values.max())))
    text_colors = np.where(fractions[:, None] > 0.55, 1.0, np.full(3, 0.1))
    return [cells, create_number_labels(axes, values, positions, font_size, text_colors)]
