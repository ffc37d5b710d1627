"""Regression on the logarithm of a skewed target, with predictions in the target's units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from harness.estimators.mixins import PrefittedMixin

EXTRAPOLATION_MARGIN = 0.1  # as a fraction of the training targets' range on the log scale


@dataclass(frozen=True)
class LogScale:
    """The transformation `log(y + shift)`.

    Attributes:
        shift: 1 if the target can be 0, and otherwise 0.
        max_value: The cap on the log scale. Without it, one outlying row could get an extreme
            prediction.
    """

    shift: float
    max_value: float

    @classmethod
    def from_targets(cls, y: np.ndarray) -> Self:
        shift = float(y.min() <= 0)
        low, high = np.log([y.min() + shift, y.max() + shift])
        return cls(shift, high + EXTRAPOLATION_MARGIN * (high - low))

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(y + self.shift)

    def inverse_transform(self, values: np.ndarray) -> np.ndarray:
        return (np.exp(np.minimum(values, self.max_value)) - self.shift).clip(0)


class LogTargetRegressor(RegressorMixin, PrefittedMixin, BaseEstimator):
    """Wraps `estimator`, a regressor that was fitted on the targets transformed by `scale`."""

    def __init__(self, estimator: Any, scale: LogScale) -> None:
        self.estimator = estimator
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        y = np.asarray(y, float)
        self.scale = LogScale.from_targets(y)
        self.estimator.fit(X, self.scale.transform(y))
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.scale.inverse_transform(np.ravel(self.estimator.predict(X)))
