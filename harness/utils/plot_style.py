"""The style and helpers of all matplotlib figures. They never modify the user's `rcParams`."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image

# Okabe and Ito's colors, three of Tol's and a gray, which color-blind readers can distinguish.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#332288", "#999933", "#882255", "#777777"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "p", "h", "d")
TEXT_COLOR = "#222222"
MUTED_COLOR = "#666666"
GRID_COLOR = "#e6e6e6"
DPI = 100
MAX_LEGEND_ENTRIES = 20
MOBILE_WIDTH_INCHES = 4.0
MOBILE_PANEL_HEIGHT_INCHES = 2.6
# (maximum number of points, marker size, alpha)
SCATTER_STYLES = ((60, 6.5, 0.9), (600, 4.5, 0.8), (math.inf, 3.0, 0.6))
# Matplotlib's font lacks these scripts. It takes each glyph from the first font that has it.
EAST_ASIAN_PATTERN = re.compile("[\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef]")
EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei"),
    *("Arial Unicode MS", "Hiragino Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


def get_color(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def get_marker(index: int) -> str:
    """Return the marker of series `index`. With `get_color`, it distinguishes 130 series."""
    return MARKERS[index % len(MARKERS)]


def lighten_color(color: str, strength: float) -> np.ndarray:
    """Mix a fraction `strength` of `color` with white, and return it as RGB."""
    return 1 - strength * (1 - np.array(to_rgb(color)))


def truncate_label(text: object, max_length: int = 28) -> str:
    """Return `text` as one line of at most `max_length` characters.

    The middle is removed, since names often differ at the end.

    >>> truncate_label("a rather long column name", 11)
    'a rat… name'
    """
    line = " ".join(str(text).split())
    if len(line) <= max_length:
        return line
    tail_length = (max_length - 1) // 2
    return f"{line[: max_length - 1 - tail_length]}…{line[len(line) - tail_length :]}"


def truncate_labels(names: Sequence[object], max_length: int) -> list[str]:
    """Truncate `names` to `max_length`, or to twice that if two labels would be equal."""
    labels = [truncate_label(name, max_length) for name in names]
    if len(set(labels)) == len(labels):
        return labels
    return [truncate_label(name, 2 * max_length) for name in names]


def create_figure(
    columns: int = 1, rows: int = 1, *, size: tuple[float, float] = (6.4, 4.6), **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure of `size` inches and its axes, by row. `options` go to `subplots`."""
    figure = Figure(figsize=size, dpi=DPI, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(MUTED_COLOR)
        axes.tick_params(color=MUTED_COLOR, labelcolor=TEXT_COLOR, labelsize=9)
        axes.grid(color=GRID_COLOR, linewidth=0.7)
        axes.set(axisbelow=True, facecolor="white")
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_color(TEXT_COLOR)
    return figure, panels


def create_scatter(x: Any, y: Any, series_index: int, point_count: int, **style: Any) -> Line2D:
    """Create the markers at `x` and `y` for the series `series_index`, with `style` overrides.

    The markers are smaller and more transparent if the plot's total `point_count` is large.
    """
    _, size, alpha = next(entry for entry in SCATTER_STYLES if point_count <= entry[0])
    defaults: dict[str, Any] = {
        "color": get_color(series_index),
        "marker": get_marker(series_index),
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": alpha,
    }
    return Line2D(x, y, linestyle="none", **(defaults | style))


def add_caption(figure: Figure, title: str, *notes: str) -> None:
    """Add `title` above `figure` and the non-empty `notes` below it, wrapped to its width."""
    width = figure.get_figwidth()
    title = textwrap.fill(title, int(width * 10.5))
    figure.suptitle(title, x=0.01, ha="left", fontsize=12, color=TEXT_COLOR)
    if note := " ".join(filter(None, notes)):
        note = textwrap.fill(note, int(width * 15.5))
        figure.supxlabel(note, x=0.01, ha="left", fontsize=8, color=MUTED_COLOR)


def add_legend(
    axes: Axes, handles: Sequence[Artist], labels: Sequence[object], width: int = 26
) -> None:
    """Add a legend to the right of `axes`, with `labels` truncated to `width` characters."""
    names = [truncate_label(label, width) for label in labels]
    if len(handles) > MAX_LEGEND_ENTRIES:
        count = MAX_LEGEND_ENTRIES - 1
        handles = [*handles[:count], Line2D([], [], linestyle="none")]
        names = [*names[:count], f"and {len(names) - count:,} more"]
    legend = axes.legend(
        handles,
        names,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        labelspacing=0.35,
        frameon=False,
        fontsize=8.5,
        labelcolor=TEXT_COLOR,
    )
    for line in legend.get_lines():
        line.set(markersize=6, alpha=1)


def apply_mobile_layout(figure: Figure) -> None:
    """Stack the panels of `figure` in one narrow column above the legend, without the caption."""
    panels = [a for a in figure.axes if a.get_visible() and a.get_label() != "<colorbar>"]
    height = 0.75 * figure.get_figheight()
    if len(panels) > 1:
        height = MOBILE_PANEL_HEIGHT_INCHES * len(panels)
    grid = figure.add_gridspec(len(panels), 1)
    _hide_caption(figure)
    for row, axes in enumerate(panels):
        axes.set_subplotspec(grid[row])
        axes.tick_params(labelleft=True)  # A shared axis had labels on the first panel only.
        axes.set_ylabel(axes.get_ylabel() or panels[0].get_ylabel())
        if legend := axes.get_legend():
            labels = [text.get_text() for text in legend.get_texts()]
            column_count = 2 if max(map(len, labels), default=0) <= 20 else 1
            handles: Any = legend.legend_handles
            figure.legend(
                handles,
                labels,
                loc="outside lower left",
                ncols=column_count,
                frameon=False,
                fontsize=9,
                labelcolor=TEXT_COLOR,
            )
            height += 0.2 * math.ceil(len(labels) / column_count)
            legend.remove()
    # Annotations on both sides of a panel must not take up its whole width.
    max_length = max((len(text.get_text()) for axes in panels for text in axes.texts), default=0)
    figure.set_size_inches(max(MOBILE_WIDTH_INCHES, 1 + 0.17 * max_length), height)


def _hide_caption(figure: Figure) -> None:
    for text in figure.texts:
        text.set(visible=False, in_layout=False)


@contextmanager
def configure_text_rendering(figure: Figure) -> Iterator[None]:
    """Render `$x$` literally in `figure`, select East Asian fonts, and ignore missing glyphs."""
    for text in figure.findobj(Text):
        content = text.get_text()
        if "$" in content and "\\mathdefault" not in content:  # The ticks of a log axis are math.
            text.set_parse_math(False)
        if EAST_ASIAN_PATTERN.search(content):
            installed = {font.name for font in fontManager.ttflist}
            text.set_fontfamily(["sans-serif", *filter(installed.__contains__, EAST_ASIAN_FONTS)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def render_pixels(figure: Figure) -> Image.Image:
    """Draw `figure` and return it as an RGB image."""
    with configure_text_rendering(figure):
        figure.canvas.draw()
    return read_canvas(figure.canvas)


def read_canvas(canvas: Any) -> Image.Image:
    """Return a copy of the pixels of the Agg `canvas`, without the alpha channel."""
    buffer = canvas.buffer_rgba()
    return Image.frombytes("RGB", (buffer.shape[1], buffer.shape[0]), buffer, "raw", "RGBX")


def encode_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png", compress_level=2)
    return file.getvalue()


def render_png(figure: Figure) -> bytes:
    return encode_png(render_pixels(figure))


def render_pdf(figure: Figure) -> bytes:
    """Render `figure` for a paper: no caption, and no Type 3 fonts, which publishers reject."""
    _hide_caption(figure)
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}), configure_text_rendering(figure):
        figure.savefig(file, format="pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return file.getvalue()
