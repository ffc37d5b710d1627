"""XGBoost estimators. The library is imported on first use."""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier

from harness.estimators.booster_base import (
    BoostedClassifier,
    BoostedRegressor,
    Booster,
    BoosterData,
)

ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
}
# XGBoost's scikit-learn classes accept these only through `**kwargs`.
KEYWORD_PARAMETERS = (
    *("updater", "refresh_leaf", "process_type", "max_cached_hist_node", "seed_per_iteration"),
    *("sample_type", "normalize_type", "rate_drop", "one_drop", "skip_drop"),
    *("feature_selector", "top_k", "disable_default_eval_metric"),
    *("tweedie_variance_power", "huber_slope", "quantile_alpha", "num_class"),
)


class _XGBoost(Booster):
    @staticmethod
    @cache
    def get_library_parameters() -> dict[str, str]:
        import xgboost

        names = (*xgboost.XGBModel().get_params(), *KEYWORD_PARAMETERS)
        return {name: name for name in names} | ALIASES

    def supports_truncation(self) -> bool:
        return self.parameters.get("booster") in (None, "gbtree")

    def _train_booster(
        self, parameters: dict[str, Any], data: BoosterData, validation: BoosterData | None
    ) -> tuple[Any, np.ndarray | None]:
        from xgboost import XGBClassifier, XGBRegressor

        parameters = {"verbosity": 0, **self._get_matrix_options(), **parameters}
        # `multi:softmax` trains the same trees as `multi:softprob`, but predicts only labels.
        if parameters.get("objective") in ("multi:softmax", "multi:softprob"):
            parameters.update(objective="multi:softprob", num_class=len(self.classes_))
        if isinstance(parameters.get("monotone_constraints"), list):
            parameters["monotone_constraints"] = tuple(parameters["monotone_constraints"])
        model_class = XGBClassifier if is_classifier(self) else XGBRegressor
        model = model_class(**parameters)
        if validation is None:
            return model.fit(data.X, data.y, sample_weight=data.weight).get_booster(), None
        model.fit(
            data.X,
            data.y,
            sample_weight=data.weight,
            eval_set=[(validation.X, validation.y)],
            sample_weight_eval_set=[validation.weight],
            verbose=False,
        )
        scores = np.array([*model.evals_result()["validation_0"].values()][-1])
        is_maximized = scores[model.best_iteration] > scores.min()
        return model.get_booster(), -scores if is_maximized else scores

    def _get_matrix_options(self) -> dict[str, Any]:
        """Return the `DMatrix` keywords for missing values and categorical columns."""
        options = {}
        if self.parameters.get("missing") is not None:
            options["missing"] = self.parameters["missing"]
        indices = self._get_categorical_indices()
        if indices and self.parameters.get("booster") != "gblinear":
            types = ["c" if index in indices else "q" for index in range(self.n_features_in_)]
            options.update(enable_categorical=True, feature_types=types)
        return options

    def _truncate_booster(self, booster: Any, round_count: int) -> Any:
        return booster[:round_count]

    def _predict_matrix(self, X: Any) -> np.ndarray:
        import xgboost

        matrix = xgboost.DMatrix(X, nthread=self._get_thread_count(), **self._get_matrix_options())
        outputs = self.booster_.predict(matrix)
        return expit(outputs) if self.parameters.get("objective") == "binary:logitraw" else outputs

    def _compute_gains(self) -> np.ndarray:
        default_type = "weight" if self.parameters.get("booster") == "gblinear" else "total_gain"
        importance_type = self.parameters.get("importance_type") or default_type
        gains = self.booster_.get_score(importance_type=importance_type)
        return np.array(
            [np.abs(gains.get(f"f{index}", 0)).sum() for index in range(self.n_features_in_)]
        )


class XGBoostClassifier(_XGBoost, BoostedClassifier):
    """An XGBoost classifier. `Booster` describes the parameters."""


class XGBoostRegressor(_XGBoost, BoostedRegressor):
    """An XGBoost regressor. `Booster` describes the parameters."""
