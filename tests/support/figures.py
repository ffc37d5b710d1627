"""Helpers that read the content of matplotlib figures."""

from itertools import combinations

from matplotlib.text import Text

from harness.inspection.plots import build_plot
from harness.inspection.plots.layers import LayeredPlot
from harness.utils.plot_style import render_pixels


def build_figure(context, name):
    plot = build_plot(context, name)
    return plot.build_figure() if isinstance(plot, LayeredPlot) else plot


def get_figure_text(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def find_unreadable_text(figure, monkeypatch):
    """Draw `figure`, and return the texts that are clipped and the pairs that overlap."""
    boxes = []
    original_draw = Text.draw

    def draw_and_record(text, renderer):
        original_draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes.append((text.get_text(), text.get_window_extent(renderer).padded(-1)))

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", draw_and_record)
        render_pixels(figure)
    assert boxes
    clipped = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    overlapping = [
        (text, other_text)
        for (text, box), (other_text, other_box) in combinations(boxes, 2)
        if box.overlaps(other_box)
    ]
    return clipped + overlapping
