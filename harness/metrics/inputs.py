"""Targets with their predictions, and the statistics that the built-in metrics are defined on.

scikit-learn's functions validate their input for each metric, which takes longer than a small fit.
This module computes the same values without validation; the tests compare the two.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

ROW_FIELDS = ("y", "predicted", "probabilities", "decisions", "weights", "groups", "rows")


@dataclass(eq=False)
class MetricInputs:
    """The inputs of a metric. An interval requires the rows in time order, or in source order."""

    y: np.ndarray  # numbers, or indices into `classes`
    predicted: np.ndarray
    probabilities: np.ndarray | None = None  # one column per class
    decisions: np.ndarray | None = None  # likewise; for two classes, the second class's column
    weights: np.ndarray | None = None
    classes: tuple[Any, ...] = ()  # the user's labels; empty for regression
    positive: int | None = None  # an index into `classes`
    groups: np.ndarray | None = None
    is_series: bool = False  # whether the rows are consecutive in time
    # For a user's metric with a `rows` parameter: row indices, and a function that reads them.
    rows: np.ndarray | None = None
    read_rows: Callable[[np.ndarray], Any] | None = None

    log: ClassVar[Any] = np.log  # for the registry's formulas, which must not import NumPy

    def take(self, index: np.ndarray) -> MetricInputs:
        """Return the rows that `index`, a mask or an integer array, selects."""
        arrays = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})

    def compute_mean(self, values: np.ndarray, mask: Any = slice(None)) -> float:
        """Return the weighted mean of `values`, which belong to the rows in `mask`."""
        if self.weights is None:
            return float(values.sum() / len(values))
        return float(values @ self.weights[mask] / self.weights[mask].sum())

    @staticmethod
    def divide(numerator: Any, denominator: Any) -> np.ndarray:
        """Return `numerator / denominator`, with 0 where `denominator` is 0."""
        return numerator / np.where(denominator == 0, np.inf, denominator)

    @cached_property
    def errors(self) -> np.ndarray:
        return self.y - self.predicted

    @property
    def non_negative_predicted(self) -> np.ndarray:
        """`predicted`, clipped at 0, or at the minimum of `y` if that is lower."""
        return self.predicted.clip(min(0, self.y.min()))

    # Weighted counts by class. After `count_at_thresholds`, a second axis indexes the thresholds.

    @cached_property
    def true_positives(self) -> np.ndarray:
        weights = self.y == self.predicted
        if self.weights is not None:
            weights = weights * self.weights
        return np.bincount(self.y, weights, len(self.classes))

    @cached_property
    def support(self) -> np.ndarray:
        return np.bincount(self.y, self.weights, len(self.classes))

    @cached_property
    def predicted_counts(self) -> np.ndarray:
        return np.bincount(self.predicted, self.weights, len(self.classes))

    def count_at_thresholds(self, scores: np.ndarray, thresholds: np.ndarray) -> MetricInputs:
        """Return a copy with the counts for `scores >= threshold` at each of `thresholds`."""
        below = np.array([self._weigh_below(scores, self.y == k, thresholds) for k in (0, 1)])
        result = replace(self)
        result.support = below[:, -1:].repeat(len(thresholds), axis=1).astype(float)
        is_positive = (np.arange(2) == self.positive)[:, None]
        result.true_positives = np.where(is_positive, result.support - below[:, :-1], below[:, :-1])
        false_positives = (result.support - result.true_positives)[::-1]
        result.predicted_counts = result.true_positives + false_positives
        return result

    def compute_macro_average(self, numerator: np.ndarray, denominator: np.ndarray) -> Any:
        """Return the mean of `numerator / denominator` over the classes where it is defined."""
        return self.divide(numerator, denominator).sum(0) / (denominator > 0).sum(0)

    @property
    def matthews_correlation(self) -> Any:
        actual = self.support / self.support.sum(0)
        predicted = self.predicted_counts / self.predicted_counts.sum(0)
        covariance = self.true_positives.sum(0) / self.support.sum(0) - (actual * predicted).sum(0)
        variance_product = (1 - (actual**2).sum(0)) * (1 - (predicted**2).sum(0))
        return self.divide(covariance, np.sqrt(variance_product))

    @property
    def balanced_sample_size(self) -> float:
        """The size of a balanced sample whose macro average has the same variance."""
        counts = np.unique_counts(self.y).counts
        return len(counts) ** 2 / (1 / counts).sum()

    @property
    def true_class_probabilities(self) -> np.ndarray:
        assert self.probabilities is not None
        if len(self.classes) == 2:  # scikit-learn's scorer reads only the second column
            values = np.where(self.y, self.probabilities[:, 1], 1 - self.probabilities[:, 1])
        else:
            values = self.probabilities[np.arange(len(self.y)), self.y]
        epsilon = np.finfo(self.probabilities.dtype).eps
        return values.clip(epsilon, 1 - epsilon).astype(float)

    @property
    def probability_errors(self) -> np.ndarray:
        return (self.y[:, None] == np.arange(len(self.classes))) - self.probabilities

    @cached_property
    def ranking_scores(self) -> Any:
        """The scores by class that scikit-learn's ROC AUC scorers would rank by, or None."""
        if len(self.classes) == 2 and self.decisions is not None:
            return np.column_stack([-self.decisions, self.decisions])
        return self.decisions if self.probabilities is None else self.probabilities

    @cached_property
    def roc_auc(self) -> float:
        if len(self.classes) == 2:
            return self._compute_auc(1)
        areas = [self._compute_auc(index) for index in np.flatnonzero(self.support).tolist()]
        return sum(areas) / len(areas)

    def _compute_auc(self, class_index: int) -> float:
        """Return the one-versus-rest ROC AUC of `class_index`. A tie counts as one half."""
        scores = self.ranking_scores[:, class_index]
        is_member = self.y == class_index
        negative_scores, cumulative = self._sort_scores(scores, ~is_member)
        if not self.support[class_index] or not cumulative[-1]:
            return math.nan
        below = cumulative[negative_scores.searchsorted(scores[is_member], "left")]
        below_or_tied = cumulative[negative_scores.searchsorted(scores[is_member], "right")]
        return self.compute_mean(below + below_or_tied, is_member) / (2 * cumulative[-1])

    @property
    def auc_sample_size(self) -> float:
        """The sample size at which a proportion has the AUC's variance (Newcombe-Hanley-McNeil)."""
        auc = self.roc_auc
        minority_count = np.unique_counts(self.y).counts.min()
        factor = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return (
            minority_count * (len(self.y) - minority_count) / (1 + (len(self.y) / 2 - 1) * factor)
        )

    @property
    def average_precision(self) -> float:
        """The mean, over positive rows, of the precision among rows that score at least as high."""
        scores = self.ranking_scores[:, self.positive]
        is_positive = self.y == self.positive
        mask = is_positive if self.weights is None else is_positive & (self.weights > 0)
        if not mask.any():
            return math.nan
        below = np.array(
            [self._weigh_below(scores, rows, scores[mask]) for rows in (is_positive, ~is_positive)]
        )
        true_positives, false_positives = below[:, -1:] - below[:, :-1]
        return self.compute_mean(true_positives / (true_positives + false_positives), mask)

    def _weigh_below(self, scores: np.ndarray, mask: np.ndarray, thresholds: Any) -> np.ndarray:
        """Return the weight in `mask` that `scores` below each of `thresholds`, then the total."""
        sorted_scores, cumulative = self._sort_scores(scores, mask)
        return np.append(cumulative[sorted_scores.searchsorted(thresholds)], cumulative[-1])

    def _sort_scores(self, scores: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted `scores` in `mask`, and their cumulative weights, starting at 0."""
        scores = scores[mask]
        if self.weights is None:
            return np.sort(scores), np.arange(len(scores) + 1)
        order = scores.argsort()
        return scores[order], np.concatenate([[0.0], self.weights[mask][order].cumsum()])
