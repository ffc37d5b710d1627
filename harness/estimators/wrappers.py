"""Adapters in a stored pipeline: for column names, class labels and decompositions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from harness.estimators.mixins import PrefittedMixin, StatelessTransformerMixin


class DataFrameAdapter(StatelessTransformerMixin, BaseEstimator):
    """Converts an array to a DataFrame with the columns `names`, or back if `names` is None."""

    def __init__(self, names: list[str] | None = None) -> None:
        self.names = names

    def transform(self, X: Any) -> Any:
        if self.names is not None:
            return pd.DataFrame(X, columns=self.names)
        return X.to_numpy() if isinstance(X, pd.DataFrame) else X


def get_positive_scores(
    probabilities: np.ndarray | None, decisions: np.ndarray | None, positive: int
) -> np.ndarray:
    """Return the `probabilities` of the class index `positive`, or if None its `decisions`."""
    if probabilities is not None:
        return probabilities[:, positive]
    assert decisions is not None
    return decisions if positive else -decisions


def swap_classes(scores: Any) -> Any:
    """Reverse the class order of `scores`: binary probabilities, decision values or None."""
    if scores is None:
        return None
    return -scores if scores.ndim == 1 else scores[:, ::-1]


class LabelledClassifier(ClassifierMixin, PrefittedMixin, BaseEstimator):
    """Maps the class indices of a fitted classifier to the user's labels.

    `classes_` and the columns of the outputs are in sorted order.

    Args:
        estimator: A classifier that was fitted on class indices. The positive class is 1.
        labels: The label of each class index of `estimator`.
        positive: The index of the positive class in `classes_`.
        threshold: The minimum score for predicting the positive class. With None, `estimator`
            decides.
    """

    def __init__(
        self, estimator: Any, labels: Any, positive: int | None = None, threshold: Any = None
    ) -> None:
        self.estimator = estimator
        self.labels = labels
        self.positive = positive
        self.threshold = threshold

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def fit(self, X: Any, y: Any) -> Self:
        self.labels, class_indices = np.unique(y, return_inverse=True)
        if self.positive == 0 and len(self.labels) == 2:
            self.labels = self.labels[::-1]
            class_indices = 1 - class_indices
        self.estimator.fit(X, class_indices)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.threshold is None or self.positive is None:
            return np.take(self.labels, np.asarray(self.estimator.predict(X), dtype=int).ravel())
        if hasattr(self, "predict_proba"):
            scores = get_positive_scores(self.predict_proba(X), None, self.positive)
        else:
            scores = get_positive_scores(None, self.decision_function(X), self.positive)
        return self.classes_[np.where(scores >= self.threshold, self.positive, 1 - self.positive)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._sort_classes(self.estimator.predict_proba(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self._sort_classes(self.estimator.decision_function(X))

    def _sort_classes(self, scores: np.ndarray) -> np.ndarray:
        return swap_classes(np.asarray(scores)) if self.labels[0] > self.labels[-1] else scores


class Projection(TransformerMixin, PrefittedMixin, BaseEstimator):
    """Exposes `estimator.transform` as `predict`, which is the method that MLflow serves."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None) -> Self:
        self.estimator.fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.estimator.transform(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.transform(X)
