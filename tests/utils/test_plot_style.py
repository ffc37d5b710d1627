import io
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import fontManager
from PIL import Image

from harness.utils.plot_style import (
    EAST_ASIAN_FONTS,
    add_legend,
    create_figure,
    get_color,
    get_marker,
    render_png,
    truncate_label,
    truncate_labels,
)


@given(st.text(), st.integers(3, 40))
def test_truncate_label_returns_bounded_line(text, max_length):
    label = truncate_label(text, max_length)

    assert len(label) <= max_length
    assert "\n" not in label


def test_truncate_labels_avoids_duplicates():
    names = [f"a long start {middle} and a long end" for middle in "xy"]

    assert truncate_labels(names, 20) == names


def test_series_have_distinct_styles():
    assert len({(get_color(index), get_marker(index)) for index in range(100)}) == 100


def test_render_png_matches_canvas():
    figure, (axes,) = create_figure(size=(2, 2))
    axes.plot([0, 1], [0, 1])

    pixels = np.asarray(Image.open(io.BytesIO(render_png(figure))))

    assert np.array_equal(pixels, np.asarray(figure.canvas.buffer_rgba())[..., :3])


@pytest.mark.slow
def test_render_png_treats_labels_literally():
    figure, (axes,) = create_figure()
    names = ["$x^$", "_x", "日本語", "हिन्दी"]  # "$x^$" is invalid mathtext.
    axes.set_xticks(range(4), names)
    add_legend(axes, [axes.plot([0, 3], [index, 1])[0] for index in range(4)], names)

    with warnings.catch_warnings(action="error"):
        render_png(figure)

    assert [text.get_text() for text in axes.get_legend().get_texts()] == names


def test_add_legend_counts_omitted_entries():
    _, (axes,) = create_figure()

    add_legend(axes, axes.plot(np.eye(30)), range(30))

    assert axes.get_legend().get_texts()[-1].get_text() == "and 11 more"


def test_render_png_selects_east_asian_font():
    if not {font.name for font in fontManager.ttflist} & set(EAST_ASIAN_FONTS):
        pytest.skip("install fonts-wqy-microhei")

    def render_label(label):
        figure, (axes,) = create_figure(size=(2, 2))
        axes.set_xticks([0.5], [label])
        return render_png(figure)

    assert render_label("日本") != render_label("中国")  # Missing glyphs would be identical boxes.
