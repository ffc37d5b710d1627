"""Inspects what a composite estimator (a pipeline, a search, an ensemble) does with its input."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline

# These parameters hold estimators that receive predictions or the target, not the table.
NON_INPUT_PARAMETERS = ("final_estimator", "transformer")
LIBRARY_PACKAGES = ("sklearn", "harness", "lightgbm", "xgboost", "catboost")


def is_estimator(value: Any) -> bool:
    """Return whether `value` is an estimator instance."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def iter_input_estimators(estimator: Any) -> Iterator[tuple[str, Any]]:
    """Yield `estimator` and each nested estimator that receives the same input.

    Each comes with the prefix that its parameters have in `estimator.get_params()`.
    """
    yield "", estimator
    if has_transformers(estimator) or _has_only_scalar_attributes(estimator):
        return
    for name, value in estimator.get_params().items():
        if "__" not in name and name not in NON_INPUT_PARAMETERS and is_estimator(value):
            for prefix, nested_estimator in iter_input_estimators(value):
                yield f"{name}__{prefix}", nested_estimator


def _has_only_scalar_attributes(estimator: Any) -> bool:
    """Return whether `estimator` cannot be composite. This is far cheaper than `get_params`."""
    values = getattr(estimator, "__dict__", {}).values()
    return bool(values) and all(isinstance(value, str | int | float | None) for value in values)


def has_transformers(estimator: Any) -> bool:
    """Return whether `estimator` is a pipeline with a step before its last one."""
    return isinstance(estimator, Pipeline) and len(estimator.steps) > 1


def find_pipelines(estimator: Any) -> list[Pipeline]:
    """Return the pipelines with transformers that receive the input of `estimator`."""
    return [nested for _, nested in iter_input_estimators(estimator) if has_transformers(nested)]


def iter_steps(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that `estimator` applies in sequence, flattening nested pipelines."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from iter_steps(step)
    elif is_estimator(estimator):
        yield estimator


def find_first_steps(estimator: Any) -> list[Any]:
    """Return the transformers in `estimator` that receive its input."""
    return [step for pipeline in find_pipelines(estimator) for step in _iter_first_steps(pipeline)]


def _iter_first_steps(transformer: Any) -> Iterator[Any]:
    """Yield the steps of `transformer` that read its input: one for each branch of a union."""
    first_step = next(iter_steps(transformer), None)
    if isinstance(first_step, FeatureUnion):
        for _, branch in first_step.transformer_list:
            yield from _iter_first_steps(branch)
    else:
        yield first_step


def find_column_selections(estimator: Any) -> list[Any]:
    """Return the names, indices, slices and masks by which `estimator` selects input columns."""
    return [
        selection
        for step in find_first_steps(estimator)
        if isinstance(step, ColumnTransformer)
        for _, transformer, selection in step.transformers
        if transformer != "drop" and not callable(selection)
    ]


def has_decision_rule(estimator: Any) -> bool:
    """Return whether the classifier `estimator` sets its own threshold or overrides `predict`."""
    *_, classifier = iter_steps(estimator)
    if isinstance(classifier, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return True
    packages = [
        base.__module__.partition(".")[0]
        for base in type(classifier).__mro__
        if "predict" in vars(base)
    ]
    return len(packages) > 1 and packages[0] not in LIBRARY_PACKAGES
