"""The calibrator: a softmax of weighted terms, fitted by minimum log loss on held-out rows.

Platt scaling, temperature scaling and `calibrate=true` differ only in their terms.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from harness.estimators.mixins import PrefittedMixin

# The first keeps the order of the tiniest probabilities; the second responds only to larger ones.
PROBABILITY_FLOORS = (1e-300, 1e-2)


def compute_log_terms(probabilities: Any, decisions: Any = None) -> np.ndarray:
    """Return the logs of `probabilities`, or of binary `decisions`, by floor, row and class."""
    if probabilities is None:
        probabilities = softmax(np.column_stack([np.zeros(len(decisions)), decisions]), axis=1)
    return np.log(np.asarray(probabilities, float) + np.reshape(PROBABILITY_FLOORS, (-1, 1, 1)))


class Calibration(NamedTuple):
    slopes: np.ndarray  # one for each term
    offsets: np.ndarray  # one for each class

    def compute_logits(self, terms: np.ndarray) -> np.ndarray:
        """Combine `terms`, which are indexed by term, row and class."""
        return np.tensordot(self.slopes, terms, 1) + self.offsets

    def apply(self, probabilities: Any, decisions: Any = None) -> np.ndarray:
        """Calibrate `probabilities`, or if they are None, binary `decisions`."""
        return softmax(self.compute_logits(compute_log_terms(probabilities, decisions)), axis=1)


def fit_calibrator(
    terms: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    slope_bounds: Sequence[tuple[float, float | None]],
    *,
    initial_slope: float = 1.0,
    fit_offsets: bool = False,
    max_row_loss: float = math.inf,
) -> Calibration:
    """Fit a slope within `slope_bounds` for each of `terms`, starting from `initial_slope`.

    `targets` holds each row's class probabilities, and `weights` its weight. The class offsets
    are 0 unless `fit_offsets` is set. A row's log loss is capped at `max_row_loss`.
    """
    term_count, _, class_count = terms.shape
    weights = weights / weights.sum()

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = Calibration(*np.split(parameters, [term_count])).compute_logits(terms)
        log_probabilities = log_softmax(logits, axis=1)
        losses = -(targets * log_probabilities).sum(axis=1)
        active_weights = weights * (losses < max_row_loss)
        errors = active_weights[:, None] * (np.exp(log_probabilities) - targets)
        gradient = np.append((terms * errors).sum(axis=(1, 2)), errors.sum(axis=0))
        return weights @ losses.clip(max=max_row_loss), gradient

    initial = np.append(np.full(term_count, initial_slope), np.zeros(class_count))
    offset_bounds = (None, None) if fit_offsets else (0, 0)
    bounds = [*slope_bounds, *[offset_bounds] * class_count]
    optimum = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(*np.split(optimum, [term_count]))


class CalibratedClassifier(ClassifierMixin, PrefittedMixin, BaseEstimator):
    """Applies `calibration` to `estimator`, a classifier that was fitted on class indices."""

    def __init__(self, estimator: Any, calibration: Calibration) -> None:
        self.estimator = estimator
        self.calibration = calibration

    def fit(self, X: Any, y: Any) -> Self:
        self.estimator.fit(X, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.calibration.apply(self.estimator.predict_proba(X))
        return self.calibration.apply(None, self.estimator.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)
