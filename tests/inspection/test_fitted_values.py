import json
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from harness.estimators.polynomial import PolynomialRegressor
from harness.inspection.fitted_values import get_fitted_values
from tests.support.fits import fit_estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BUNCH = load_iris(as_frame=True)
IRIS = BUNCH.data.assign(y=BUNCH.target_names[BUNCH.target])
THREE_ROWS = pd.DataFrame({"a": [1, 2, 3], "b": [1, 1, 3.5]})


def fit_and_get_values(*arguments, **options):
    context = fit_estimator(*arguments, **options)
    values = get_fitted_values(context)
    assert json.loads(json.dumps(values, allow_nan=False)) == values
    return values, context.estimator


def test_centres_use_original_units():
    values, _ = fit_and_get_values(KMeans(2, random_state=0), THREE_ROWS)
    by_size = dict(zip(values["cluster_sizes"], values["centres"], strict=True))
    assert by_size == {2: approx({"a": 1.5, "b": 1}), 1: approx({"a": 3, "b": 3.5})}


def test_centres_decode_categories_dates_and_angles():
    table = pd.DataFrame(
        {
            "wind": [350, 10] * 5 + [170, 190] * 5,
            "kind": ["p"] * 10 + ["q"] * 10,
            "day": pd.to_datetime(["2020-01-01"] * 10 + ["2020-06-01"] * 10),
        }
    )
    values, _ = fit_and_get_values(KMeans(2, random_state=0), table, angles=["wind"])
    north, south = sorted(values["centres"], key=lambda centre: centre["kind"])
    assert (math.cos(math.radians(north["wind"])), south["wind"]) == approx((1, 180))
    assert north["kind"] == "p"
    assert north["day"][:10] == "2020-01-01"


def test_cluster_sizes_exclude_noise():
    values, _ = fit_and_get_values(DBSCAN(eps=1.1, min_samples=2), THREE_ROWS, scale=None)
    assert values == {"cluster_sizes": [2], "unclustered_rows": 1}


def test_linear_svm_reports_hyperplane():
    values, _ = fit_and_get_values(
        SVC(kernel="linear", C=10), THREE_ROWS.assign(y=[1, 1, -1]), scale=None
    )
    assert values["w"] == approx({"a": -0.275862, "b": -0.689655}, abs=1e-6)
    assert (values["b"], values["margin"]) == approx((2.241379, 2.692582), abs=1e-6)
    assert values["towards"] == "1"
    assert values["scale"] == "features in their original units"
    assert values["support_vectors"] == [{"a": 3, "b": 3.5}, {"a": 2, "b": 1}]


def test_ovo_hyperplane_favours_first_class():
    values, _ = fit_and_get_values(SVC(kernel="linear"), IRIS, scale=None)
    plane = values["outputs"]["setosa against virginica"]
    sides = BUNCH.data @ pd.Series(plane["w"]) + plane["b"]
    assert sides[IRIS.y == "setosa"].min() > 0 > sides[IRIS.y == "virginica"].max()


def test_coefficients_keyed_by_class_and_column():
    values, model = fit_and_get_values(LogisticRegression(), IRIS)
    assert values["scale"] == "standardised features"
    assert values["outputs"]["virginica"] == {
        "coefficients": dict(zip(BUNCH.feature_names, model.coef_[2], strict=True)),
        "intercept": model.intercept_[2],
    }
    assert values["class_entropy"] == approx({"nats": math.log(3), "bits": math.log2(3)})


def test_polynomial_coefficients_keyed_by_term():
    x = np.linspace(0.5, 5, 20)
    table = pd.DataFrame({"x": x, "y": 1 + 2 * x - 3 * x**2})
    values, _ = fit_and_get_values(PolynomialRegressor(2), table, scale=None)
    assert values["coefficients"] == approx({"x": 2, "x^2": -3})
    assert values["intercept"] == approx(1)


@pytest.mark.parametrize(
    "ensemble", [RandomForestRegressor, ExtraTreesRegressor, GradientBoostingRegressor]
)
def test_importances_summed_by_source_column(ensemble):
    table = IRIS.iloc[:, [0, 1, 4, 3]].set_axis(["k", "wind", "k=ind", "y"], axis=1)
    values, model = fit_and_get_values(
        ensemble(n_estimators=8, random_state=0), table, angles=["wind"]
    )
    importances = model.feature_importances_
    expected = {"k": importances[0], "wind": importances[1:3].sum(), "k=ind": importances[3:].sum()}
    assert values["importances"] == approx(expected, rel=1e-12)


def test_tree_reports_size():
    values, tree = fit_and_get_values(DecisionTreeClassifier(random_state=0), IRIS)
    assert (values["depth"], values["leaves"]) == (tree.get_depth(), tree.get_n_leaves())


def test_forest_reports_mean_leaves():
    values, forest = fit_and_get_values(RandomForestRegressor(5), IRIS, target="petal width (cm)")
    assert values["mean_leaves"] == approx(np.mean([tree.get_n_leaves() for tree in forest]))


def test_small_network_reports_weights():
    values, network = fit_and_get_values(MLPClassifier((5,), max_iter=5), IRIS)
    assert values["weights"] == [layer.tolist() for layer in network.coefs_]
    assert values["final_loss"] == network.loss_


def test_large_network_omits_weights():
    values, _ = fit_and_get_values(MLPClassifier((300,), max_iter=1), IRIS)
    assert values["layer_sizes"] == [4, 300, 3]
    assert "weights" in values["left_out"]


def test_pca_reports_components():
    values, pca = fit_and_get_values(PCA(2), IRIS)
    assert values["explained_variance_ratio"] == pca.explained_variance_ratio_.tolist()
    assert values["components"][1] == dict(zip(BUNCH.data, pca.components_[1], strict=True))


def test_wide_model_truncates_coefficients():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 300))).add_prefix("x")
    values, _ = fit_and_get_values(LinearRegression(), table.assign(y=-5 * table.x299), scale=None)
    assert next(iter(values["coefficients"].items())) == ("x299", approx(-5))
    assert len(values["coefficients"]) == 50
    assert values["left_out"] == {"coefficients": "all but the largest 50 of 300"}


def test_unreadable_attribute_is_skipped():
    context = fit_estimator(DecisionTreeClassifier(max_depth=1), IRIS)
    context.estimator.coef_ = {"not": "numbers"}
    values = get_fitted_values(context)
    assert values["depth"] == 1
    assert values["left_out"]["linear"].startswith("unreadable")
