"""Any class that follows scikit-learn's estimator API can be an algorithm."""

from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from myproject.distances import compute_squared_distances


class SoftCentroids(ClassifierMixin, BaseEstimator):
    """Predicts the softmax of a row's negative squared distances to the class means."""

    def __init__(self, temperature: float = 1.0) -> None:
        self.temperature = temperature

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        self.centres_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(-compute_squared_distances(X, self.centres_) / self.temperature, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
