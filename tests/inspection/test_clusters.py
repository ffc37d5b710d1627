import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from PIL import Image
from pytest import approx
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from harness.inspection.plots import build_plot, render_plots
from harness.inspection.plots.clusters import compute_convex_hulls, replay_kmeans
from harness.inspection.plots.layers import render_file
from tests.support.figures import build_figure, get_tick_labels
from tests.support.fits import fit_estimator

BLOBS = pd.DataFrame(100 + 10 * make_blobs(200, 2, centers=3, random_state=1)[0]).add_prefix("x")


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(1, 1)], {(1, 1)}),
        ([(1, 1), (2, 1)], {(1, 1), (2, 1)}),
        ([(1, 1), (3, 3), (0, 0), (2, 2)], {(0, 0), (3, 3)}),
        ([(0, 0), (1e9, 0), (0, 1e-9), (1, 1e-10)], {(0, 0), (1e9, 0), (0, 1e-9)}),
    ],
)
def test_convex_hull_degenerate_points(points, expected):
    (hull,) = compute_convex_hulls(np.array(points, float), (False, False))

    assert set(map(tuple, hull)) == expected


@given(st.floats(0, 360))
def test_convex_hull_wraps_angle_axis(bearing):
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.random(30), (bearing + rng.uniform(-20, 20, 30)) % 360])

    hulls = compute_convex_hulls(points, (False, True))

    assert all(np.ptp(hull[:, 1]) <= 40 for hull in hulls)
    is_inside = [Path([*hull, hull[0]]).contains_points(points, radius=1e-6) for hull in hulls]
    assert np.any(is_inside, axis=0).all()


def test_clusters_plot_uses_original_units():
    table = pd.DataFrame({"heat": [1, 2, 3, 21, 22, 23], "wind": [350, 5, 20, 170, 180, 190]})
    context = fit_estimator(KMeans(2, random_state=0), table, angles=["wind"])

    axes = build_figure(context, "clusters").axes[0]

    *clusters, centers = (line.get_xydata() for line in axes.lines)
    for label, points in enumerate(clusters):
        assert points == approx(table[context.predictions.values == label].to_numpy())
    assert np.array(sorted(centers.tolist())) == approx(np.array([(2, 5), (22, 180)]))
    assert get_tick_labels(axes.yaxis)[:3] == ["N 0°", "NE 45°", "E 90°"]
    hull_heights = [np.ptp(hull.vertices[:, 1]) for hull in axes.collections[0].get_paths()]
    assert sorted(hull_heights) == [20, 30, 30]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("seed", range(3))
def test_replay_kmeans_matches_best_initialization(init, seed):
    context = fit_estimator(KMeans(6, init=init, n_init=5, random_state=seed), BLOBS)
    rng = np.random.RandomState(seed)
    for _ in range(5):  # Successive fits with one `rng` repeat the five initializations.
        best_state = rng.get_state()
        model = KMeans(6, init=init, n_init=1, random_state=rng).fit(context.matrix)
        if np.allclose(model.cluster_centers_, context.estimator.cluster_centers_):
            break

    history = replay_kmeans(context)

    assert len(history) == context.estimator.n_iter_ + 1
    for step in range(1, len(history)):
        rng.set_state(best_state)
        model = KMeans(6, init=init, n_init=1, max_iter=step, random_state=rng)
        assert history[step] == approx(model.fit(context.matrix).cluster_centers_)


@pytest.mark.slow
def test_kmeans_animation_shows_every_iteration():
    context = fit_estimator(KMeans(4, random_state=0), BLOBS[:100])
    expected_centers = context.inverse_transform(context.estimator.cluster_centers_).to_numpy()

    frames = build_plot(context, "kmeans_animation")

    _, content = render_file(frames)
    assert Image.open(io.BytesIO(content)).n_frames == context.estimator.n_iter_ + 1
    assert frames[-1].build_figure().axes[0].lines[-1].get_xydata() == approx(expected_centers)


def test_kmeans_animation_without_seed_warns():
    files, (warning,) = render_plots(fit_estimator(KMeans(3), BLOBS), ["kmeans_animation"])

    assert files == {}
    assert "random_state" in warning
