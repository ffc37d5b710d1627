"""Pass sample weights to an estimator, and to the models inside a pipeline or an ensemble."""

import inspect
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from harness.estimators.composition import is_estimator


class UnusedWeightWarning(UserWarning):
    """`dataset.weight` is set, but an estimator or a metric cannot use it."""


def fit_weighted(
    estimator: Any, data: tuple[Any, ...], weight: np.ndarray | None, **options: Any
) -> None:
    """Fit `estimator` on `data` with `weight` and `options`. Warn of models that take no weight."""
    if weight is not None:
        weight = weight.copy()  # other jobs use the same array
        nested = [value for value in estimator.get_params().values() if is_estimator(value)]
        # Some estimators, such as AdaBoost, accept weights but reject routing.
        with suppress(NotImplementedError, UnsetMetadataPassedError):
            if nested and _fit_with_routing(estimator, nested, data, weight):
                return
        if keyword := _find_weight_keyword(estimator):
            options[keyword] = weight
        else:
            _warn_unweighted([estimator])
    estimator.fit(*data, **options)


def accepts_fit_parameter(estimator: Any, name: str) -> bool:
    """Return whether `estimator.fit` takes `name`, or forwards it to a base class that does."""
    for base in type(estimator).__mro__:
        if "fit" in vars(base):
            parameters = inspect.signature(base.fit).parameters  # type: ignore[attr-defined]
            if name in parameters:
                return True
            if all(value.kind is not value.VAR_KEYWORD for value in parameters.values()):
                return False
    return False


def _fit_with_routing(
    estimator: Any, nested: list[Any], data: tuple[Any, ...], weight: np.ndarray
) -> bool:
    """Fit `estimator` with metadata routing. Return False if nothing would consume `weight`."""
    components = [estimator, *nested]
    # A scaler or an encoder is fitted without weights, as the steps of `preprocess` are.
    models = [c for c in components if hasattr(c, "predict") or hasattr(c, "fit_predict")]
    with config_context(enable_metadata_routing=True):
        for component in components:
            for method in ("fit", "score"):
                set_request: Any = getattr(component, f"set_{method}_request", None)
                with suppress(TypeError):  # the method, or its `sample_weight`, does not exist
                    set_request(sample_weight=any(component is model for model in models))
        if not _consumes_weight(estimator):
            return False
        estimator.fit(*data, sample_weight=weight)
        # Bagging samples rows in proportion to their weights, so its members need none.
        if not hasattr(estimator, "estimators_samples_"):
            _warn_unweighted([model for model in models if not _consumes_weight(model)])
    return True


def _consumes_weight(estimator: Any) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def _find_weight_keyword(estimator: Any) -> str | None:
    """Return the parameter of `estimator.fit` that takes sample weights without routing."""
    if accepts_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, final_step = estimator.steps[-1]
        keyword = _find_weight_keyword(final_step)
        return keyword and f"{name}__{keyword}"
    if members := getattr(estimator, "estimators", None):  # voting and stacking
        keywords = {_find_weight_keyword(member) for _, member in members if is_estimator(member)}
        return "sample_weight" if keywords == {"sample_weight"} else None
    # A search and a TransformedTargetRegressor forward their keyword arguments.
    wrapped = getattr(estimator, "regressor", None)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        wrapped = estimator.estimator
    return _find_weight_keyword(wrapped) if is_estimator(wrapped) else None


def _warn_unweighted(models: list[Any]) -> None:
    if models:
        names = ", ".join(dict.fromkeys(type(model).__name__ for model in models))
        # The finding `unweighted-fit` looks for "takes no weights" in the stored warnings.
        message = f"{names} takes no weights: it is fitted without, and scored with them."
        warnings.warn(message, UnusedWeightWarning, stacklevel=1)
