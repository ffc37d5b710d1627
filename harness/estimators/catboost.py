"""CatBoost estimators. The library is imported on first use."""

import inspect
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from harness.estimators.booster_base import (
    BoostedClassifier,
    BoostedRegressor,
    Booster,
    BoosterData,
)

# CatBoost derives the first three from the number of trees, which early stopping changes.
DEFAULT_PARAMETERS = {
    "learning_rate": 0.1,
    "leaf_estimation_iterations": 1,
    "max_ctr_complexity": 1,
    "one_hot_max_size": 255,  # CatBoost's target statistics are several times slower
    "allow_writing_files": False,
    "allow_const_label": True,
}
ALIASES = {
    **dict.fromkeys(("iterations", "num_boost_round", "num_trees"), "n_estimators"),
    "od_wait": "early_stopping_rounds",
    "random_seed": "random_state",
    "thread_count": "n_jobs",
    "eta": "learning_rate",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "max_bin": "border_count",
    "colsample_bylevel": "rsm",
    "objective": "loss_function",
    "min_child_samples": "min_data_in_leaf",
    "num_leaves": "max_leaves",
}
# With any of these, each round rescales the previous trees.
SHRINKAGE_PARAMETERS = (
    "model_shrink_rate",
    "langevin",
    "posterior_sampling",
    "monotone_constraints",
)


class _CatBoost(Booster):
    @staticmethod
    @cache
    def get_library_parameters() -> dict[str, str]:
        import catboost

        return {
            name: name
            for model_class in (catboost.CatBoostClassifier, catboost.CatBoostRegressor)
            for name in inspect.signature(model_class).parameters
        } | ALIASES

    def supports_truncation(self) -> bool:
        return not any(self.parameters.get(name) for name in SHRINKAGE_PARAMETERS)

    def _train_booster(
        self, parameters: dict[str, Any], data: BoosterData, validation: BoosterData | None
    ) -> tuple[Any, np.ndarray | None]:
        from catboost import CatBoostClassifier, CatBoostRegressor

        parameters = DEFAULT_PARAMETERS | parameters
        parameters["thread_count"] = parameters.pop("n_jobs")
        if parameters.keys().isdisjoint({"verbose", "silent", "logging_level"}):
            parameters["logging_level"] = "Silent"
        model_class = CatBoostClassifier if is_classifier(self) else CatBoostRegressor
        if validation is None:
            for name in ("use_best_model", "od_type", "od_pval"):
                parameters.pop(name, None)
            return model_class(**parameters).fit(self._create_pool(*data)), None
        model = model_class(**parameters)
        model.fit(self._create_pool(*data), eval_set=self._create_pool(*validation))
        curves = model.get_evals_result()["validation"]
        scores = np.array(curves.get(model.get_all_params()["eval_metric"]) or curves.popitem()[1])
        is_maximized = scores[model.get_best_iteration()] > scores.min()
        return model, -scores if is_maximized else scores

    def _create_pool(self, X: Any, y: Any = None, weight: Any = None) -> Any:
        import catboost

        indices = self._get_categorical_indices()
        if indices:  # CatBoost requires categories to be integers or strings, and not missing
            codes = {index: np.nan_to_num(X[:, index], nan=-1).astype(int) for index in indices}
            X = pd.DataFrame(dict(enumerate(X.T)) | codes)
        return catboost.Pool(X, y, indices, weight=weight, thread_count=self._get_thread_count())

    def _truncate_booster(self, booster: Any, round_count: int) -> Any:
        booster = booster.copy()
        booster.shrink(min(round_count, booster.tree_count_))
        return booster

    def _predict_matrix(self, X: Any) -> np.ndarray:
        predict = self.booster_.predict_proba if is_classifier(self) else self.booster_.predict
        return predict(self._create_pool(X), thread_count=self._get_thread_count())

    def _compute_gains(self) -> np.ndarray:
        gains = self.booster_.get_feature_importance(thread_count=self._get_thread_count())
        return np.nan_to_num(gains)


class CatBoostClassifier(_CatBoost, BoostedClassifier):
    """A CatBoost classifier. `Booster` describes the parameters."""


class CatBoostRegressor(_CatBoost, BoostedRegressor):
    """A CatBoost regressor. `Booster` describes the parameters."""
