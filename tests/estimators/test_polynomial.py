from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from harness.estimators import polynomial
from harness.estimators.polynomial import PolynomialRegressor

x = np.linspace(0, 8, 100)
y = 3 * x + np.random.RandomState(12).normal(0, 3, 200)[100:]


@pytest.mark.parametrize("degree", range(1, 13))
def test_coefficients_equal_polyfit(degree):
    model = PolynomialRegressor(degree).fit(x[:, None], y)

    expected = np.polyfit(x, y, degree)[::-1]
    np.testing.assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-5)


def test_predictions_ignore_feature_offset():
    X = x[:, None]
    X_shifted = X * 1000 + 1e9

    actual = PolynomialRegressor(10).fit(X_shifted, y).predict(X_shifted)

    np.testing.assert_allclose(actual, PolynomialRegressor(10).fit(X, y).predict(X), atol=1e-6)


@settings(max_examples=20)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 1000))
def test_blockwise_fit_equals_linear_regression(n_features, degree, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (90, n_features))
    target = rng.normal(size=90)
    weights = rng.random(90)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    reference = LinearRegression().fit(terms, target, weights)

    with patch.object(polynomial, "MAX_BLOCK_SIZE", 1):
        model = PolynomialRegressor(degree).fit(X, target, weights)
        predictions = model.predict(X)

    np.testing.assert_allclose(predictions, reference.predict(terms), atol=1e-8)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-8)
    assert model.intercept_ == pytest.approx(reference.intercept_)


def test_fit_accepts_collinear_columns():
    indicator = np.arange(100) % 2
    X = np.column_stack([x, indicator, 1 - indicator, np.full(100, 0.1)])
    target = x**2 + 5 * indicator

    model = PolynomialRegressor(3).fit(X[:80], target[:80])

    np.testing.assert_allclose(model.predict(X), target, atol=1e-8)
    assert np.abs(model.coef_).max() < 100  # no large terms that cancel each other


def test_term_names_match_coefficients():
    X = np.random.default_rng(0).normal(3, 2, (30, 2))

    model = PolynomialRegressor().fit(X, 4 * X[:, 0] * X[:, 1] - X[:, 1] ** 2)

    terms = dict(zip(model.get_term_names(["a", "b"]), model.coef_.round(8), strict=True))
    assert terms == {"a": 0, "b": 0, "a^2": 0, "a b": 4, "b^2": -1}


def test_fit_rejects_too_many_terms():
    with pytest.raises(ValueError, match=r"degree 10 in 50 features has 75,394,027,565 terms"):
        PolynomialRegressor(10).fit(np.eye(50), np.arange(50))
