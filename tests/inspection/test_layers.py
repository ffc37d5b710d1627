from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression

from harness.inspection.plots import build_plot, layers
from harness.utils.plot_style import render_pixels
from tests.support.fits import fit_estimator

pytestmark = pytest.mark.slow

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(0, 360, (50, 11))).add_prefix("x")


def replace_predictions(context, values):
    return replace(context, predictions=replace(context.predictions, values=values))


def build_confusion_plot(rng):
    table = TABLE.assign(y=np.resize(["$a$", "_b", "c"], 50))
    context = fit_estimator(LogisticRegression(), table)
    return build_plot(replace_predictions(context, rng.integers(0, 3, 50)), "confusion_matrix")


def build_regression_plot(rng):
    context = fit_estimator(LinearRegression(), TABLE.assign(y=TABLE.x0))
    values = TABLE.x0.to_numpy() + rng.uniform(-5, 5, 50)
    return build_plot(replace_predictions(context, values), "predicted_vs_actual")


def build_cluster_plot(rng):
    context = fit_estimator(KMeans(3, random_state=0), TABLE[["x0", "x1"]], angles=["x1"])
    return build_plot(replace_predictions(context, rng.integers(0, 3, 50)), "clusters")


def build_variance_plot(rng):
    context = fit_estimator(PCA(3), TABLE + rng.normal(0, 99, TABLE.shape))
    return build_plot(context, "explained_variance")


@pytest.mark.parametrize(
    "build", [build_confusion_plot, build_regression_plot, build_cluster_plot, build_variance_plot]
)
def test_cached_background_matches_full_render(build):
    rng = np.random.default_rng(0)
    first_plot, *later_plots = (build(rng) for _ in range(3))
    first_image = first_plot.render_image()
    miss_count = layers._render_background.cache_info().misses

    for plot in later_plots:
        image = plot.render_image()
        assert image == render_pixels(plot.build_figure())
        assert image != first_image
    assert layers._render_background.cache_info().misses == miss_count


def test_background_cache_has_size_limit():
    assert layers._render_background.cache_info().maxsize == layers.MAX_CACHED_BACKGROUNDS


def test_render_image_thread_safety():
    plots = [build_confusion_plot(np.random.default_rng(seed)) for seed in range(24)]

    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda plot: plot.render_image(), plots))

    assert images == [plot.render_image() for plot in plots]
