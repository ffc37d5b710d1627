"""One neighbour query for every `n_neighbors` and `weights`."""

import copy
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from harness.fitting.learner import EstimatorOutput
from harness.fitting.shared_fits import sklearn_private
from harness.fitting.shared_fits.base import Predictor, SharedFit
from harness.fitting.training_data import TrainingSet

# Other metrics use matrix products whose rounding depends on which rows are queried together.
SUPPORTED_METRICS = ("minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev")


class NeighboursFit(SharedFit):
    class_keys = ("sklearn.KNeighborsClassifier", "sklearn.KNeighborsRegressor")
    varying_parameters = ("n_neighbors", "weights")

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return (
            sklearn_private.IS_SUPPORTED_VERSION
            and estimator.metric in SUPPORTED_METRICS
            and not estimator.metric_params
            and estimator.n_neighbors is not None
            and (estimator.p or 1) >= 1
            and not callable(estimator.weights)
        )

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        super().__init__(estimators, training)
        # From half the row count, scikit-learn uses another search, which breaks ties differently.
        counts = [e.n_neighbors for e in estimators if e.n_neighbors < len(training.y) // 2]
        self._max_k = max(counts) if len(counts) > 1 else 0
        if self._max_k:
            self._index = training.fit(clone(estimators[0]).set_params(n_neighbors=self._max_k))

    def fit(self, estimator: Any) -> Any:
        if estimator.n_neighbors > self._max_k:
            return super().fit(estimator)
        model = copy.copy(self._index)
        model.n_neighbors = estimator.n_neighbors
        model.weights = estimator.weights
        return model

    def build_predictor(self, models: list[Any], matrix: Any) -> Predictor:
        predict_directly = super().build_predictor(models, matrix)
        if not self._max_k:
            return predict_directly
        all_distances, all_indices = self._index.kneighbors(matrix, self._max_k + 1)

        @lru_cache(1)
        def find_neighbours(k: int) -> tuple[np.ndarray, np.ndarray]:
            distances = all_distances[:, :k].copy()
            indices = all_indices[:, :k].copy()
            # The choice between equidistant neighbours depends on k, so query such rows again.
            is_tied = all_distances[:, k - 1] == all_distances[:, k]
            if is_tied.any():
                rows = np.flatnonzero(is_tied)
                if sklearn_private.uses_brute_force(self._index):
                    rows = _pad_to_chunks(is_tied)
                query = _safe_indexing(matrix, rows)
                distances[rows], indices[rows] = self._index.kneighbors(query, k)
            return distances, indices

        def predict(model: Any) -> EstimatorOutput:
            if model.n_neighbors > self._max_k:
                return predict_directly(model)
            return self._average_targets(*find_neighbours(model.n_neighbors), model.weights)

        return predict

    def _average_targets(
        self, distances: np.ndarray, indices: np.ndarray, weighting: str | None
    ) -> EstimatorOutput:
        targets = self.training.y[indices]
        weights = np.ones_like(distances)
        if weighting == "distance":
            with np.errstate(divide="ignore"):
                weights = 1 / distances
            is_match = np.isinf(weights)  # exact matches exclude all other neighbours
            weights = np.where(is_match.any(axis=1, keepdims=True), is_match, weights)
        if self.training.class_indices is None:
            return EstimatorOutput((targets * weights).sum(axis=1) / weights.sum(axis=1))
        class_count = len(self.training.class_indices)
        flat_indices = targets + class_count * np.arange(len(targets))[:, None]
        sums = np.bincount(flat_indices.ravel(), weights.ravel(), len(targets) * class_count)
        votes = sums.reshape(-1, class_count)
        return EstimatorOutput(None, votes / votes.sum(axis=1, keepdims=True))


def _pad_to_chunks(mask: np.ndarray) -> np.ndarray:
    """Return the rows in `mask`, padded so that each keeps its offset in a chunk of equal size.

    Brute force multiplies the rows in chunks, and the rounding depends on a chunk's shape.
    """
    chunk_size = get_config()["pairwise_dist_chunk_size"]
    tail_start = len(mask) // chunk_size * chunk_size
    chunks = mask[:tail_start].reshape(-1, chunk_size)
    chunk_indices = np.argsort(~chunks, axis=0, kind="stable")[: chunks.sum(axis=0).max()]
    tail = np.arange(tail_start, len(mask) if mask[tail_start:].any() else tail_start)
    return np.concatenate([(chunk_indices * chunk_size + np.arange(chunk_size)).ravel(), tail])
