"""LightGBM estimators. The library is imported on first use."""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier

from harness.estimators.booster_base import (
    BoostedClassifier,
    BoostedRegressor,
    Booster,
    BoosterData,
)

DEFAULT_PARAMETERS = {"verbosity": -1, "deterministic": True}
MULTICLASS_OBJECTIVES = ("multiclass", "softmax", "multiclassova", "multiclass_ova", "ova", "ovr")


class _LightGBM(Booster):
    @staticmethod
    @cache
    def get_library_parameters() -> dict[str, str]:
        import lightgbm

        preferred_names = {"early_stopping_rounds", *lightgbm.LGBMModel().get_params()}
        names = {name: name for name in preferred_names}
        # LightGBM has no public list of its parameters, so pyproject.toml has an upper pin.
        for name, aliases in lightgbm.basic._ConfigAliases._get_all_param_aliases().items():
            names |= dict.fromkeys(aliases, min(preferred_names & {*aliases}, default=name))
        return names

    def supports_truncation(self) -> bool:
        return self.get_canonical_params().get("boosting_type") in (None, "gbdt", "gbrt", "goss")

    def _create_model(self, parameters: dict[str, Any]) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        parameters = DEFAULT_PARAMETERS | parameters
        if not parameters.get("force_row_wise"):  # otherwise LightGBM selects one by timing both
            parameters["force_col_wise"] = True
        # `subsample` needs `subsample_freq`. GOSS samples the rows itself, and rejects bagging.
        is_goss = "goss" in map(parameters.get, ("boosting_type", "data_sample_strategy"))
        if parameters.get("subsample", 1) < 1 and not is_goss:
            parameters.setdefault("subsample_freq", 1)
        if not is_classifier(self):
            return LGBMRegressor(**parameters)
        if parameters.get("objective") in MULTICLASS_OBJECTIVES:
            parameters["num_class"] = len(self.classes_)
        return LGBMClassifier(**parameters)

    def _train_booster(
        self, parameters: dict[str, Any], data: BoosterData, validation: BoosterData | None
    ) -> tuple[Any, np.ndarray | None]:
        import lightgbm

        keywords: dict[str, Any] = {"categorical_feature": self._get_categorical_indices()}
        if validation is None:
            return self._create_model(parameters).fit(*data, **keywords).booster_, None
        parameters = parameters.copy()
        early_stopping = lightgbm.early_stopping(
            parameters.pop("early_stopping_rounds"),
            first_metric_only=True,
            verbose=False,
            min_delta=parameters.pop("early_stopping_min_delta", 0.0),
        )
        if "class_weight" in parameters:
            keywords["eval_class_weight"] = [parameters["class_weight"]]
        results: list[Any] = []  # of the first metric, by round
        model = self._create_model(parameters).fit(
            *data,
            eval_X=validation.X,
            eval_y=validation.y,
            eval_sample_weight=[validation.weight],
            callbacks=[lambda env: results.append(env.evaluation_result_list[0]), early_stopping],
            **keywords,
        )
        scores = np.array(next(iter(model.evals_result_["valid_0"].values())))
        is_maximized = results[0][3]
        return model.booster_, -scores if is_maximized else scores

    def _truncate_booster(self, booster: Any, round_count: int) -> Any:
        return type(booster)(model_str=booster.model_to_string(num_iteration=round_count))

    def _predict_matrix(self, X: Any) -> np.ndarray:
        outputs = self.booster_.predict(X, num_threads=self._get_thread_count(), verbosity=-1)
        # A custom objective predicts raw scores.
        if is_classifier(self) and callable(self.get_canonical_params().get("objective")):
            return expit(outputs) if outputs.ndim == 1 else softmax(outputs, axis=1)
        return outputs

    def _compute_gains(self) -> np.ndarray:
        return self.booster_.feature_importance(self.parameters.get("importance_type", "gain"))


class LightGBMClassifier(_LightGBM, BoostedClassifier):
    """A LightGBM classifier. `Booster` describes the parameters."""


class LightGBMRegressor(_LightGBM, BoostedRegressor):
    """A LightGBM regressor. `Booster` describes the parameters."""
