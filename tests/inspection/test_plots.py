import io
import subprocess
import sys
import warnings
from dataclasses import replace
from importlib import import_module

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from harness.core.job import Metric
from harness.estimators.logistic_gd import LogisticGD
from harness.estimators.polynomial import PolynomialRegressor
from harness.inspection.plots import PLOTS, render_plots
from harness.inspection.plots.layers import get_number_path
from harness.inspection.subsets import sample_indices
from harness.utils.plot_style import get_color, lighten_color
from tests.support.figures import (
    build_figure,
    find_unreadable_text,
    get_figure_text,
    get_tick_labels,
)
from tests.support.fits import fit_estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IRIS_BUNCH = load_iris(as_frame=True)
IRIS = IRIS_BUNCH.data.assign(y=IRIS_BUNCH.target_names[IRIS_BUNCH.target])
X = np.linspace(0.5, 8, 50)
LINE = pd.DataFrame({"x": X, "y": 3 * X + np.random.default_rng(0).normal(size=50)})
CLASSIFIER_PLOTS = "confusion_matrix roc precision_recall permutation_importance data_overview"
REGRESSOR_PLOTS = "predicted_vs_actual residuals fitted_curve permutation_importance data_overview"
KMEANS_PLOTS = "clusters kmeans_animation data_overview"


def make_blob_table(row_count, feature_count, class_count, std=1.0):
    values, labels = make_blobs(
        row_count, feature_count, centers=class_count, cluster_std=std, random_state=1
    )
    return pd.DataFrame(100 + 10 * values).add_prefix("x").assign(y=labels)


def make_normal_table(feature_count):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(120, feature_count))).add_prefix("x")


def make_mixed_table(row_count=200):
    """Make a table with NaN, a date and special characters. Its category determines the class."""
    rng = np.random.default_rng(0)
    kind = rng.choice(["$a^$", "_b", "日本"], row_count)
    return pd.DataFrame(
        {
            "$x^$": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "_kind": kind,
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 99, row_count), "D"),
            "y": np.where(kind == "_b", "$yes^$", "_no"),
        }
    )


def get_bar_widths(figure):
    axes = figure.axes[0]
    widths = [bar.get_width() for bar in axes.patches]
    return dict(zip(get_tick_labels(axes.yaxis), widths, strict=True))


@pytest.fixture(scope="module")
def iris_context():
    return fit_estimator(LogisticRegression(C=0.02), IRIS, split="holdout")


@pytest.fixture(scope="module")
def binary_context():
    """A classifier of two overlapping classes, of which the first is positive."""
    table = make_blob_table(600, 2, 2, std=8)
    return fit_estimator(LogisticRegression(), table, split="holdout", positive=0)


@pytest.mark.slow
def test_plot_modules_defer_heavy_imports():
    code = (
        "import sys, harness.inspection.plots; assert 'numpy' not in sys.modules;"
        "import harness.inspection.fitted_values; assert 'matplotlib' not in sys.modules;"
        "import harness.inspection.plots.confusion; assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_plot_table_matches_plot_functions():
    functions = {
        (name.removeprefix("plot_"), module_name)
        for module_name, _ in PLOTS.values()
        for name in vars(import_module(f"harness.inspection.plots.{module_name}"))
        if name.startswith("plot_")
    }

    assert functions == {(name, module_name) for name, (module_name, _) in PLOTS.items()}


def test_render_plots_inapplicable_name_warns(iris_context):
    files, messages = render_plots(iris_context, ["auto", "confusion_matrix", "tree"])

    assert list(files) == ["confusion_matrix.png"]
    assert messages == ["PlotWarning: tree was skipped: it needs a single decision tree."]


def test_render_plots_continues_after_error(iris_context):
    context = replace(iris_context, predict=lambda matrix: 1 / 0)

    files, (message,) = render_plots(context, ["decision_regions", "auto"])

    assert list(files) == ["confusion_matrix.png"]
    assert "decision_regions could not be drawn: ZeroDivisionError" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "table", "options", "expected"),
    [
        (SVC(), make_mixed_table(), {}, f"{CLASSIFIER_PLOTS} decision_regions svm_margins"),
        (
            DecisionTreeRegressor(max_depth=3),
            make_mixed_table().assign(y=np.arange(200) % 7.5),
            {},
            f"{REGRESSOR_PLOTS} tree impurity_importance",
        ),
        (KMeans(1, random_state=0), LINE[["x"]], {}, KMEANS_PLOTS),
        (KMeans(3, random_state=0), make_mixed_table(), {}, KMEANS_PLOTS),
        (KMeans(2, random_state=0), IRIS, {"encode": False}, KMEANS_PLOTS),
        (KMeans(2, random_state=0), IRIS, {"steps": (("pca", PCA(2)),)}, KMEANS_PLOTS),
        (DBSCAN(eps=1e-9), LINE[["x"]], {}, "clusters data_overview"),
        (PCA(1), make_mixed_table(), {}, "explained_variance components data_overview"),
    ],
)
def test_render_all_plots_without_warnings(estimator, table, options, expected):
    context = fit_estimator(estimator, table, **options)
    rc_params = dict(dict.items(matplotlib.rcParams))

    with warnings.catch_warnings(action="error"):
        files, messages = render_plots(context, ["all"])

    assert messages == []
    assert {name.partition(".")[0] for name in files} == set(expected.split())
    for name, content in files.items():
        assert name.endswith(Image.open(io.BytesIO(content)).format.lower())
    assert dict(dict.items(matplotlib.rcParams)) == rc_params


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_count", "name"),
    [
        (3, "confusion_matrix"),
        (100, "confusion_matrix"),
        (100, "class_probabilities"),
        (100, "coefficients"),
        (100, "decision_regions"),
        (10, "roc"),
        (10, "data_overview"),
        (10, "tree"),
    ],
)
def test_long_labels_remain_readable(class_count, name, monkeypatch):
    table = make_blob_table(600, 3, class_count).add_prefix(
        "A Column With A Very Long Name, Called "
    )
    table["y"] = "A Class With A Very Long Name, Number " + table.pop(table.columns[-1]).astype(str)
    estimator = DecisionTreeClassifier() if name == "tree" else LogisticRegression(max_iter=10)

    figure = build_figure(fit_estimator(estimator, table), name)

    assert find_unreadable_text(figure, monkeypatch) == []


@given(st.integers(1, 3000), st.integers(1, 500))
def test_sample_indices_includes_rare_label(count, limit):
    indices = sample_indices(count, limit, labels=np.arange(count) == count - 1)

    assert count - 1 in indices
    assert len(set(indices)) == len(indices)
    assert min(count, limit) <= len(indices) <= limit + 6


def test_confusion_matrix_matches_sklearn(iris_context):
    predictions = iris_context.predictions
    counts = metrics.confusion_matrix(iris_context.dataset.y[predictions.rows], predictions.values)
    assert not np.array_equal(counts, counts.T)

    axes = build_figure(iris_context, "confusion_matrix").axes[0]

    labels = axes.collections[-1]
    assert len(labels.get_paths()) == 9
    for (column, row), path in zip(labels.get_offsets(), labels.get_paths(), strict=True):
        assert np.array_equal(
            path.vertices, get_number_path(counts[int(row), int(column)]).vertices
        )
    assert get_tick_labels(axes.xaxis) == list(IRIS_BUNCH.target_names)
    assert get_tick_labels(axes.yaxis) == list(IRIS_BUNCH.target_names)
    assert axes.get_xlabel() == "Predicted"
    assert axes.get_ylabel() == "Actual"


@pytest.mark.parametrize(
    ("name", "compute_curve", "compute_score"),
    [
        ("roc", lambda y, p: metrics.roc_curve(y, p)[:2], metrics.roc_auc_score),
        (
            "precision_recall",
            lambda y, p: metrics.precision_recall_curve(y, p)[1::-1],
            metrics.average_precision_score,
        ),
        (
            "calibration",
            lambda y, p: calibration_curve(y, p, n_bins=10, strategy="uniform")[::-1],
            metrics.brier_score_loss,
        ),
    ],
)
def test_binary_curve_matches_sklearn(binary_context, name, compute_curve, compute_score):
    y_true = binary_context.dataset.y[binary_context.predictions.rows] == 0
    probabilities = binary_context.predictions.probabilities[:, 0]

    figure = build_figure(binary_context, name)

    expected = np.column_stack(compute_curve(y_true, probabilities))
    assert figure.axes[0].lines[0].get_xydata() == approx(expected)
    assert f"{compute_score(y_true, probabilities):.3f}" in get_figure_text(figure)


def test_class_probabilities_grouped_by_class(iris_context):
    predictions = iris_context.predictions
    virginica = predictions.probabilities[iris_context.dataset.y[predictions.rows] == 2, 2]

    image = build_figure(iris_context, "class_probabilities").axes[0].images[0]

    assert image.get_array()[2, -10:].tolist() == sorted(virginica, reverse=True)


@pytest.fixture(scope="module")
def gradient_descent_context():
    table = IRIS.iloc[:, 3:].assign(y=IRIS.y == "setosa")
    return fit_estimator(LogisticGD(0.1, 5000, 10), table, scale=None)


def test_sigmoid_single_feature_adds_panel(gradient_descent_context):
    feature_axes, decision_axes = build_figure(gradient_descent_context, "sigmoid").axes

    x, y = feature_axes.lines[2].get_data()
    assert y == approx(expit(5.737898 - 7.938877 * x), abs=1e-5)
    assert feature_axes.get_xlabel() == "petal width (cm)"
    assert decision_axes.lines[0].get_xdata().max() < 0 < decision_axes.lines[1].get_xdata().min()


def test_sigmoid_increases_towards_positive_class(binary_context):
    axes = build_figure(binary_context, "sigmoid").axes[0]

    assert axes.get_ylabel() == "Probability of 0"
    assert axes.lines[0].get_xdata().mean() < 0 < axes.lines[1].get_xdata().mean()


def test_loss_curve_includes_initial_loss(gradient_descent_context):
    points = build_figure(gradient_descent_context, "loss_curve").axes[0].lines[0].get_xydata()

    expected = np.array([(0, 0.909705), (100, 0.262854), (5000, 0.01948)])
    assert points[[0, 100, -1]] == approx(expected, abs=1e-6)


def test_loss_curve_panel_per_metric():
    context = fit_estimator(LogisticRegression(), IRIS)
    context.estimator.history_ = {"val_loss": [4, 3], "accuracy": [0.5, 0.9], "loss": [2, 1]}

    loss_axes, accuracy_axes = build_figure(context, "loss_curve").axes

    assert [line.get_ydata().tolist() for line in loss_axes.lines] == [[2, 1], [4, 3]]
    assert accuracy_axes.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.9]]


def test_loss_curve_matches_mlp():
    context = fit_estimator(MLPClassifier((5,), max_iter=9), IRIS)

    line = build_figure(context, "loss_curve").axes[0].lines[0]

    assert line.get_ydata().tolist() == context.estimator.loss_curve_


def test_network_weights_match_mlp():
    context = fit_estimator(MLPClassifier((5,), max_iter=9), IRIS)

    panels = build_figure(context, "network_weights").axes[:2]

    for axes, layer in zip(panels, context.estimator.coefs_, strict=True):
        assert np.array_equal(axes.images[0].get_array(), layer)
    assert get_tick_labels(panels[0].yaxis) == IRIS_BUNCH.feature_names


def test_predicted_vs_actual_shows_outliers():
    context = fit_estimator(PolynomialRegressor(9), LINE, split="ordered")
    predicted = context.predictions.values

    axes = build_figure(context, "predicted_vs_actual").axes[0]

    assert axes.lines[-1].get_xydata() == approx(np.column_stack([LINE.y[40:], predicted]))
    assert axes.get_ylim()[0] < predicted.min() < predicted.max() < axes.get_ylim()[1]


def test_residuals_equal_actual_minus_predicted():
    context = fit_estimator(PolynomialRegressor(9), LINE, split="ordered")
    predicted = context.predictions.values

    points = build_figure(context, "residuals").axes[0].lines[0].get_xydata()

    assert points == approx(np.column_stack([predicted, LINE.y[40:] - predicted]))


def test_fitted_curve_uses_original_units():
    context = fit_estimator(PolynomialRegressor(3), LINE, split="ordered")

    train, test, curve = (
        line.get_xydata() for line in build_figure(context, "fitted_curve").axes[0].lines
    )

    assert train == approx(LINE[:40].to_numpy())
    assert test == approx(LINE[40:].to_numpy())
    assert curve[:, 1] == approx(np.polyval(np.polyfit(*train.T, 3), curve[:, 0]))


def test_fitted_curve_selects_strongest_feature():
    table = LINE.assign(y=3 * X + np.cos(X), other=np.cos(X))[["other", "x", "y"]]

    figure = build_figure(fit_estimator(LinearRegression(), table), "fitted_curve")

    x, y = figure.axes[0].lines[-1].get_data()
    assert y == approx(3 * x + np.cos(X).mean())
    assert "Partial dependence" in get_figure_text(figure)


@pytest.mark.parametrize("feature_count", [1, 2])
def test_decision_regions_contain_class_points(feature_count):
    table = make_blob_table(60, feature_count, 3, std=0.2)

    axes = build_figure(fit_estimator(KNeighborsClassifier(), table), "decision_regions").axes[0]

    pixels = axes.images[0].get_array()
    left, right, bottom, top = axes.images[0].get_extent()
    assert len(axes.lines) == 3
    for label, line in enumerate(axes.lines):
        x, y = line.get_data()
        assert x == approx(table.x0[table.y == label])
        rows = ((y - bottom) / (top - bottom) * pixels.shape[0]).astype(int)
        columns = ((x - left) / (right - left) * pixels.shape[1]).astype(int)
        assert np.allclose(pixels[rows, columns], lighten_color(get_color(label), 0.25))


def test_decision_regions_report_projection_and_sample():
    context = fit_estimator(LogisticRegression(), make_blob_table(2500, 5, 2))

    figure = build_figure(context, "decision_regions")

    assert sum(len(line.get_xdata()) for line in figure.axes[0].lines) == 2000
    assert "Projected from 5 dimensions" in get_figure_text(figure)
    assert "A sample of 2,000 of the 2,500 rows" in get_figure_text(figure)


@pytest.mark.parametrize("feature_count", [2, 6])
@pytest.mark.parametrize("svm", [SVC(kernel="linear", C=100), LinearSVC(C=100, tol=1e-8)])
def test_svm_margins_touch_support_vectors(svm, feature_count):
    context = fit_estimator(svm, make_blob_table(40, feature_count, 2))

    axes = build_figure(context, "svm_margins").axes[0]

    negatives, positives, support = (line.get_xydata() for line in axes.lines)
    lower, boundary, upper = (path.vertices for path in axes.collections[0].get_paths())
    dx, dy = boundary[-1] - boundary[0]
    normal = np.array([-dy, dx]) / ((upper - boundary[0]) @ [-dy, dx]).mean()

    def compute_decisions(points):
        return (points - boundary[0]) @ normal

    assert compute_decisions(lower) == approx(-1)
    assert compute_decisions(negatives).max() == approx(-1, abs=0.05)
    assert compute_decisions(positives).min() == approx(1, abs=0.05)
    assert len(support) >= 2
    assert np.abs(compute_decisions(support)) == approx(1, abs=0.05)


def test_coefficients_binary_draws_bars(binary_context):
    expected = dict(zip(["x0", "x1"], binary_context.estimator.coef_[0], strict=True))

    assert get_bar_widths(build_figure(binary_context, "coefficients")) == expected


def test_coefficients_multiclass_draws_heat_map(iris_context):
    axes = build_figure(iris_context, "coefficients").axes[0]

    weights = pd.DataFrame(axes.images[0].get_array().data, get_tick_labels(axes.yaxis))
    assert np.array_equal(weights.loc[IRIS_BUNCH.feature_names].T, iris_context.estimator.coef_)


def test_impurity_importance_uses_original_columns():
    context = fit_estimator(DecisionTreeClassifier(), make_mixed_table(), split="holdout")

    importances = get_bar_widths(build_figure(context, "impurity_importance"))

    assert importances == {"_kind": 1, "$x^$": 0, "day": 0}


@pytest.mark.parametrize("metric", [Metric("accuracy"), Metric("log_loss", False)])
def test_permutation_importance_uses_original_columns(metric):
    table = make_mixed_table()
    context = fit_estimator(DecisionTreeClassifier(), table, split="holdout", metric=metric)

    importances = get_bar_widths(build_figure(context, "permutation_importance"))

    assert importances.pop("_kind") > 0.3
    assert importances == {"$x^$": 0, "day": 0}


@pytest.mark.slow
def test_permutation_importance_screens_wide_table():
    context = fit_estimator(LinearRegression(), make_normal_table(80).eval("y = x79"))

    figure = build_figure(context, "permutation_importance")

    assert next(iter(get_bar_widths(figure).items())) == ("x79", approx(2, abs=0.3))
    assert "Of 80 columns, the 64" in get_figure_text(figure)


def test_permutation_importance_limits_slow_model(monkeypatch):
    monkeypatch.setattr("harness.inspection.plots.weights.MAX_WORK", 1e5)
    context = fit_estimator(SVC(), make_normal_table(30).eval("y = x29 > 0"))

    figure = build_figure(context, "permutation_importance")

    assert next(iter(get_bar_widths(figure))) == "x29"
    assert "2 permutations" in get_figure_text(figure)
    assert "Of 30 columns, the 8" in get_figure_text(figure)


def test_tree_thresholds_use_original_units():
    context = fit_estimator(DecisionTreeClassifier(), IRIS.iloc[:, [2, 4]])

    texts = [text.get_text() for text in build_figure(context, "tree").axes[0].texts]

    assert texts[:3] == [
        "petal length (cm)\n≤ 2.45\nsetosa (33%)\n150 rows",
        "yes",
        "setosa (100%)\n50 rows",
    ]
    assert sum("row" in text for text in texts) == context.estimator.tree_.node_count


def test_tree_names_one_hot_category():
    figure = build_figure(fit_estimator(DecisionTreeClassifier(), make_mixed_table()), "tree")

    assert "_kind is not _b" in get_figure_text(figure)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("forest_class", "table"), [(RandomForestClassifier, IRIS), (RandomForestRegressor, LINE)]
)
def test_oob_curve_matches_smaller_forests(forest_class, table):
    context = fit_estimator(forest_class(30, random_state=8, min_samples_leaf=3), table)
    y = context.dataset.y

    curve = build_figure(context, "oob_curve").axes[0].lines[0].get_ydata()

    for tree_count in (1, 3, 30):
        forest = clone(context.estimator).set_params(n_estimators=tree_count, oob_score=True)
        forest.fit(context.matrix, y)
        is_oob = ~np.all(
            [np.isin(range(len(y)), bag) for bag in forest.estimators_samples_], axis=0
        )
        if forest_class is RandomForestClassifier:
            expected = np.mean(forest.oob_decision_function_.argmax(axis=1)[is_oob] != y[is_oob])
        else:
            expected = metrics.root_mean_squared_error(y[is_oob], forest.oob_prediction_[is_oob])
        assert curve[tree_count - 1] == approx(expected)


def test_explained_variance_matches_pca():
    context = fit_estimator(PCA(), IRIS)
    expected = 100 * context.estimator.explained_variance_ratio_

    axes = build_figure(context, "explained_variance").axes[0]

    assert [bar.vertices[:, 1].max() for bar in axes.collections[0].get_paths()] == approx(expected)
    assert axes.lines[0].get_ydata() == approx(expected.cumsum())


def test_components_match_pca_transform():
    context = fit_estimator(PCA(), IRIS)

    setosa_points = build_figure(context, "components").axes[0].lines[0].get_xydata()

    assert setosa_points == approx(context.estimator.transform(context.matrix)[:50, :2])


def test_data_overview_shows_balance_and_features(iris_context):
    figure = build_figure(iris_context, "data_overview")

    balance_axes, feature_axes, *_ = figure.axes
    assert "entropy 1.099 nats" in get_figure_text(figure)
    assert [bar.get_width() for bar in balance_axes.patches if bar.get_width()] == [50, 50, 50]
    assert feature_axes.get_title(loc="left") == "petal length (cm)"
    histograms = [patch.get_data() for patch in feature_axes.patches]
    assert [(stairs.values - stairs.baseline).sum() for stairs in histograms] == [50, 50, 50]
