"""Logistic regression by full-batch gradient descent, with its loss curve."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.validation import (
    POSITIVE_INTEGER,
    POSITIVE_REAL,
    check_sample_weight,
    encode_classes,
)


class LogisticGD(ClassifierMixin, BaseEstimator):
    """Minimizes the mean log loss, with no penalty. It uses softmax for more than two classes.

    Args:
        learning_rate: The step size.
        epochs: The number of gradient steps.
        random_state: The seed of the initial parameters, which are uniform in [0, 1).

    Attributes:
        coef_: A row of coefficients for each class, or one row for two classes.
        intercept_: The intercept of each row of `coef_`.
        history_: Under "loss", the initial loss and the loss after each epoch.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [POSITIVE_REAL],
        "epochs": [POSITIVE_INTEGER],
        "random_state": ["random_state"],
    }

    def __init__(
        self, learning_rate: float = 0.1, epochs: int = 1000, random_state: Any = None
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.fit_stages(X, y, sample_weight, ())
        return self

    def fit_stages(
        self, X: Any, y: Any, sample_weight: Any, epochs: Sequence[int]
    ) -> dict[int, Self]:
        """Fit, and return the model that each smaller count in `epochs` would have produced."""
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, y = encode_classes(y)
        weights = check_sample_weight(sample_weight, X)
        weights = weights / weights.sum()
        is_binary = len(self.classes_) == 2
        compute_losses = _compute_sigmoid_losses if is_binary else _compute_softmax_losses
        output_count = 1 if is_binary else len(self.classes_)
        initial = check_random_state(self.random_state).rand(output_count, 1 + X.shape[1])
        self.intercept_ = initial[:, 0].copy()
        self.coef_ = initial[:, 1:].copy()
        self.history_: dict[str, list[float]] = {"loss": []}

        stages = {}
        with np.errstate(over="ignore", invalid="ignore"):  # divergence is reported below
            for epoch in range(self.epochs + 1):
                # Scores have a row for each class, so that sums over classes add whole rows.
                losses, errors = compute_losses(self.coef_ @ X.T + self.intercept_[:, None], y)
                loss = float(losses @ weights)
                if not np.isfinite(loss):
                    raise ValueError(
                        f"Gradient descent diverged: the loss is {loss} at epoch {epoch}. "
                        "Lower learning_rate, or scale the features."
                    )
                self.history_["loss"].append(loss)
                if epoch in epochs:
                    stages[epoch] = copy.deepcopy(self).set_params(epochs=epoch)
                if epoch < self.epochs:
                    errors *= weights
                    self.intercept_ -= self.learning_rate * errors.sum(axis=1)
                    self.coef_ -= self.learning_rate * (errors @ X)
        return stages

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        scores = X @ self.coef_.T + self.intercept_
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return self.classes_[(scores > 0).astype(int)]
        return self.classes_[scores.argmax(axis=1)]


def _compute_sigmoid_losses(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's loss for the class indices `y`, and its derivative by `scores`."""
    negative_margins = np.where(y, -scores[0], scores[0])
    losses = np.maximum(negative_margins, 0) + np.log1p(np.exp(-np.abs(negative_margins)))
    return losses, expit(scores) - y


def _compute_softmax_losses(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's loss for the class indices `y`, and overwrite `scores` by its gradient."""
    row_indices = np.arange(len(y))
    scores -= scores.max(axis=0)
    true_scores = scores[y, row_indices]
    errors = np.exp(scores, out=scores)
    totals = errors.sum(axis=0)
    errors /= totals
    errors[y, row_indices] -= 1
    return np.log(totals) - true_scores, errors
