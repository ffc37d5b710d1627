"""Mixins that several estimators share."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin


class ArgmaxPredictMixin(ClassifierMixin):
    """Derives `predict` from `predict_proba`."""

    classes_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class PrefittedMixin:
    """Marks an estimator as fitted from construction, such as a wrapper of a fitted estimator."""

    def __sklearn_is_fitted__(self) -> bool:
        return True


class StatelessTransformerMixin(PrefittedMixin, TransformerMixin):
    """A transformer whose output depends only on its parameters."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self
