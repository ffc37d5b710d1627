import numpy as np
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from harness.estimators.logistic_gd import LogisticGD

X, y = load_iris(return_X_y=True)


def test_fit_reproduces_gradient_descent_study():
    model = LogisticGD(0.1, 5000, random_state=10).fit(X[:, 3:], y == 0)

    loss = model.history_["loss"]
    assert len(loss) == 5001
    assert [loss[0], loss[100], loss[-1]] == pytest.approx([0.909705, 0.262854, 0.01948], abs=1e-6)
    assert [*model.intercept_, *model.coef_[0]] == pytest.approx([5.737898, -7.938877], abs=1e-6)
    assert model.score(X[:, 3:], y == 0) == 1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_fit_converges_to_logistic_regression(n_classes):
    X, y = make_classification(
        200, 4, n_informative=4, n_redundant=0, n_classes=n_classes, flip_y=0.3, random_state=0
    )
    weights = np.random.default_rng(0).random(200)
    reference = LogisticRegression(alpha=0, tol=1e-10).fit(X, y, weights)

    model = LogisticGD(0.5, 1000, random_state=0).fit(X, y, weights)

    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-5)
    expected_loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert model.history_["loss"][-1] == pytest.approx(expected_loss)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [y == 0, y], ids=["binary", "multiclass"])
def test_large_scores_do_not_overflow(target):
    model = LogisticGD(epochs=20, random_state=0).fit(X * 1e6, target)

    assert 1e4 < max(model.history_["loss"]) < np.inf
    np.testing.assert_allclose(model.predict_proba(X * 1e6).sum(axis=1), 1)


def test_fit_raises_on_divergence():
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate"):
        LogisticGD(random_state=0).fit(X * 1e200, y)
