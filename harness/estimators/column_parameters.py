"""The estimator parameters that refer to columns."""

from typing import Any

from harness.estimators.composition import iter_input_estimators

MONOTONE_PARAMETERS = (
    "monotonic_cst",
    "monotone_constraints",
    "monotone_constraint",
    "mc",
)
INTERACTION_PARAMETERS = ("interaction_cst", "interaction_constraints")
CATEGORICAL_PARAMETERS = (
    "categorical_features",
    "categorical_feature",
    "categorical_column",
    "cat_features",
    "cat_feature",
    "cat_column",
)
SUBSET_PARAMETERS = (*CATEGORICAL_PARAMETERS, "ignored_features")
# Each of these has one value per column. This is the value of a column that it does not name.
DEFAULT_BY_VECTOR_PARAMETER = {
    **dict.fromkeys(MONOTONE_PARAMETERS, 0),
    **dict.fromkeys(("feature_weights", "feature_contri", "feature_contrib"), 1),
    **dict.fromkeys(("feature_penalty", "fc", "fp"), 1),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0),
    **dict.fromkeys(("first_feature_use_penalties", "per_object_feature_penalties"), 0),
    "max_bin_by_feature": 255,
}
COLUMN_PARAMETERS = frozenset(
    (*DEFAULT_BY_VECTOR_PARAMETER, *INTERACTION_PARAMETERS, *SUBSET_PARAMETERS)
)
KEYWORD_VALUES = ("auto", "from_dtype", "pairwise", "no_interactions", "")


def refers_to_columns(name: str, value: Any) -> bool:
    """Return whether the parameter `name` refers to particular columns when it has `value`."""
    is_keyword = isinstance(value, str) and value in KEYWORD_VALUES
    return name in COLUMN_PARAMETERS and value is not None and not is_keyword


def find_column_parameters(estimator: Any) -> set[str]:
    """Return the names of the parameters by which `estimator` refers to its input columns."""
    return {
        name
        for _, nested_estimator in iter_input_estimators(estimator)
        for name, value in nested_estimator.get_params(deep=False).items()
        if refers_to_columns(name, value)
    }
