import io
import math

import numpy as np
import pytest

from harness.api.results.comparison import Comparison
from harness.reporting import figures
from tests.support.runs import HOLDOUT, make_axis_runs, make_run, make_runs_for_all_figures

TEST_SCORES = [0.0, -9.0, -2919.0, -200540.0]
TRAIN_SCORES = [0.73, 0.74, 0.75, 0.76]


def draw_curve_axes(runs):
    return Comparison("x", runs).figures()["curves-wine-a"].axes[0]


@pytest.fixture(scope="module")
def all_figures():
    """Figures whose labels hold a path separator and invalid mathtext."""
    return Comparison("x", make_runs_for_all_figures("../$x^$", "$y_$")).figures()


@pytest.fixture(scope="module")
def figures_by_kind(all_figures):
    return {name.partition("-")[0]: figure for name, figure in reversed(all_figures.items())}


@pytest.fixture(scope="module")
def overfit_axes():
    degrees = [1, 4, 7, 10]
    runs = make_axis_runs("a", "degree", degrees, TEST_SCORES, TRAIN_SCORES, 1, split_info=HOLDOUT)
    return draw_curve_axes(runs)


@pytest.mark.slow
def test_all_figure_kinds_are_drawn(figures_by_kind):
    expected = "trend critical error elbow learning curves heat coefficients costs"

    assert set(figures_by_kind) == set(expected.split())


@pytest.mark.slow
def test_figure_names_have_no_separator(all_figures):
    assert not any("/" in name for name in all_figures)


@pytest.mark.slow
def test_labels_are_not_parsed_as_mathtext(figures_by_kind):
    for figure in figures_by_kind.values():
        figure.savefig(io.BytesIO(), format="raw", dpi=30)  # raises on invalid mathtext

    legend = figures_by_kind["coefficients"].axes[0].get_legend()
    assert {text.get_text() for text in legend.texts} == {"$y_$", "_hue"}


@pytest.mark.slow
def test_heat_map_maximum_is_best_score(figures_by_kind):
    (image,) = figures_by_kind["heat"].axes[0].images

    assert image.get_array().max() == pytest.approx(0.93)


def test_curve_plots_train_and_test_scores(overfit_axes):
    lines = {line.get_label(): list(line.get_ydata()) for line in overfit_axes.lines}

    assert lines["train"] == TRAIN_SCORES
    assert lines["test"] == TEST_SCORES


def test_outlier_scores_do_not_flatten_curve(overfit_axes):
    data_to_axes = overfit_axes.transData + overfit_axes.transAxes.inverted()

    worst_y, zero_y, train_y = data_to_axes.transform([(1, -200540), (1, 0), (1, 0.73)])[:, 1]

    assert 0 < worst_y < zero_y < train_y - 0.1 < 0.9


def test_curve_shades_overfit_region(overfit_axes):
    (region,) = overfit_axes.patches

    assert 1 < region.get_x() < 4


@pytest.mark.parametrize(
    ("values", "expected_scale"),
    [
        ([0.01, 1, 100], "log"),
        ([1, 50, 100], "linear"),
        ([0, 0.001, 1], "symlog"),
        ([2, 8, None], "linear"),
        ([[5], [5, 5], "auto"], "linear"),
        ([1, 1.0, math.inf], "linear"),
    ],
)
def test_axis_scale_suits_values(values, expected_scale):
    axes = draw_curve_axes(make_axis_runs("a", "x", values, [0.7, 0.9, 0.8]))

    low, high = axes.get_xlim()
    assert axes.get_xscale() == expected_scale
    assert sum(low <= x <= high for x in axes.lines[0].get_xdata()) == 3


def test_sparse_heat_map_is_scatter_plot():
    trials = np.random.default_rng(0).random((20, 3)).tolist()
    runs = [make_run("a", score, {"x": x, "y": y}) for score, x, y in trials]

    (points,) = Comparison("x", runs).figures()["heat-map-wine-a"].axes[0].collections

    assert sorted(points.get_offsets().tolist()) == sorted(trial[1:] for trial in trials)


@pytest.mark.slow
def test_figures_are_limited_and_cached(monkeypatch):
    rendered_figures = []

    def record_figure(figure):
        rendered_figures.append(figure)
        return b""

    monkeypatch.setattr(figures, "render_png", record_figure)
    datasets = ["é" * length for length in range(30)]
    runs = [
        run
        for name in datasets
        for run in make_axis_runs("a", "x", [1, 2], [0.8, 0.9], dataset=name)
    ]
    comparison = Comparison("x", runs)

    files = comparison.render_files()

    assert len(files.keys() - {"report.html"}) == len(set(rendered_figures)) == 13
    assert "49 more figures not drawn" in comparison.html()
    assert len(rendered_figures) == 2 * 13  # once for a desktop, and once for a phone
