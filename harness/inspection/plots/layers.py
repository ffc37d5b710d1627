"""Plots with a cached background, for the default plots that a sweep draws for every job.

Laying out and drawing the axes and their text takes 70 to 95 ms, which is more than many fits.
Drawing only the data on a cached background takes 5 to 15 ms.
"""

import io
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image

from harness.utils.plot_style import DPI, encode_png, read_canvas, render_pixels, render_png

MAX_CACHED_BACKGROUNDS = 12
FOREGROUND_ZORDER = 10
FRAME_MILLISECONDS = 700
LAST_FRAME_MILLISECONDS = 2500
# Of DejaVu Sans, in ems.
DIGIT_WIDTH = 0.636
DIGIT_HEIGHT = 0.73

_background_lock = threading.Lock()  # All threads draw on the same cached figures.


@dataclass(frozen=True)
class LayeredPlot:
    """A plot whose background does not depend on the job's results.

    Attributes:
        create_background: A module-level function with hashable positional arguments, which
            are the cache key.
        create_artists: Takes the background's first axes, and returns unattached artists.
    """

    create_background: partial[Figure]
    create_artists: Callable[[Axes], list[Artist]]

    def build_figure(self) -> Figure:
        """Build the whole plot as an ordinary figure, without the cache."""
        figure = self.create_background()
        self._add_artists(figure.axes[0])
        return figure

    def render_image(self) -> Image.Image:
        """Return the pixels of `build_figure()`, using the cached background."""
        with _background_lock:
            figure, pixels = _render_background(
                self.create_background.func, *self.create_background.args
            )
            canvas: Any = figure.canvas
            canvas.restore_region(pixels)
            artists = self._add_artists(figure.axes[0])
            try:
                for artist in artists:
                    figure.draw_artist(artist)
            finally:
                for artist in artists:
                    artist.remove()
            return read_canvas(canvas)

    def _add_artists(self, axes: Axes) -> list[Artist]:
        artists = self.create_artists(axes)
        for artist in artists:
            artist.set_zorder(FOREGROUND_ZORDER)
            artist.set_in_layout(False)
            axes.add_artist(artist)
        return artists


Plot = Figure | LayeredPlot | list[LayeredPlot]  # A list holds the frames of an animation.


def render_file(plot: Plot) -> tuple[str, bytes]:
    """Return the file extension and the content of the image of `plot`."""
    if isinstance(plot, Figure):
        return "png", render_png(plot)
    if isinstance(plot, LayeredPlot):
        return "png", encode_png(plot.render_image())
    first, *rest = (
        frame.render_image().quantize(method=Image.Quantize.MAXCOVERAGE) for frame in plot
    )
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    file = io.BytesIO()
    first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
    return "gif", file.getvalue()


@lru_cache(maxsize=MAX_CACHED_BACKGROUNDS)
def _render_background(create: Callable[..., Figure], *arguments: Hashable) -> tuple[Figure, Any]:
    """Return the figure `create(*arguments)` and a copy of its pixels."""
    figure = create(*arguments)
    render_pixels(figure)
    canvas: Any = figure.canvas
    return figure, canvas.copy_from_bbox(figure.bbox)


def create_number_labels(
    axes: Axes, numbers: Iterable[int], positions: np.ndarray, font_size: float, colors: Any
) -> PathCollection:
    """Create outlines of `numbers` centered at `positions`, which draw much faster than `Text`."""
    return PathCollection(
        [get_number_path(int(number)) for number in numbers],
        offsets=positions,
        offset_transform=axes.transData,
        transform=Affine2D().scale(font_size * DPI / 72),
        facecolors=colors,
        linewidths=0,
        snap=False,
    )


@lru_cache(maxsize=2048)
def get_number_path(number: int) -> Path:
    digits = str(number)
    left = -len(digits) * DIGIT_WIDTH / 2
    paths = [
        _get_digit_path(digit).transformed(
            Affine2D().translate(left + index * DIGIT_WIDTH, -DIGIT_HEIGHT / 2)
        )
        for index, digit in enumerate(digits)
    ]
    return Path.make_compound_path(*paths)


@cache
def _get_digit_path(digit: str) -> Path:
    return TextPath((0, 0), digit, size=1, prop=FontProperties(family=["DejaVu Sans"]))
