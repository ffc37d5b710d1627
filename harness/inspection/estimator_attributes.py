"""Reads a fitted estimator's attributes by scikit-learn's conventions, for plots and values."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils import check_array

from harness.core.dataset import Dataset
from harness.core.job import Encoding
from harness.inspection.context import InspectionContext
from harness.inspection.subsets import get_targets, take_rows, to_dense
from harness.utils.feature_names import get_source_column

SCALE_DESCRIPTIONS = {
    "standard": "standardised features",
    "minmax": "features scaled to [0, 1]",
    None: "features in their original units",
}


@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: np.ndarray  # shape (outputs, terms)
    intercepts: np.ndarray
    terms: list[str]
    outputs: list[str]  # the target, or the class that a positive value predicts


def describe_input_scale(context: InspectionContext) -> str:
    """Describe the units of `context.matrix`."""
    preprocessing = context.job.spec.preprocessing
    if preprocessing.steps:
        return f"the output of the '{preprocessing.steps[-1][0]}' step"
    is_scaled = preprocessing.encode and preprocessing.encoding is not Encoding.NATIVE
    return SCALE_DESCRIPTIONS[preprocessing.scale if is_scaled else None]


def get_output_names(context: InspectionContext, count: int) -> list[str]:
    """Name the estimator's `count` outputs. A binary classifier's is its second class."""
    dataset = context.dataset
    if dataset.classes:
        indices = context.class_indices
        if indices is None:
            indices = range(len(dataset.classes))
        names = [str(dataset.classes[int(index)]) for index in indices]
        if count == 1 and len(names) == 2:
            return names[1:]
        if hasattr(context.estimator, "n_support_"):  # libsvm is one-versus-one.
            names = [f"{first} against {second}" for first, second in combinations(names, 2)]
    else:
        target = dataset.target or "target"
        names = [f"log({target})" if context.job.spec.preprocessing.log_target else target]
    return names if len(names) == count else [f"output {index}" for index in range(count)]


def get_input_names(context: InspectionContext, count: int) -> list[str]:
    """Name the estimator's `count` inputs, or number them if the names do not match."""
    names = list(context.feature_names)
    if hasattr(context.estimator, "get_term_names"):
        names = context.estimator.get_term_names(names)
    return names if len(names) == count else [f"term {index}" for index in range(count)]


def get_linear_model(context: InspectionContext) -> LinearModel | None:
    """Return the `coef_` and `intercept_` of the estimator with their names, if it has them."""
    coefficients = getattr(context.estimator, "coef_", None)
    if coefficients is None:
        return None
    weights = np.atleast_2d(to_dense(coefficients))
    return LinearModel(
        weights,
        np.zeros(len(weights)) + np.ravel(getattr(context.estimator, "intercept_", 0.0)),
        get_input_names(context, weights.shape[1]),
        get_output_names(context, len(weights)),
    )


def is_svm_classifier(estimator: Any) -> bool:
    has_hinge_loss = getattr(estimator, "loss", None) in ("hinge", "squared_hinge")
    return hasattr(estimator, "classes_") and (
        has_hinge_loss or hasattr(estimator, "support_vectors_")
    )


def is_forest(estimator: Any) -> bool:
    """Return whether `estimator` averages trees that are each fitted on all features."""
    return (
        hasattr(estimator, "bootstrap")
        and not hasattr(estimator, "estimators_features_")
        and hasattr(getattr(estimator, "estimators_", [None])[0], "tree_")
    )


def get_feature_importances(context: InspectionContext) -> dict[str, float] | None:
    """Return the estimator's `feature_importances_`, summed by original column, if it has them."""
    estimator = context.estimator
    if is_forest(estimator):  # A forest's property spends far longer in joblib than on the sums.
        trees = [member.tree_ for member in estimator.estimators_]
        totals = np.sum([tree.compute_feature_importances() for tree in trees], axis=0)
        values = totals / (totals.sum() or 1)
    elif (values := getattr(estimator, "feature_importances_", None)) is None:
        return None
    columns = set(context.dataset.features.columns)
    importances: dict[str, float] = {}
    for name, value in zip(get_input_names(context, len(values)), values.tolist(), strict=True):
        column = get_source_column(name, columns)
        importances[column] = importances.get(column, 0.0) + value
    return importances


def get_training_history(estimator: Any) -> dict[str, np.ndarray]:
    """Return each metric that `estimator` recorded by epoch. Validation ones start with "val_"."""
    curves = getattr(estimator, "history_", None)
    if not isinstance(curves, dict):
        curves = {
            "loss": getattr(estimator, "loss_curve_", None),
            "val_score": getattr(estimator, "validation_scores_", None),
        }
    return {
        name: np.asarray(curve, dtype=float)
        for name, curve in curves.items()
        if curve is not None and len(curve)
    }


def count_classes(dataset: Dataset) -> np.ndarray:
    assert dataset.y is not None
    return np.bincount(dataset.y, minlength=len(dataset.classes))


def compute_entropy(counts: np.ndarray) -> float:
    """Return the entropy of the class `counts`, in nats."""
    probabilities = counts[counts > 0] / counts.sum()
    return float(-(probabilities * np.log(probabilities)).sum())


def compute_out_of_bag_errors(context: InspectionContext, indices: np.ndarray) -> np.ndarray:
    """Return the error rate or RMSE of the first 1, 2, ... trees, on `context.matrix[indices]`."""
    forest = context.estimator
    is_classifier = bool(context.dataset.classes)
    matrix = check_array(
        take_rows(context.matrix, indices), "csr", dtype=np.float32, ensure_all_finite=False
    )
    targets = get_targets(context.dataset, context.split.train[indices])
    totals = np.zeros((len(indices), len(forest.classes_) if is_classifier else 1))
    vote_counts = np.zeros(len(indices))
    losses = np.zeros(len(indices))
    errors = np.full(len(forest.estimators_), np.nan)
    for tree_index, bag in enumerate(forest.estimators_samples_):
        rows = np.flatnonzero(np.bincount(bag, minlength=len(context.split.train))[indices] == 0)
        if len(rows):
            totals[rows] += forest.estimators_[tree_index].tree_.predict(matrix[rows])
            vote_counts[rows] += 1
            if is_classifier:
                losses[rows] = context.class_indices[totals[rows].argmax(axis=1)] != targets[rows]
            else:
                losses[rows] = (totals[rows, 0] / vote_counts[rows] - targets[rows]) ** 2
        if scored_count := np.count_nonzero(vote_counts):
            errors[tree_index] = losses.sum() / scored_count
    return errors if is_classifier else np.sqrt(errors)
