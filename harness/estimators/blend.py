"""A weighted mean of fitted models."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.utils import _safe_indexing, gen_batches
from sklearn.utils.validation import check_is_fitted

from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.preprocessing.table import TableEncoder

# Each distinct list of fitted preprocessing steps, with the index and model of its members.
type Fits = Sequence[tuple[Sequence[tuple[str, Any]], Sequence[tuple[int, Any]]]]

MAX_DECISION = 1e6
MIN_BATCH_SIZE = 2_500  # rows for one thread
MAX_BATCH_COUNT = 16


class BlendTerm(NamedTuple):
    """The contribution of one member to a blend.

    Attributes:
        weight: The weight in the mean.
        slope: The Platt scaling slope of a classifier that has only decision values.
        offset: The Platt scaling offset of such a classifier.
        clip_radius: The maximum distance of a regressor's output from the first member's.
    """

    weight: float
    slope: float | None = None
    offset: float = 0.0
    clip_radius: float | None = None


def compute_logits(decisions: np.ndarray) -> np.ndarray:
    """Return `decisions` as bounded logits, with a column for each class."""
    logits = decisions.clip(-MAX_DECISION, MAX_DECISION)
    return np.column_stack([np.zeros(len(logits)), logits]) if logits.ndim == 1 else logits


def apply_platt_scaling(decisions: np.ndarray, slope: float, offset: float) -> np.ndarray:
    """Convert `decisions` to probabilities, with `slope` and, for two classes, `offset`."""
    logits = slope * compute_logits(decisions)
    if decisions.ndim == 1:
        logits[:, 1] += offset
    return softmax(logits, axis=1)


def combine_outputs(
    outputs: Sequence[np.ndarray], terms: Sequence[BlendTerm], power: float
) -> np.ndarray:
    """Return the mean of the members' `outputs`, as `terms` specify.

    Probabilities are then raised to `power` and normalized. The mean of models that disagree is
    underconfident, which a `power` above 1 corrects.
    """
    total: Any = 0.0
    for output, (weight, slope, offset, clip_radius) in zip(outputs, terms, strict=True):
        if slope is not None:
            output = apply_platt_scaling(output, slope, offset)
        if clip_radius is not None:
            output = output.clip(outputs[0] - clip_radius, outputs[0] + clip_radius)
        total = total + weight * output
    if total.ndim == 1:
        return total
    total **= power
    return total / total.sum(axis=1, keepdims=True)


class Blend(BaseEstimator):
    """A weighted mean of models on a typed table. A sweep builds it with `from_members`.

    Attributes:
        fits_: The members, grouped by preprocessing. A member's index refers to `terms_`.
        terms_: The contribution of each member.
        power_: The exponent of the mean probabilities.
        labels_: The label that the members use for each of `classes_`.
    """

    fits_: Fits
    terms_: Sequence[BlendTerm]
    power_: float
    classes_: np.ndarray
    labels_: np.ndarray

    @classmethod
    def from_members(
        cls, fits: Fits, terms: Sequence[BlendTerm], power: float, labels: Any = None
    ) -> Self:
        """Return a fitted blend of `fits`, `terms` and `power`. A classifier needs `labels`."""
        blend = cls()
        blend.fits_ = fits
        blend.terms_ = terms
        blend.power_ = power
        if labels is not None:
            blend.labels_ = labels
            blend.classes_ = np.arange(len(labels))
        return blend

    def fit(self, X: Any, y: Any) -> Self:
        raise TypeError("A blend is fitted by a sweep. For all rows, use harness export --refit.")

    def get_prediction_cost(self) -> tuple[int, float]:
        """Return about how many values predicting one row reads, and how many seconds it takes.

        Neither follows from a blend's size: it encodes the row once for each of `fits_`, and
        boosters store many trees in few bytes.
        """
        return 300_000, 5e-5

    def _compute_outputs(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        # The libraries release the GIL while they predict. A sweep's worker allows one thread.
        parallel = Parallel(-1 if len(X) > MIN_BATCH_SIZE else 1, prefer="threads")
        batches = parallel(delayed(self._predict_batch)(*batch) for batch in self._iter_batches(X))
        member_indices = [index for _, members in self.fits_ for index, _ in members]
        batch_count = len(batches) // len(member_indices)
        outputs = [
            np.concatenate(batches[start : start + batch_count])
            for start in np.argsort(member_indices) * batch_count
        ]
        return combine_outputs(outputs, self.terms_, self.power_)

    def _iter_batches(self, X: pd.DataFrame) -> Iterator[tuple[Any, Any, BlendTerm]]:
        """Yield each model, a copy of each preprocessed batch of `X`, and the model's term."""
        # The encoders process every category of a text column, even those that `X` does not use.
        X = X.assign(
            **{
                name: X[name].cat.remove_unused_categories()
                for name, dtype in X.dtypes.items()
                if len(getattr(dtype, "categories", ())) > len(X)
            }
        )
        memo: dict[Any, Any] = {}
        for steps, members in self.fits_:
            matrix = X
            for _, step in steps:
                keywords = {"memo": memo} if isinstance(step, TableEncoder) else {}
                matrix = step.transform(matrix, **keywords)
            memo = {key: value for key, value in memo.items() if key[1] is None}  # table-wide
            for index, model in members:
                for rows in gen_batches(len(X), max(MIN_BATCH_SIZE, len(X) // MAX_BATCH_COUNT)):
                    yield model, _safe_indexing(matrix, rows).copy(), self.terms_[index]

    def _predict_batch(self, model: Any, matrix: Any, term: BlendTerm) -> np.ndarray:
        """Return the output of `model` for `matrix`, padded for classes that it never saw."""
        if not is_classifier(self):
            return np.ravel(model.predict(matrix)).astype(float)
        if term.slope is not None:
            output = model.decision_function(matrix)
        elif hasattr(model, "predict_proba"):
            output = model.predict_proba(matrix)
        else:
            output = model.predict(matrix)[:, None] == model.classes_
        if output.ndim == 1:
            if len(self.labels_) == 2:
                return output
            output = np.column_stack([-output, output])
        padded = np.full((len(output), len(self.labels_)), 0.0 if term.slope is None else -np.inf)
        padded[:, np.isin(self.labels_, model.classes_)] = output
        return padded


class BlendClassifier(ArgmaxPredictMixin, Blend):
    """A weighted mean of the probabilities of fitted classifiers."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)


class BlendRegressor(RegressorMixin, Blend):
    """A weighted mean of the predictions of fitted regressors."""

    def predict(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)
