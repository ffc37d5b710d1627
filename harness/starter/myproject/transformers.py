"""Transformers for `preprocess.steps`."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin


class Clip(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Clips each column to its training quantiles `quantile` and `1 - quantile`."""

    def __init__(self, quantile: float = 0.01) -> None:
        self.quantile = quantile

    def fit(self, X: np.ndarray, y: np.ndarray | None = None) -> Self:
        self.n_features_in_ = X.shape[1]
        self.low_, self.high_ = np.quantile(X, [self.quantile, 1 - self.quantile], axis=0)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.clip(np.asarray(X), self.low_, self.high_)
