"""The kernel machine, against scikit-learn's kernel ridge regression."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss

from harness.estimators import local_kernels
from harness.estimators.kernel_machine import KernelMachineClassifier, KernelMachineRegressor
from harness.estimators.local_kernels import Leaf, fit_tree, predict_tree

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 12))
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 0] + rng.normal(0, 0.1, 900)
CIRCLE_POINTS, CIRCLE_CLASSES = make_circles(600, noise=0.08, factor=0.4, random_state=0)


def fit_and_predict(X_train, X_test, weights=1.0):
    """Return the predictions for `X_test` of a tree fitted on `X_train`, and that tree."""
    tree = fit_tree(X_train, Y[: len(X_train), None], np.full(len(X_train), 0.1) / weights)
    outputs = np.empty((len(X_test), 1))
    predict_tree(tree, X_train, X_test, outputs)
    return outputs[:, 0], tree


def get_leaf_sizes(node):
    if isinstance(node, Leaf):
        return [len(node.indices)]
    return get_leaf_sizes(node.left) + get_leaf_sizes(node.right)


def test_single_leaf_equals_kernel_ridge():
    X_train, X_test = np.split(X / 4, [300])
    weights = np.linspace(0.5, 2, 300)
    reference = KernelRidge(0.1, kernel="precomputed")
    reference.fit(np.exp(-cdist(X_train, X_train)), Y[:300], weights)

    actual, _ = fit_and_predict(X_train, X_test, weights)

    expected = reference.predict(np.exp(-cdist(X_test, X_train)))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_tree_approximates_exact_solution(monkeypatch):
    X_train, X_test = np.split(X[:, :2], [700])
    expected, _ = fit_and_predict(X_train, X_test)
    monkeypatch.setattr(local_kernels, "MAX_LEAF_SIZE", 200)

    actual, tree = fit_and_predict(X_train, X_test)

    assert len(get_leaf_sizes(tree)) == 8
    assert max(get_leaf_sizes(tree)) <= 200
    assert np.abs(actual - expected).mean() < 0.03


def test_tree_of_identical_rows_has_linear_size(monkeypatch):
    monkeypatch.setattr(local_kernels, "MAX_LEAF_SIZE", 10)

    predictions, tree = fit_and_predict(np.zeros((900, 1)), X[:5, :1])

    assert np.isfinite(predictions).all()
    assert sum(get_leaf_sizes(tree)) < 3 * 900


def test_rounds_learn_relevant_features():
    baseline = KernelMachineRegressor(max_rounds=0, random_state=0).fit(X[:600], Y[:600])
    model = KernelMachineRegressor(max_rounds=3, random_state=0).fit(X[:600], Y[:600])

    assert baseline.score(X[600:], Y[600:]) < 0.75
    assert model.score(X[600:], Y[600:]) > 0.9
    assert set(np.linalg.norm(model.projection_, axis=1).argsort()[-2:]) == {0, 1}


@pytest.mark.parametrize(
    ("y", "min_loss", "max_loss"),
    [
        (np.array(["in", "out"])[CIRCLE_CLASSES], 0, 0.05),
        (np.random.default_rng(1).random(600) < 0.2, 0.42, 0.58),
    ],
    ids=["separable", "random"],
)
def test_classifier_probabilities_are_calibrated(y, min_loss, max_loss):
    model = KernelMachineClassifier(random_state=0).fit(CIRCLE_POINTS[:400], y[:400])

    assert min_loss < log_loss(y[400:], model.predict_proba(CIRCLE_POINTS[400:])) < max_loss


@pytest.mark.parametrize("row_count", [1, 2, 7])
@pytest.mark.parametrize("target", [Y, np.full(7, 5.0)], ids=["varying", "constant"])
def test_tiny_fit_predicts_bounded_values(row_count, target):
    y = target[:row_count]
    model = KernelMachineRegressor(random_state=0).fit(X[:row_count], y)

    predictions = model.predict(np.vstack([X[:3], np.full((1, 12), 1e300)]))

    assert predictions.min() > y.min() - 2
    assert predictions.max() < y.max() + 2


@pytest.mark.slow
def test_fit_accepts_near_duplicate_rows():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(2500, 3))
    points = bits + rng.normal(0, 1e-4, bits.shape)
    weights = rng.exponential(size=2500) ** 3

    model = KernelMachineRegressor(random_state=0).fit(points, bits[:, 0], weights)

    np.testing.assert_allclose(model.predict(points), bits[:, 0], atol=0.01)


def test_fit_applies_sample_weight():
    y = np.arange(200) % 2

    model = KernelMachineRegressor(random_state=0).fit(np.zeros((200, 1)), y, np.where(y, 9, 1))

    assert model.predict([[0]])[0] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("name", "value"), [("max_rounds", -1), ("max_rounds", 1.5), ("bandwidth", 0)]
)
def test_fit_rejects_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        KernelMachineRegressor(**{name: value}).fit(X, Y)
