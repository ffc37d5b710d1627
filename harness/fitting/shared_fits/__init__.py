"""Shared fits: jobs that differ only in certain parameters do their common work once."""

from collections.abc import Hashable
from typing import Any

from harness.core.job import Job, TabularSpec
from harness.fitting.shared_fits.base import SharedFit
from harness.fitting.shared_fits.kernels import KernelFit
from harness.fitting.shared_fits.linear import ElasticNetFit, RidgeFit
from harness.fitting.shared_fits.neighbours import NeighboursFit
from harness.fitting.shared_fits.networks import CheckpointFit, MLPFit
from harness.fitting.shared_fits.tree_ensembles import (
    BoosterFit,
    ForestFit,
    GradientBoostingFit,
    HistogramBoostingFit,
)
from harness.fitting.training_data import TrainingSet, get_class_key

SHARED_FIT_CLASSES: dict[str, type[SharedFit]] = {
    class_key: fit_class
    for fit_class in (
        BoosterFit,
        CheckpointFit,
        ElasticNetFit,
        ForestFit,
        GradientBoostingFit,
        HistogramBoostingFit,
        KernelFit,
        MLPFit,
        NeighboursFit,
        RidgeFit,
    )
    for class_key in fit_class.class_keys
}


def get_sharing_key(job: Job[TabularSpec]) -> Hashable:
    """Return a key that is equal for `job` and the jobs that can share its fit."""
    estimator = job.spec.estimator
    fit_class = _select_fit_class(estimator)
    if fit_class is SharedFit:
        return job.identity
    fixed_values = tuple(
        _to_hashable(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in fit_class.varying_parameters
    )
    input_key = (job.data_key, job.spec.preprocessing.key, job.settings["seed"])
    return input_key, job.algorithm, get_class_key(estimator), fixed_values


def start_shared_fit(estimators: list[Any], training: TrainingSet) -> SharedFit:
    """Do the common work of `estimators`, whose jobs have one sharing key, on `training`."""
    fit_class = _select_fit_class(estimators[0])
    if not fit_class.supports_data(estimators[0], training):
        fit_class = SharedFit
    return fit_class(estimators, training)


def estimate_fit_memory(job: Job[TabularSpec], row_count: int, class_count: int) -> int:
    """Return the approximate bytes that a fit of `job` holds, besides copies of its matrix."""
    fit_class = SHARED_FIT_CLASSES.get(get_class_key(job.spec.estimator), SharedFit)
    return fit_class.estimate_memory(job.spec.estimator, row_count, class_count)


def _select_fit_class(estimator: Any) -> type[SharedFit]:
    fit_class = SHARED_FIT_CLASSES.get(get_class_key(estimator), SharedFit)
    return fit_class if fit_class.supports_parameters(estimator) else SharedFit


def _to_hashable(value: Any) -> Hashable:
    """Return the repr of a scalar `value`. Any other repr may omit state, so use the identity."""
    if isinstance(value, dict):
        return "dict", _to_hashable(list(value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(_to_hashable, value))
    return repr(value) if isinstance(value, str | int | float | None) else id(value)
