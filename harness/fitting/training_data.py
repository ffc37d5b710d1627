"""The training rows of a split as an estimator receives them, with the positive class as 1."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.core.dataset import Dataset, Task
from harness.core.job import Job, TabularSpec
from harness.estimators.booster_base import Booster
from harness.estimators.inner_folds import InnerCV, InnerCVEstimator
from harness.estimators.log_target import LogScale
from harness.fitting.column_layout import ColumnLayout
from harness.fitting.early_stopping import route_validation_split
from harness.fitting.parameters import (
    LabelTranslator,
    build_column_translator,
    translate_parameters,
)
from harness.fitting.sample_weights import accepts_fit_parameter, fit_weighted
from harness.metrics.scoring import get_row_structure, take_optional


def get_class_key(estimator: Any) -> str:
    """Return "package.Class" for `estimator`. A subclass may behave differently, so it differs."""
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"


def copy_if_mutated(estimator: Any, matrix: Any) -> Any:
    """Return `matrix`, which other jobs also use, or a copy if `estimator` may write to it."""
    attributes = vars(estimator)
    is_forest = "n_estimators" in attributes and attributes.get("bootstrap") is not None
    is_read_only = (
        get_class_key(estimator).startswith(("sklearn.", "harness."))
        and all(attributes.get(name, True) for name in ("copy_X", "copy_x", "copy"))
        and (is_forest or attributes.keys().isdisjoint(("steps", "estimator", "estimators")))
    )
    return matrix if is_read_only else matrix.copy()


def build_inner_cv(job: Job, dataset: Dataset, rows: np.ndarray, strata: np.ndarray) -> InnerCV:
    """Build the cross-validator that splits `rows` as `job` splits `dataset`, by their `strata`."""
    structure = get_row_structure(dataset, rows, strata)
    splitter = str(job.settings.get("split._target_"))
    is_ordered = job.settings.get("split.method") == "ordered" or "TimeSeriesSplit" in splitter
    if is_ordered and structure.time is None:
        structure = replace(structure, time=rows)
    return InnerCV(structure, job.settings["seed"])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    dataset: Dataset
    matrix: Any
    y: np.ndarray
    weight: np.ndarray | None
    class_indices: (
        np.ndarray | None
    )  # the estimator's class i is `dataset.classes[class_indices[i]]`
    seed: int
    cv: InnerCV  # for early stopping
    log_scale: LogScale | None = None  # of `y`
    feature_names: tuple[str, ...] = ()  # of the columns of `matrix`

    @classmethod
    def from_rows(
        cls,
        job: Job[TabularSpec],
        dataset: Dataset,
        matrix: Any,
        feature_names: tuple[str, ...],
        rows: np.ndarray,
    ) -> TrainingSet:
        """Build the training set of `job` from `matrix`, which encodes `rows` of `dataset`."""
        assert dataset.y is not None
        y = dataset.y[rows]
        class_indices = None
        log_scale = None
        if job.task is Task.CLASSIFICATION:
            # Some libraries require consecutive class indices.
            class_indices = np.flatnonzero(np.bincount(y))
            y = class_indices.searchsorted(y)
            # Parameters such as `scale_pos_weight` and `monotonic_cst` refer to class 1.
            if dataset.positive_index == 0 and len(class_indices) == 2:
                class_indices = class_indices[::-1]
                y = 1 - y
        if job.spec.preprocessing.log_target:
            log_scale = LogScale.from_targets(y)
            y = log_scale.transform(y)
        return cls(
            dataset,
            matrix,
            y,
            take_optional(dataset.weight, rows),
            class_indices,
            job.settings["seed"],
            build_inner_cv(job, dataset, rows, y),
            log_scale,
            feature_names,
        )

    def build_estimator(self, job: Job[TabularSpec], is_final: bool = False) -> Any:
        """Copy the estimator of `job`, with its parameters in terms of this matrix and target.

        `is_final` is whether this is the fit of the stored model.
        """
        estimator = deepcopy(job.spec.estimator)  # `clone` rejects CatBoost's dict parameters
        if isinstance(estimator, Booster) and estimator.refit == "final":
            estimator.refit = is_final
        if self.class_indices is not None:
            translator = LabelTranslator(self.dataset.classes, self.class_indices.tolist())
            translate_parameters(estimator, translator)
        if not job.spec.preprocessing.steps:  # otherwise a column is an output of the last step
            layout = ColumnLayout(
                list(self.dataset.input_dtypes),
                list(self.dataset.features),
                self.feature_names,
                self.matrix,
            )
            translate_parameters(estimator, build_column_translator(estimator, layout))
        return estimator

    def fit(self, estimator: Any) -> Any:
        """Fit `estimator` in place, and return it."""
        np.random.seed(self.seed)  # for code that draws from NumPy's global generator
        options = {}
        if isinstance(estimator, InnerCVEstimator) and accepts_fit_parameter(estimator, "cv"):
            options["cv"] = self.cv
        data = (copy_if_mutated(estimator, self.matrix), self.y)
        with route_validation_split(self.cv):
            fit_weighted(estimator, data, self.weight, **options)
        return estimator
