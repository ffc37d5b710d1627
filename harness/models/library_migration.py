"""Upgrades the pickled state of scikit-learn 1.9 and SciPy 1.17 to the installed versions."""

import inspect
from typing import Any, Self

import numpy as np
from scipy.interpolate import BSpline
from sklearn.base import BaseEstimator
from sklearn.ensemble._forest import BaseForest
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, Tree

NOT_CATEGORICAL = -1  # in `Tree.n_categories`
LEAF_SPLIT_KIND = -1
CATEGORICAL_ATTRIBUTES = (
    "is_categorical_",
    "_categorical_encoder",
    "_categorical_counts",
    "_preprocessor",
)


class MigratingTree(Tree):
    """Unpickles a tree from before categorical splits, and pickles as a plain `Tree`."""

    def __new__(cls, feature_count: int, classes: Any, output_count: int, *categories: Any) -> Self:
        categories = categories or (np.full(feature_count, NOT_CATEGORICAL, np.intp),)
        return super().__new__(cls, feature_count, classes, output_count, *categories)

    def __setstate__(self, state: dict[str, Any]) -> None:
        nodes = np.zeros(len(state["nodes"]), NODE_DTYPE)
        nodes["split_kind"][state["nodes"]["left_child"] == TREE_LEAF] = LEAF_SPLIT_KIND
        for field in state["nodes"].dtype.names:
            nodes[field] = state["nodes"][field]
        super().__setstate__({**state, "nodes": nodes})


class MigratingBSpline(BSpline):
    """Unpickles a spline whose state is a dict of attributes, and becomes a plain `BSpline`."""

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            values = {name.removeprefix("_"): value for name, value in state.items()}
            arguments = [values[name] for name in ("t", "c", "k", "extrapolate", "axis")]
            self.__dict__.update(vars(BSpline.construct_fast(*arguments)))
        else:
            super().__setstate__(state)
        self.__class__ = BSpline


def migrate_estimator(estimator: Any) -> None:
    """Add to `estimator` the attributes that it lacks, with values that keep its behaviour."""
    if not isinstance(estimator, BaseEstimator):
        return
    defaults: dict[str, Any] = {}
    for base in type(estimator).__mro__:
        if base.__module__.startswith("sklearn."):
            for name, parameter in inspect.signature(base).parameters.items():
                if parameter.default is not parameter.empty:
                    defaults[name] = parameter.default
            break
    if isinstance(estimator, BaseDecisionTree | BaseForest):
        defaults |= dict.fromkeys(("categorical_features", *CATEGORICAL_ATTRIBUTES))
    if isinstance(estimator, SplineTransformer) and hasattr(estimator, "bsplines_"):
        defaults["_unique_knot_mask"] = np.zeros(len(estimator.bsplines_), bool)
    for name, value in defaults.items():
        if not hasattr(estimator, name):
            setattr(estimator, name, value)
