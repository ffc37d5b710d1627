import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles

from harness.estimators.mlp_ensemble import MLPEnsembleClassifier, MLPEnsembleRegressor

X, Y = make_circles(400, noise=0.08, factor=0.4, random_state=0)
LABELS = np.array(["in", "out"])[Y]


@pytest.fixture(scope="module")
def classifier():
    return MLPEnsembleClassifier(max_epochs=20, random_state=0).fit(X[:300], LABELS[:300])


def test_classifier_learns_nonlinear_boundary(classifier):
    assert classifier.score(X[300:], LABELS[300:]) > 0.95


def test_sparse_fit_matches_dense_fit(classifier):
    model = MLPEnsembleClassifier(max_epochs=20, random_state=0)

    model.fit(sparse.csr_matrix(X[:300]), LABELS[:300])

    np.testing.assert_allclose(model.predict_proba(X), classifier.predict_proba(X), atol=0.02)


def test_regressor_handles_extreme_scales():
    y = 1e6 + 1e5 * X[:, 0] * X[:, 1]

    model = MLPEnsembleRegressor(max_epochs=30, random_state=0).fit(X, y)

    assert model.score(X, y) > 0.9
    assert abs(model.predict([[1e300, -1e300]])[0] - 1e6) < 1e6


def test_fit_applies_sample_weight():
    y = np.arange(200) % 2

    model = MLPEnsembleRegressor(random_state=0).fit(np.zeros((200, 1)), y, np.where(y, 9, 1))

    assert model.predict([[0]])[0] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("name", "value"), [("width", 0), ("dropout", 1), ("n_networks", 1.5)])
def test_fit_rejects_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        MLPEnsembleRegressor(**{name: value}).fit(X, Y)


@pytest.mark.parametrize("estimator_class", [MLPEnsembleClassifier, MLPEnsembleRegressor])
def test_fit_rejects_mismatched_target_length(estimator_class):
    with pytest.raises(ValueError, match=r"\[200, 100\]"):
        estimator_class().fit(X[:200], Y[:100])


def test_gates_suppress_irrelevant_features():
    features = np.random.default_rng(0).normal(size=(600, 30))

    model = MLPEnsembleRegressor(1, random_state=0).fit(features, np.abs(features[:, 0]))

    input_kernel, _ = model._unpack_layers(model.networks_[0])[0]
    norms = np.linalg.norm(input_kernel, axis=1)
    assert norms[0] > 4 * norms[1:].mean()
