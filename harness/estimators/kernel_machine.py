"""The recursive feature machine of Radhakrishnan et al. (2022): kernel ridge, a learned metric."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.calibration import fit_calibrator
from harness.estimators.inner_folds import InnerCV, InnerCVEstimator, resolve_cv
from harness.estimators.local_kernels import compute_kernel, fit_tree, predict_tree, solve_ridge
from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.validation import (
    NON_NEGATIVE_INTEGER,
    POSITIVE_REAL,
    check_sample_weight,
    encode_classes,
    soft_clip,
)

PENALTIES = (0.003, 0.03, 0.2, 1.0)
# Each side of the tuning fold is subsampled to the row count over this divisor, within the bounds.
TUNING_DIVISOR = 6
TUNING_SIZE_BOUNDS = (1_000, 2_000)
WEIGHT_BOUNDS = (1e-6, 10)  # the penalty of a row with more weight would be too small for float32
SLOPE_BOUNDS = ((0.01, 30), (0, 3))  # of the outputs, and of the log class priors
GRADIENT_COUNT = 2_000  # for all outputs together
# To reduce overfitting, the gradient outer product is shrunk to its diagonal by this fraction,
# and raised to a power slightly below that of its square root.
DIAGONAL_SHRINKAGE = 0.6
PROJECTION_POWER = 0.4


class KernelMachine(InnerCVEstimator):
    """A recursive feature machine with a Laplace kernel.

    Each round rescales the features along the directions in which the previous fit had the largest
    gradients. The number of rounds, the ridge penalty and the calibration are selected on an inner
    fold.

    Args:
        max_rounds: The maximum number of rounds. With 0, it is kernel ridge regression.
        bandwidth: The kernel's bandwidth, relative to the RMS distance between rows.
        random_state: The seed of the subsample, and of the default inner folds.

    Attributes:
        projection_: The learned linear map of the features.
        penalty_: The selected ridge penalty.
        n_rounds_: The selected number of rounds.
        X_fit_: The projected training rows.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_rounds": [NON_NEGATIVE_INTEGER],
        "bandwidth": [POSITIVE_REAL],
    }

    def __init__(
        self, max_rounds: int = 3, bandwidth: float = 2.0, random_state: int | None = None
    ) -> None:
        self.max_rounds = max_rounds
        self.bandwidth = bandwidth
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cv: InnerCV | None = None) -> Self:
        """Fit on `X`, `y` and `sample_weight`. `cv` selects the rows for tuning."""
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=float, y_numeric=not is_classifier(self))
        if is_classifier(self):
            self.classes_, y = encode_classes(y)
            targets = np.eye(len(self.classes_))[y]
        else:
            targets = y.astype(float)[:, None]
        weights = check_sample_weight(sample_weight, X)
        weights = (weights / weights.mean()).clip(*WEIGHT_BOUNDS)
        X = soft_clip(X)
        self.feature_mean_ = X.mean(axis=0)
        X -= self.feature_mean_
        self.target_mean_ = weights @ targets / weights.sum()
        self.target_scale_ = float((targets - self.target_mean_).std()) or 1.0
        scaled_targets = ((targets - self.target_mean_) / self.target_scale_).astype(np.float32)

        folds = replace(resolve_cv(cv, y, self.random_state), n_splits=4).split()
        fold = folds[0] if folds else (np.arange(len(y)),) * 2
        rng = np.random.default_rng(self.random_state)
        sample_size = np.clip(len(y) // TUNING_DIVISOR, *TUNING_SIZE_BOUNDS)
        train, validation = (rng.permutation(indices)[:sample_size] for indices in fold)
        outputs = self._tune_kernel(X, scaled_targets, weights, train, validation)
        if is_classifier(self):
            terms = _stack_terms(outputs, self.target_mean_)
            self.calibration_ = fit_calibrator(
                terms, targets[validation], weights[validation], SLOPE_BOUNDS
            )

        self.X_fit_ = X @ self.projection_
        self.partition_ = fit_tree(self.X_fit_, scaled_targets, self.penalty_ / weights)
        return self

    def _tune_kernel(
        self,
        X: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        train: np.ndarray,
        validation: np.ndarray,
    ) -> np.ndarray:
        """Fit on the rows `train`, select on the rows `validation`, and return their outputs."""
        best_loss = np.inf
        projection = np.eye(X.shape[1])
        for round_index in range(self.max_rounds + 1):
            rms_distance = float(np.sqrt(2 * (X[train] @ projection).var(axis=0).sum())) or 1.0
            projection = projection / (self.bandwidth * rms_distance)
            points = X[train] @ projection
            kernel = compute_kernel(points, points)
            validation_kernel = compute_kernel(X[validation] @ projection, points)
            solutions = [
                solve_ridge(kernel.copy(), targets[train], penalty / weights[train])
                for penalty in PENALTIES
            ]
            outputs = [validation_kernel @ solution for solution in solutions]
            losses = [
                np.square(output - targets[validation]).sum(axis=1) @ weights[validation]
                for output in outputs
            ]
            index = int(np.argmin(losses))
            if losses[index] >= best_loss:
                break
            best_loss = losses[index]
            best_outputs = outputs[index]
            self.projection_ = projection
            self.penalty_ = PENALTIES[index]
            self.n_rounds_ = round_index
            if round_index < self.max_rounds:
                gradients = _compute_gradients(points, kernel, solutions[index])
                projection = _compute_projection(gradients @ projection.T)
        return best_outputs

    def _compute_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = soft_clip(validate_data(self, X, dtype=float, reset=False))
        points = (X - self.feature_mean_) @ self.projection_
        outputs = np.empty((len(X), len(self.target_mean_)))
        predict_tree(self.partition_, self.X_fit_, points, outputs)
        return outputs


def _compute_gradients(
    points: np.ndarray, kernel: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Return the gradient of each output of the dual `coefficients` at the first `points`."""
    points = points.astype(np.float32)
    if coefficients.shape[1] == 2:  # the outputs of two classes differ only in sign
        coefficients = coefficients[:, :1]
    count = max(GRADIENT_COUNT // coefficients.shape[1], 50)
    distances = -np.log(kernel[:count].clip(1e-30))
    factors = kernel[:count] / np.where(distances > 1e-2, distances, np.inf)
    return np.vstack(
        [
            (factors * column) @ points - (factors @ column)[:, None] * points[:count]
            for column in coefficients.T
        ]
    )


def _compute_projection(gradients: np.ndarray) -> np.ndarray:
    """Return a root of the regularized mean outer product of `gradients`."""
    product = gradients.T @ gradients
    product = (1 - DIAGONAL_SHRINKAGE) * product + DIAGONAL_SHRINKAGE * np.diag(np.diag(product))
    eigenvalues, eigenvectors = np.linalg.eigh(product / (np.trace(product) or 1))
    return eigenvectors * eigenvalues.clip(0) ** PROJECTION_POWER


def _stack_terms(outputs: np.ndarray, class_priors: np.ndarray) -> np.ndarray:
    """Return the calibrator's terms: `outputs`, and the logs of `class_priors` for each row."""
    return np.stack(np.broadcast_arrays(outputs, np.log(class_priors.clip(1e-9))))


class KernelMachineClassifier(ArgmaxPredictMixin, KernelMachine):
    """A `KernelMachine` on one-hot targets, with calibrated probabilities."""

    def predict_proba(self, X: Any) -> np.ndarray:
        terms = _stack_terms(self._compute_outputs(X), self.target_mean_)
        return softmax(self.calibration_.compute_logits(terms), axis=1)


class KernelMachineRegressor(RegressorMixin, KernelMachine):
    """A `KernelMachine` on the standardized target."""

    def predict(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)[:, 0] * self.target_scale_ + self.target_mean_
