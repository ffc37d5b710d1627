"""The base of the LightGBM, XGBoost and CatBoost estimators: parameters, input, early stopping."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.column_parameters import CATEGORICAL_PARAMETERS, refers_to_columns
from harness.estimators.inner_folds import Fold, InnerCV, InnerCVEstimator, resolve_cv
from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.validation import (
    NON_NEGATIVE_INTEGER,
    POSITIVE_INTEGER,
    POSITIVE_REAL,
    InvalidParameterError,
    StrOptions,
    check_sample_weight,
    encode_classes,
    validate_parameter_constraints,
)

COMMON_PARAMETERS = ("early_stopping_rounds", "n_estimators", "n_jobs", "random_state", "refit")
MIN_EARLY_STOPPING_ROWS = 30
FALLBACK_TREE_COUNT = 100  # when early stopping is requested but impossible
MIN_VALIDATION_ROWS = 300  # folds are added until they hold this many
MAX_FOLD_COUNT = 3
LARGE_TABLE_ROWS = 10_000  # from this size, a fold is a tenth of the rows instead of a fifth
REFIT_TREE_FACTOR = 1.1  # the refit has more rows, which support more trees


class BoosterData(NamedTuple):
    X: Any
    y: np.ndarray
    weight: np.ndarray | None

    def take(self, indices: np.ndarray) -> BoosterData:
        weight = None if self.weight is None else self.weight[indices]
        return BoosterData(self.X[indices], self.y[indices], weight)


class Booster(InnerCVEstimator, ABC):
    """Gradient boosting by a library, with early stopping on inner folds.

    The categorical columns of a DataFrame, and NaN, are passed to the library as such.

    Args:
        n_estimators: The number of boosting rounds. With early stopping, only the maximum.
        early_stopping_rounds: Stop after this many rounds with no lower validation loss.
            None disables early stopping.
        refit: Whether to train the selected number of rounds again on all rows. With "final",
            a sweep refits only the final model, not those of the folds.
        random_state: The seed of the library and of the default inner folds.
        n_jobs: The number of threads, within joblib's limit. None means 1.
        **parameters: Any parameter of the library, by any of its aliases.

    Attributes:
        booster_: The library's fitted model.
        n_trees_: Its number of rounds.
        losses_: The validation loss after each round, for each inner fold.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [POSITIVE_INTEGER],
        "early_stopping_rounds": [NON_NEGATIVE_INTEGER, None],
        "refit": ["boolean", StrOptions({"final"})],
        "learning_rate": [POSITIVE_REAL, None],
    }

    def __init__(
        self,
        n_estimators: int = 2000,
        early_stopping_rounds: int | None = 30,
        refit: bool | str = True,
        random_state: int | None = None,
        n_jobs: int | None = None,
        **parameters: Any,
    ) -> None:
        self.n_estimators = n_estimators
        self.early_stopping_rounds = early_stopping_rounds
        self.refit = refit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.parameters = parameters

    @staticmethod
    @abstractmethod
    def get_library_parameters() -> dict[str, str]:
        """Map each parameter name and alias of the library to its canonical name."""

    @abstractmethod
    def supports_truncation(self) -> bool:
        """Return whether a model's first trees equal a model trained for fewer rounds."""

    @abstractmethod
    def _train_booster(
        self, parameters: dict[str, Any], data: BoosterData, validation: BoosterData | None
    ) -> tuple[Any, np.ndarray | None]:
        """Train on `data`. Return the model, and its loss on `validation` after each round."""

    @abstractmethod
    def _truncate_booster(self, booster: Any, round_count: int) -> Any:
        """Return a copy of the library's model `booster` with its first `round_count` rounds."""

    @abstractmethod
    def _predict_matrix(self, X: Any) -> np.ndarray:
        """Return values or probabilities for `X`; for two classes, possibly only the second's."""

    @abstractmethod
    def _compute_gains(self) -> np.ndarray:
        """Return the unnormalized importance of each feature."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        # A subclass's constructor may name further parameters, or take no keywords for the library.
        parameters = super().get_params(deep)
        if inspect.getfullargspec(type(self).__init__).varkw:
            return self._get_booster_params() | parameters
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set `parameters`. Those that no constructor names go to the library."""
        attribute_names = (*COMMON_PARAMETERS, *self._get_param_names())
        for name, value in parameters.items():
            if name in attribute_names:
                setattr(self, name, value)
            if name in self.parameters or name not in attribute_names:
                self.parameters = self.parameters | {name: value}
        return self

    def _get_booster_params(self) -> dict[str, Any]:
        """Return the arguments of `Booster.__init__`, without those that a subclass adds."""
        return {name: getattr(self, name) for name in COMMON_PARAMETERS} | self.parameters

    def get_canonical_params(self) -> dict[str, Any]:
        """Return the parameters by canonical name. Of two aliases, the later one applies."""
        names = self.get_library_parameters()
        return {names.get(name, name): value for name, value in self._get_booster_params().items()}

    def _validate_params(self) -> None:
        class_name = type(self).__name__
        for name in self.parameters:
            if name not in self.get_library_parameters():
                raise InvalidParameterError(f"{class_name} has no parameter '{name}'.")
        parameters = self.get_canonical_params()
        validate_parameter_constraints(self._parameter_constraints, parameters, class_name)
        if parameters["early_stopping_rounds"] is True:  # it would count as 1
            raise InvalidParameterError(
                f"The 'early_stopping_rounds' parameter of {class_name} must be an int or None. "
                "Got True instead."
            )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cv: InnerCV | None = None) -> Self:
        """Fit on `X`, `y` and `sample_weight`. `cv` selects the rows for early stopping."""
        self._validate_params()
        data = self._validate_training_data(X, y, sample_weight)
        parameters = {
            name: value
            for name, value in self.get_canonical_params().items()
            if value is not None and name not in ("refit", *CATEGORICAL_PARAMETERS)
        }
        parameters["n_jobs"] = self._get_thread_count()
        patience = parameters.pop("early_stopping_rounds", 0)
        self.losses_: list[np.ndarray] = []
        if patience and self.supports_truncation():
            fold_parameters = parameters | {"early_stopping_rounds": patience}
            for fold in self._select_folds(resolve_cv(cv, data.y, self.random_state), data.y):
                booster, losses = self._train_booster(fold_parameters, *map(data.take, fold))
                self.losses_.append(np.asarray(losses))
        self.n_trees_ = self._select_round_count(parameters["n_estimators"])
        if patience and not self.supports_truncation():
            warnings.warn(
                f"This boosting mode does not support early stopping, so it trains {self.n_trees_} "
                "rounds. To use n_estimators, set early_stopping_rounds=null.",
                stacklevel=1,
            )
        if self.losses_ and not self.refit:
            self.booster_ = self._truncate_booster(booster, self.n_trees_)
        else:
            parameters["n_estimators"] = self.n_trees_
            self.booster_, _ = self._train_booster(parameters, data, None)
        return self

    def truncate_trees(self, n_estimators: int) -> Self:
        """Return the fitted model that the smaller `n_estimators` would have produced."""
        model = copy.copy(self)
        model.n_estimators = n_estimators
        model.n_trees_ = self._select_round_count(n_estimators)
        model.losses_ = [losses[:n_estimators] for losses in self.losses_]
        if model.n_trees_ < self.n_trees_:
            model.booster_ = self._truncate_booster(self.booster_, model.n_trees_)
        return model

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total gain."""
        check_is_fitted(self)
        gains = np.asarray(self._compute_gains(), float)
        return gains / (gains.sum() or 1)

    def _select_folds(self, cv: InnerCV, y: np.ndarray) -> list[Fold]:
        """Return one fold of `cv`, or several if `y` is small, since one would be too noisy."""
        if len(y) < MIN_EARLY_STOPPING_ROWS:
            return []
        folds = []
        n_splits = 10 if len(y) >= LARGE_TABLE_ROWS else 5
        for train, validation in replace(cv, n_splits=n_splits).split():
            if is_classifier(self):  # the libraries require every class in the training rows
                is_new_class = ~np.isin(y[validation], y[train])
                train = np.append(train, validation[is_new_class])
                validation = validation[~is_new_class]
                if len(np.unique(y[train])) < len(self.classes_):
                    continue
            if len(validation) and np.ptp(y[train]):
                folds.append((train, validation))
            if sum(len(indices) for _, indices in folds) >= MIN_VALIDATION_ROWS:
                break
        return folds[: MAX_FOLD_COUNT if self.refit else 1]

    def _select_round_count(self, max_rounds: int) -> int:
        """Return the number of rounds that `losses_` support, at most `max_rounds`."""
        if self.losses_:
            best_count = np.mean([losses[:max_rounds].argmin() + 1 for losses in self.losses_])
            return min(max_rounds, round(best_count * (REFIT_TREE_FACTOR if self.refit else 1)))
        if self.get_canonical_params()["early_stopping_rounds"]:
            return min(max_rounds, FALLBACK_TREE_COUNT)
        return max_rounds

    def _get_thread_count(self) -> int:
        """Return `n_jobs` within joblib's limit, which is 1 in a sweep's worker."""
        return effective_n_jobs(self.get_canonical_params()["n_jobs"] or 1)

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any) -> BoosterData:
        """Check and convert `X`, `y` and `sample_weight`, and record classes and categories."""
        X = self._validate_features(X, reset=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        assert_all_finite(y, input_name="y")
        if is_classifier(self):
            self.classes_, y = encode_classes(y)
        self.categories_ = self._find_categories(X)
        weight = None if sample_weight is None else check_sample_weight(sample_weight, X)
        return BoosterData(self._to_matrix(X), y, weight)

    def _validate_features(self, X: Any, reset: bool) -> Any:
        """Check `X`, and record its columns if `reset`. A DataFrame keeps its dtypes."""
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=isinstance(X, pd.DataFrame),
            accept_sparse="csr",
            accept_large_sparse=False,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )

    def _find_categories(self, X: Any) -> dict[int, pd.Index]:
        """Return the categories of each categorical column of `X`, by column index."""
        if sparse.issparse(X):
            return {}
        table = pd.DataFrame(X, copy=False)
        indices = {index for index, dtype in enumerate(table.dtypes) if dtype.kind == "O"}
        for name, keys in self.parameters.items():
            if name in CATEGORICAL_PARAMETERS and refers_to_columns(name, keys):
                indices.update(
                    table.columns.get_loc(key) if isinstance(key, str) else key for key in keys
                )
        return {
            index: table.iloc[:, index].astype("category").cat.categories
            for index in sorted(indices)
        }

    def _get_categorical_indices(self) -> list[int]:
        """Return the indices of the columns that the library treats as categorical.

        The libraries constrain only numeric features, so a categorical column with a monotone
        constraint is passed as its codes.
        """
        constraints = self.get_canonical_params().get("monotone_constraints")
        if not isinstance(constraints, list | tuple):
            return list(self.categories_)
        constrained_indices = np.flatnonzero(constraints)
        return [index for index in self.categories_ if index not in constrained_indices]

    def _to_matrix(self, X: Any) -> Any:
        """Convert `X` to floats: categories to codes, dates to seconds, missing values to NaN."""
        if sparse.issparse(X):
            return sparse.csr_matrix(X)
        if not (isinstance(X, pd.DataFrame) or self.categories_):
            return np.asarray(X, float)
        matrix = np.empty(X.shape)
        for index, (_, column) in enumerate(pd.DataFrame(X).items()):
            if index in self.categories_:
                codes = self.categories_[index].get_indexer(column)
                matrix[:, index] = np.where(codes < 0, np.nan, codes)
            elif column.dtype.kind == "M":
                matrix[:, index] = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
            else:
                matrix[:, index] = column.to_numpy(float, na_value=np.nan)
        return matrix

    def _compute_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._validate_features(X, reset=False)
        return np.asarray(self._predict_matrix(self._to_matrix(X)), float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class BoostedClassifier(ArgmaxPredictMixin, Booster):
    def predict_proba(self, X: Any) -> np.ndarray:
        outputs = self._compute_outputs(X)
        if outputs.ndim == 1:
            return np.column_stack([1 - outputs, outputs])
        return outputs / outputs.sum(axis=1, keepdims=True)  # float32 outputs do not sum to 1


class BoostedRegressor(RegressorMixin, Booster):
    def predict(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)
