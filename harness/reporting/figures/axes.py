"""Shared parts of the figures: axis scales for arbitrary settings and scores, and line charts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from harness.utils.plot_style import (
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    get_color,
    get_marker,
    truncate_label,
)

MAX_MARKERS = 40
MAX_TICK_LABELS = 12
MAX_UNROTATED_CHARACTERS = 44  # of all the tick labels of an x axis
MIN_LOG_SCALE_RATIO = 30  # of the largest value to the smallest

type Lines = Mapping[str, Mapping[float, float]]  # y by x, for each label


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn on demand."""

    name: str
    title: str
    draw: Callable[[str], Figure]  # takes the title


@dataclass(frozen=True)
class AxisValues:
    """The values of a setting, in order."""

    name: str
    labels: Sequence[str]
    numbers: Sequence[float] | None = None  # None for evenly spaced labels

    @property
    def positions(self) -> np.ndarray:
        return np.array(range(len(self.labels)) if self.numbers is None else self.numbers, float)


def set_value_axis(axes: Axes, values: AxisValues, dimension: Literal["x", "y"] = "x") -> None:
    """Set the label, scale and ticks of one `dimension` of `axes` to suit `values`."""
    axis = getattr(axes, f"{dimension}axis")
    axis.set_label_text(truncate_label(values.name, 40))
    if values.numbers is None:
        step = math.ceil(len(values.labels) / MAX_TICK_LABELS)
        labels = [truncate_label(label, 16) for label in values.labels[::step]]
        axis.set_ticks(values.positions[::step], labels)
        if dimension == "x" and max(map(len, labels)) * len(labels) > MAX_UNROTATED_CHARACTERS:
            for label in axis.get_ticklabels():
                label.set(rotation=35, ha="right", rotation_mode="anchor")
        return
    positions = np.unique(values.positions)
    positive = positions[positions > 0]
    is_logarithmic = (
        positions[0] >= 0
        and len(positive) > 1
        and positive[-1] / positive[0] >= MIN_LOG_SCALE_RATIO
        and np.median(positions) < positions[-1] / 3
    )
    if not is_logarithmic:
        is_integer = bool((positions % 1 == 0).all())
        axis.set_major_locator(MaxNLocator(10, integer=is_integer, steps=[1, 2, 5]))
    elif positions[0] > 0:
        set_log_scale(axes, dimension)
    else:
        getattr(axes, f"set_{dimension}scale")("symlog", linthresh=positive[0])
        _use_decimal_ticks(axis)
        axis.set_ticks(positions[:: math.ceil(len(positions) / 7)])


def set_log_scale(axes: Axes, dimension: Literal["x", "y"]) -> None:
    axes.set(**{f"{dimension}scale": "log"})
    axis = getattr(axes, f"{dimension}axis")
    ratio = axis.get_data_interval()[1] / axis.get_minpos()
    multiples = [1.0, 2.0, 5.0]
    if ratio > 300:
        multiples = [1.0]
    elif ratio > 20:
        multiples = [1.0, 3.0]
    axis.set_major_locator(LogLocator(subs=multiples, numticks=8))
    _use_decimal_ticks(axis)


def set_score_axis(axes: Axes, label: str, scores: Sequence[float] | np.ndarray) -> None:
    """Scale the y axis so that outliers in `scores` do not flatten the rest. Call after drawing."""
    values = np.array(scores, float)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    unit = 10.0 ** math.ceil(math.log10(max(abs(high), 1)))
    if low < -4 * unit:
        decade_count = math.ceil(math.log10(-low / unit))
        axes.set_yscale("symlog", linthresh=unit, linscale=max(1, decade_count / 3))
        negative_ticks = -unit * 10.0 ** np.arange(0, decade_count + 1, math.ceil(decade_count / 6))
        _use_decimal_ticks(axes.yaxis)
        axes.set_yticks([*negative_ticks, 0, unit / 2, unit])
        axes.set_ylim(low * 2, max(high, 0) + 0.15 * unit)
        label += f" (log scale below {-unit:g})"
    elif low > 0 and np.median(values) * MIN_LOG_SCALE_RATIO < high:
        set_log_scale(axes, "y")
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_ylabel(truncate_label(label, 48))


def _use_decimal_ticks(axis: Axis) -> None:
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda x, _: f"{x:,.0f}" if 1000 <= abs(x) < 1e7 else f"{x:g}")
    )


def highlight_point(axes: Axes, x: float, y: float, label: str) -> None:
    axes.plot(x, y, "o", markersize=12, fillstyle="none", color=TEXT_COLOR, label=label, zorder=4)


def draw_line_chart(
    title: str,
    *,
    note: str,
    x_label: str,
    y_label: str,
    lines: Lines,
    dashed_lines: Lines | None = None,
    is_score: bool = True,
    color_indices: Mapping[str, int] | None = None,
) -> Figure:
    """Draw each of `lines`, and the one of `dashed_lines` with the same label in the same colour.

    `is_score` selects the y scale of `set_score_axis`. `color_indices` defaults to 0, 1, 2....
    """
    figure, (axes,) = create_figure(size=(7.8, 4.4))
    handles = []
    y_values: list[float] = []
    for position, (label, points) in enumerate(lines.items()):
        index = color_indices[label] if color_indices else position
        color = get_color(index)
        marker = get_marker(index) if len(points) <= MAX_MARKERS else ""
        handles += axes.plot(*_to_xy(points), color=color, marker=marker, markersize=4.5)
        y_values += points.values()
        if dashed_points := (dashed_lines or {}).get(label):
            axes.plot(*_to_xy(dashed_points), "--", color=color, linewidth=1.1)
            y_values += dashed_points.values()
    set_value_axis(axes, AxisValues(x_label, (), [x for points in lines.values() for x in points]))
    axes.set_ylabel(y_label)
    if is_score:
        set_score_axis(axes, y_label, y_values)
    add_legend(axes, handles, list(lines))
    add_caption(figure, title, note)
    return figure


def _to_xy(points: Mapping[float, float]) -> np.ndarray:
    return np.array(sorted(points.items()), float).T
