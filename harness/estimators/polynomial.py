"""Least-squares polynomial regression that is numerically stable at high degrees."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.validation import POSITIVE_INTEGER, Interval, check_sample_weight

MAX_BLOCK_SIZE = 2**22  # elements of the design matrix in memory at a time


class PolynomialRegressor(RegressorMixin, BaseEstimator):
    """A polynomial in all features, with interactions.

    It fits and predicts on features scaled to [-1, 1]. The powers of unscaled features differ so
    much in magnitude that a solver would drop some of them.

    Args:
        degree: The maximum degree of a term.
        max_terms: `fit` raises an error if the polynomial has more terms.

    Attributes:
        coef_: The coefficient of each of `get_term_names`, in the units of the input.
        intercept_: The constant term, in the same units.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "degree": [Interval(Integral, 1, 100, closed="both")],
        "max_terms": [POSITIVE_INTEGER],
    }

    def __init__(self, degree: int = 2, *, max_terms: int = 5000) -> None:
        self.degree = degree
        self.max_terms = max_terms

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = check_sample_weight(sample_weight, X)
        term_count = math.comb(X.shape[1] + self.degree, self.degree) - 1
        if term_count > self.max_terms:
            raise ValueError(
                f"A polynomial of degree {self.degree} in {X.shape[1]:,} features has "
                f"{term_count:,} terms, over the limit of {self.max_terms:,}. "
                "Lower the degree, use fewer features, or raise max_terms."
            )
        if not weights.all():
            X, y, weights = (array[weights > 0] for array in (X, y, weights))

        low = X.min(axis=0)
        high = X.max(axis=0)
        # Clipped, so that rounding cannot turn a constant column into noise.
        self.center_ = np.clip(weights @ X / weights.sum(), low, high)
        radius = np.maximum(high - self.center_, self.center_ - low)
        self.scale_ = np.where(radius > 0, radius, 1.0)
        self.expansion_ = PolynomialFeatures(self.degree).fit(X[:1])
        self.scaled_coef_ = self._solve_least_squares(X, y, weights)
        coefficients = self._compute_unscaled_coefficients()
        self.intercept_ = float(coefficients[0])
        self.coef_ = coefficients[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.concatenate([block @ self.scaled_coef_ for _, block in self._iter_blocks(X)])

    def get_term_names(self, feature_names: Sequence[str]) -> list[str]:
        """Return the terms of `coef_` in `feature_names`, such as "x", "x^2" or "x z"."""
        check_is_fitted(self)
        return list(self.expansion_.get_feature_names_out(feature_names)[1:])

    def _iter_blocks(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield batches of `X`'s rows, with their scaled design matrix. Column 0 is constant."""
        width = self.expansion_.n_output_features_
        for rows in gen_batches(len(X), max(2 * width, MAX_BLOCK_SIZE // width)):
            yield rows, self.expansion_.transform((X[rows] - self.center_) / self.scale_)

    def _solve_least_squares(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the scaled coefficients for `X`, `y` and `weights`, by incremental QR."""
        width = self.expansion_.n_output_features_
        triangle: Any = np.empty((0, width + 1))
        for rows, block in self._iter_blocks(X):
            weighted_block = np.column_stack([block, y[rows]]) * np.sqrt(weights[rows, None])
            triangle = np.linalg.qr(np.vstack([triangle, weighted_block]), mode="r")
        # Below its first row, the triangle is the centered problem. With redundant terms, this
        # yields the minimum-norm solution without shrinking the intercept.
        rcond = np.finfo(float).eps * max(len(X), width)
        slopes = np.linalg.lstsq(triangle[1:, 1:-1], triangle[1:, -1], rcond=rcond)[0]
        intercept = (triangle[0, -1] - triangle[0, 1:-1] @ slopes) / triangle[0, 0]
        return np.r_[intercept, slopes]

    def _compute_unscaled_coefficients(self) -> np.ndarray:
        """Expand each `((x - center) / scale) ** power` binomially, one feature at a time."""
        terms = [
            term
            for degree in range(self.degree + 1)
            for term in combinations_with_replacement(range(self.n_features_in_), degree)
        ]
        coefficients = dict(zip(terms, self.scaled_coef_, strict=True))
        powers_by_feature = defaultdict(list)
        for term in terms:
            for feature, power in Counter(term).items():
                powers_by_feature[feature].append((term, power))
        for feature, powers in powers_by_feature.items():
            for term, power in powers:  # by degree, so each adds only to converted terms
                coefficients[term] *= self.scale_[feature] ** -power
                start = term.index(feature)
                for reduction in range(1, power + 1):
                    factor = math.comb(power, reduction) * (-self.center_[feature]) ** reduction
                    lower_term = term[:start] + term[start + reduction :]
                    coefficients[lower_term] += coefficients[term] * factor
        return np.array(list(coefficients.values()))
