"""One kernel matrix for every `C` of a support vector machine, and for its training scores.

libsvm rounds the kernel to single precision, so it nearly always takes the same steps as in a
direct fit. Where a rounding differs, the two fits agree within the solver's `tol`. A single job
also takes this path, so that its scores do not depend on the other jobs.
"""

import time
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from scipy.linalg.blas import ddot
from sklearn import config_context
from sklearn.utils import gen_batches

from harness.fitting.learner import EstimatorOutput, convert_ovo_to_ovr
from harness.fitting.sample_weights import fit_weighted
from harness.fitting.shared_fits import sklearn_private
from harness.fitting.shared_fits.base import Predictor, SharedFit, is_finite_array
from harness.fitting.training_data import TrainingSet
from harness.utils.memory import get_memory_limit

MIN_ROW_COUNT = 300  # below this, a direct fit is as fast
MAX_CLASS_COUNT = 12  # there is a decision value for each pair of classes
MAX_KERNEL_BYTES = 2 * 2**30
BLOCK_SIZE = 2**17  # kernel entries at a time, so that they stay in the CPU cache
SOLVER_CACHE_FRACTION = 1 / 12  # of the kernel; a larger cache costs more to fill than it saves
# RBF distances come from squared norms, whose difference loses precision for large values.
MAX_RBF_EXPONENT = 1e5
TIMED_ROW_COUNT = 32


class KernelFit(SharedFit):
    class_keys = ("sklearn.SVC", "sklearn.SVR", "sklearn.NuSVC", "sklearn.NuSVR")
    varying_parameters = ("C", "nu", "epsilon", "class_weight", "tol", "max_iter")

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return (
            sklearn_private.IS_SUPPORTED_VERSION
            and estimator.kernel in ("rbf", "linear", "poly", "sigmoid")
            and estimator.probability is not True
            and not vars(estimator).get("break_ties")
        )

    @classmethod
    def supports_data(cls, estimator: Any, training: TrainingSet) -> bool:
        X = training.matrix
        return (
            len(training.y) >= MIN_ROW_COUNT
            and is_finite_array(X)
            and (training.class_indices is None or len(training.class_indices) <= MAX_CLASS_COUNT)
            and (training.weight is None or bool(training.weight.all()))  # libsvm drops such rows
            and (
                estimator.kernel != "rbf"
                or _resolve_gamma(estimator, X) * np.einsum("ij,ij->i", X, X).max()
                <= MAX_RBF_EXPONENT
            )
        )

    @classmethod
    def estimate_memory(cls, estimator: Any, row_count: int, class_count: int) -> int:
        return 8 * row_count**2 if _fits_in_memory(row_count) else int(estimator.cache_size * 2**20)

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        super().__init__(estimators, training)
        self._X = X = np.ascontiguousarray(training.matrix)
        self._parameters = estimators[0].get_params()
        self._gamma = _resolve_gamma(estimators[0], X)
        self._kernel = None
        if _fits_in_memory(len(X)):
            self._kernel = np.empty((len(X), len(X)))
            for block, values in self._iter_kernel_blocks(X, X):
                self._kernel[block] = values
            # libsvm keeps the diagonal in double precision, so compute it exactly as libsvm does.
            diagonal: Any = 1.0
            if self._parameters["kernel"] != "rbf":
                diagonal = self._apply_kernel(np.array([ddot(row, row) for row in X]))
            np.fill_diagonal(self._kernel, diagonal)

    def fit(self, estimator: Any) -> Any:
        if self._kernel is None:
            return super().fit(estimator)
        estimator.kernel = "precomputed"
        estimator.cache_size = max(SOLVER_CACHE_FRACTION * self._kernel.nbytes / 2**20, 1)
        with config_context(assume_finite=True):
            fit_weighted(estimator, (self._kernel, self.training.y), self.training.weight)
        estimator.kernel = self._parameters["kernel"]
        estimator.cache_size = self._parameters["cache_size"]
        sklearn_private.set_support_vectors(estimator, self._X, self._gamma)
        return estimator

    def build_predictor(self, models: list[Any], matrix: Any) -> Predictor:
        """Compute the decision values on `matrix` by matrix products, which are faster than libsvm.

        Each of `models` has separate products, so that its rounding does not depend on the others.
        """
        # Rounding depends on a row's index, so duplicate rows take the value of their first copy.
        row_bytes = np.ascontiguousarray(matrix, float).view(f"V{8 * matrix.shape[1]}").ravel()
        _, first_indices, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
        coefficients = {model: self._expand_dual_coefficients(model) for model in models}
        sums = {model: np.empty((len(matrix), len(model.intercept_))) for model in models}
        if self._kernel is None:
            for model in models:
                support_coefficients = coefficients[model][model.support_]
                for block, values in self._iter_kernel_blocks(matrix, model.support_vectors_):
                    sums[model][block] = values @ support_coefficients
        else:
            blocks = self._iter_kernel_blocks(matrix, self._X)
            if matrix is self.training.matrix:
                blocks = ((rows, self._kernel[rows]) for rows in _split_rows(*self._kernel.shape))
            for block, values in blocks:
                for model in models:
                    sums[model][block] = values @ coefficients[model]
        return lambda model: self._build_output(
            sums[model][first_indices[inverse]] + model.intercept_
        )

    def estimate_predict_seconds(self, model: Any, matrix: Any, measured_seconds: float) -> float:
        start_time = time.perf_counter()
        row_count = len(model.predict(matrix[:TIMED_ROW_COUNT]))
        return (time.perf_counter() - start_time) * len(matrix) / row_count

    def _iter_kernel_blocks(
        self, X: np.ndarray, Y: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of the rows of `X`, each with its kernel against all rows of `Y`."""
        if self._parameters["kernel"] == "rbf":
            # With two more columns, one product gives -gamma * |x - y|^2.
            X = np.column_stack([X, (X**2).sum(axis=1), np.ones(len(X))])
            Y = np.column_stack([-2 * Y, np.ones(len(Y)), (Y**2).sum(axis=1)])
            Y *= -self._gamma
        transposed = np.ascontiguousarray(Y.T)
        for block in _split_rows(len(X), len(Y)):
            yield block, self._apply_kernel(X[block] @ transposed)

    def _apply_kernel(self, products: np.ndarray) -> np.ndarray:
        """Return the kernel values for the inner `products`, which may be overwritten."""
        kernel = self._parameters["kernel"]
        if kernel == "rbf":
            return np.exp(products, out=products)
        if kernel == "linear":
            return products
        base = self._gamma * products + self._parameters["coef0"]
        if kernel == "sigmoid":
            return np.tanh(base)
        # Exponentiation by squaring, as in libsvm. `np.power` is far slower.
        power = np.ones_like(base)
        for bit in reversed(f"{self._parameters['degree']:b}"):
            if bit == "1":
                power *= base
            base *= base
        return power

    def _expand_dual_coefficients(self, model: Any) -> np.ndarray:
        """Return the coefficient of each training row in each decision value of `model`."""
        coefficients = np.zeros((len(self._X), len(model.intercept_)))
        if len(model.intercept_) == 1:
            coefficients[model.support_, 0] = model.dual_coef_[0]
            return coefficients
        by_class = np.split(np.arange(len(model.support_)), np.cumsum(model.n_support_)[:-1])
        for pair, (i, j) in enumerate(zip(*np.triu_indices(len(by_class), 1), strict=True)):
            coefficients[model.support_[by_class[i]], pair] = model.dual_coef_[j - 1, by_class[i]]
            coefficients[model.support_[by_class[j]], pair] = model.dual_coef_[i, by_class[j]]
        return coefficients

    def _build_output(self, decisions: np.ndarray) -> EstimatorOutput:
        class_indices = self.training.class_indices
        if class_indices is None:
            return EstimatorOutput(decisions[:, 0])
        if len(class_indices) == 2:
            return EstimatorOutput(decisions[:, 0] >= 0, None, decisions[:, 0])
        decisions = convert_ovo_to_ovr(decisions, len(class_indices))
        return EstimatorOutput(decisions.round().argmax(axis=1), None, decisions)  # by votes only


def _split_rows(row_count: int, column_count: int) -> Iterator[slice]:
    return gen_batches(row_count, max(BLOCK_SIZE // (column_count or 1), 32))


def _resolve_gamma(estimator: Any, X: np.ndarray) -> float:
    if not isinstance(estimator.gamma, str):
        return estimator.gamma
    variance = X.var() if estimator.gamma == "scale" else 1
    return 1 / (X.shape[1] * variance or 1)


def _fits_in_memory(row_count: int) -> bool:
    # The limit is per core, not per worker, so that the worker count changes no result.
    return 8 * row_count**2 <= min(MAX_KERNEL_BYTES, get_memory_limit() / joblib.cpu_count() / 4)
