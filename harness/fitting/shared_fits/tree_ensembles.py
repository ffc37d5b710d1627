"""One fit of a tree ensemble for every number of trees: a smaller ensemble is a prefix.

Early stopping reads only the trees so far, so a smaller model stops where the largest did, or at
its own size.
"""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from harness.fitting.learner import EstimatorOutput, predict_output
from harness.fitting.shared_fits import sklearn_private
from harness.fitting.shared_fits.base import Predictor, StagedFit

NODE_BYTES = 64
MAX_ESTIMATED_DEPTH = 40
LEAVES_PER_ROW = 0.6  # in a fully grown tree


class ForestFit(StagedFit):
    class_keys = tuple(
        f"sklearn.{forest}{task}"
        for forest in ("RandomForest", "ExtraTrees")
        for task in ("Classifier", "Regressor")
    )
    varying_parameters = ("n_estimators",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return not estimator.oob_score

    @classmethod
    def estimate_memory(cls, estimator: Any, row_count: int, class_count: int) -> int:
        leaf_size = estimator.min_samples_leaf  # a count, or a fraction of the rows
        leaf_count = min(
            LEAVES_PER_ROW * row_count / leaf_size if leaf_size >= 1 else 1 / leaf_size,
            2 ** min(estimator.max_depth or MAX_ESTIMATED_DEPTH, MAX_ESTIMATED_DEPTH),
            estimator.max_leaf_nodes or row_count,
        )
        return int(estimator.n_estimators * 2 * leaf_count * (NODE_BYTES + 8 * class_count))

    def get_stage(self, size: int) -> Any:
        forest = copy.copy(self.largest)
        forest.n_estimators = size
        forest.estimators_ = forest.estimators_[:size]
        return forest

    def build_predictor(self, models: list[Any], matrix: Any) -> Predictor:
        """Predict `matrix` once per tree, and sum in the forest's order for bitwise equality."""
        matrix = check_array(
            matrix,
            "csr",
            accept_large_sparse=False,
            dtype=np.float32,
            ensure_all_finite=True if sparse.issparse(matrix) else "allow-nan",
        )
        is_regression = self.training.class_indices is None
        method = "predict" if is_regression else "predict_proba"
        total: Any = 0.0
        means = {}
        for size, tree in enumerate(self.largest.estimators_, 1):
            total += getattr(tree, method)(matrix, check_input=False)
            if size in self.sizes:
                means[size] = total / size
        if is_regression:
            return lambda forest: EstimatorOutput(means[forest.n_estimators])
        return lambda forest: EstimatorOutput(None, means[forest.n_estimators])


class GradientBoostingFit(StagedFit):
    class_keys = ("sklearn.GradientBoostingClassifier", "sklearn.GradientBoostingRegressor")
    varying_parameters = ("n_estimators",)

    def get_stage(self, size: int) -> Any:
        model = copy.copy(self.largest)
        model.n_estimators = size
        model.n_estimators_ = min(size, model.n_estimators_)
        for name in ("estimators_", "train_score_", "oob_improvement_", "oob_scores_"):
            if hasattr(model, name):
                setattr(model, name, getattr(model, name)[:size])
        if hasattr(model, "oob_scores_"):
            model.oob_score_ = model.oob_scores_[-1]
        return model

    def get_work_fraction(self, model: Any) -> float:
        return model.n_estimators_ / self.largest.n_estimators_


class HistogramBoostingFit(StagedFit):
    class_keys = ("sklearn.HistGradientBoostingClassifier", "sklearn.HistGradientBoostingRegressor")
    varying_parameters = ("max_iter",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return sklearn_private.IS_SUPPORTED_VERSION and isinstance(estimator.loss, str)

    def fit_largest(self) -> None:
        with (
            sklearn_private.reuse_bins(self.largest),
            sklearn_private.capture_raw_predictions(self.largest, self.sizes) as self._raw_train,
        ):
            super().fit_largest()

    def get_stage(self, size: int) -> Any:
        return sklearn_private.truncate_iterations(self.largest, size)

    def build_predictor(self, models: list[Any], matrix: Any) -> Predictor:
        raw_by_size = self._raw_train
        # Early stopping shuffles the training rows, and holds some out.
        if matrix is not self.training.matrix or self.largest.do_early_stopping_:
            raw_by_size = sklearn_private.compute_raw_predictions(self.largest, matrix, self.sizes)
        return lambda model: predict_output(
            sklearn_private.stub_raw_predictions(model, raw_by_size[model.max_iter]),
            matrix,
            self.training.class_indices,
        )


class BoosterFit(StagedFit):
    class_keys = tuple(
        f"harness.{library}{task}"
        for library in ("LightGBM", "XGBoost", "CatBoost")
        for task in ("Classifier", "Regressor")
    )
    varying_parameters = ("n_estimators",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        canonical_names = map(estimator.get_library_parameters().get, estimator.parameters)
        return estimator.supports_truncation() and "n_estimators" not in canonical_names

    def get_stage(self, size: int) -> Any:
        return self.largest.truncate_trees(size)

    def get_work_fraction(self, model: Any) -> float:
        return model.n_trees_ / self.largest.n_trees_
