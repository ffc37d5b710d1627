"""Computes the SVG geometry of a `LineChart`, at a size that is legible on a phone."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.reporting.blocks import LineChart

WIDTH = 320
HEIGHT = 220
_TOP_MARGIN = 8
_BOTTOM_MARGIN = 38
_MIN_RIGHT_MARGIN = 14
_Y_LABEL_WIDTH = 24
_DIGIT_WIDTH = 6.5
_MAX_MARKERS = 12


@dataclass(frozen=True)
class Polyline:
    name: str
    color: str
    points: list[tuple[float, float]]
    is_reference: bool

    @property
    def has_markers(self) -> bool:
        return len(self.points) <= _MAX_MARKERS and not self.is_reference


@dataclass(frozen=True)
class Axis:
    label: str
    tick_values: list[float]  # the first and the last are the limits
    start: float  # in pixels
    end: float

    def to_pixels(self, value: float) -> float:
        low, *_, high = self.tick_values
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.to_pixels(value), _format_tick(value)) for value in self.tick_values]


def compute_layout(chart: LineChart) -> tuple[Axis, Axis, list[Polyline]]:
    """Return the x axis, the y axis and the lines of `chart`, in pixels."""
    from harness.utils.plot_style import MUTED_COLOR, get_color, truncate_label  # Matplotlib

    x_ticks = _compute_ticks(chart.x_range or [x for series in chart.series for x in series.x])
    y_ticks = _compute_ticks(chart.y_range or [y for series in chart.series for y in series.y])
    left = _Y_LABEL_WIDTH + _DIGIT_WIDTH * max(len(_format_tick(value)) for value in y_ticks)
    right = WIDTH - max(_MIN_RIGHT_MARGIN, _DIGIT_WIDTH * len(_format_tick(x_ticks[-1])) / 2)
    x_axis = Axis(truncate_label(chart.x_label, 44), x_ticks, left, right)
    y_axis = Axis(truncate_label(chart.y_label, 32), y_ticks, HEIGHT - _BOTTOM_MARGIN, _TOP_MARGIN)
    lines = [
        Polyline(
            series.name,
            MUTED_COLOR if series.color_index is None else get_color(series.color_index),
            [*zip(map(x_axis.to_pixels, series.x), map(y_axis.to_pixels, series.y), strict=True)],
            is_reference=series.color_index is None,
        )
        for series in chart.series
    ]
    return x_axis, y_axis, lines


def _compute_ticks(values: Sequence[float]) -> list[float]:
    from matplotlib.ticker import MaxNLocator

    locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10])
    return list(map(float, locator.tick_values(min(values), max(values))))


def _format_tick(value: float) -> str:
    value = float(f"{value:.10g}") if abs(value) > 1e-14 else 0  # removes rounding errors
    if 10_000 <= abs(value) < 1e7 and value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:.6g}"
