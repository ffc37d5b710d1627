"""One Gram matrix for every `alpha`, after which a fit no longer reads the rows.

Each fit starts from zero, as a direct fit does. A warm start along the path would make a job's
coefficients depend on the other values in the sweep.
"""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.linear_model import enet_path

from harness.fitting.shared_fits.base import SharedFit, is_finite_array
from harness.fitting.training_data import TrainingSet

MAX_GRAM_COLUMNS = 500  # with more, the Gram matrix costs more than coordinate descent on the rows
PATH_PARAMETERS = ("l1_ratio", "positive", "tol", "max_iter", "random_state", "selection")


class LeastSquaresFit(SharedFit):
    """Holds `X` and `y`, centred and weighted as scikit-learn's linear models prepare them."""

    @classmethod
    def supports_data(cls, estimator: Any, training: TrainingSet) -> bool:
        return is_finite_array(training.matrix)

    def prepare_data(self, fit_intercept: bool, weight: np.ndarray | None, order: Any) -> None:
        self.X = np.array(self.training.matrix, order=order)
        self.y = self.training.y.astype(float)
        self.X_mean = np.zeros(self.X.shape[1])
        self.y_mean = 0.0
        if fit_intercept:
            self.X_mean = np.average(self.X, axis=0, weights=weight)
            self.y_mean = np.average(self.y, weights=weight)
            self.X -= self.X_mean
            self.y -= self.y_mean
        if weight is not None:
            self.X *= np.sqrt(weight)[:, None]
            self.y *= np.sqrt(weight)

    def set_coefficients(self, estimator: Any, coefficients: np.ndarray) -> Any:
        estimator.coef_ = coefficients
        estimator.n_features_in_ = len(coefficients)
        estimator.intercept_ = self.y_mean - self.X_mean @ coefficients
        return estimator


class RidgeFit(LeastSquaresFit):
    class_keys = ("sklearn.Ridge",)
    varying_parameters = ("alpha",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        is_cholesky = estimator.solver in ("auto", "cholesky") and not estimator.positive
        return is_cholesky and np.ndim(estimator.alpha) == 0 and estimator.alpha > 0

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        super().__init__(estimators, training)
        self.prepare_data(estimators[0].fit_intercept, training.weight, "K")
        self._is_dual = self.X.shape[1] > self.X.shape[0]  # the smaller of the two systems
        self._gram = self.X @ self.X.T if self._is_dual else self.X.T @ self.X
        self._right_side = self.y[:, None] if self._is_dual else self.X.T @ self.y[:, None]

    def fit(self, estimator: Any) -> Any:
        system = self._gram.copy()
        system.flat[:: len(system) + 1] += estimator.alpha
        try:
            solution = linalg.solve(system, self._right_side, assume_a="pos", overwrite_a=True)
        except linalg.LinAlgError:
            return super().fit(estimator)  # scikit-learn falls back to another solver
        estimator.solver_ = "cholesky"
        estimator.n_iter_ = None
        coefficients = self.X.T @ solution if self._is_dual else solution
        return self.set_coefficients(estimator, coefficients.ravel())


class ElasticNetFit(LeastSquaresFit):
    class_keys = ("sklearn.Lasso", "sklearn.ElasticNet")
    varying_parameters = ("alpha", "l1_ratio", "tol", "max_iter")

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return estimator.precompute is False and estimator.alpha * estimator.l1_ratio > 0

    @classmethod
    def supports_data(cls, estimator: Any, training: TrainingSet) -> bool:
        row_count, column_count = training.matrix.shape
        return is_finite_array(training.matrix) and column_count <= min(row_count, MAX_GRAM_COLUMNS)

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        super().__init__(estimators, training)
        weight = training.weight
        if weight is not None:
            weight = weight * (len(weight) / weight.sum())
        self.prepare_data(estimators[0].fit_intercept, weight, "F")
        self._gram = np.ascontiguousarray(self.X.T @ self.X)
        self._right_side = self.X.T @ self.y

    def fit(self, estimator: Any) -> Any:
        _, coefficients, (estimator.dual_gap_,), (estimator.n_iter_,) = enet_path(
            self.X,
            self.y,
            alphas=[estimator.alpha],
            precompute=self._gram,
            Xy=self._right_side,
            return_n_iter=True,
            check_input=False,
            **{name: getattr(estimator, name) for name in PATH_PARAMETERS},
        )
        return self.set_coefficients(estimator, coefficients[:, 0])
