"""Permutation importance of the original features, in terms of squared error."""

import math
from collections.abc import Sequence

import numpy as np

from harness.inspection.context import EffectInputs
from harness.inspection.explanation import FeatureEffect


def compute_importances(
    inputs: EffectInputs,
    rows: np.ndarray,
    groups: Sequence[Sequence[str]],
    permutation_count: int,
    is_error_based: bool,
) -> list[FeatureEffect]:
    """Return an effect for each of `groups`, in descending order of importance.

    Args:
        inputs: The model and its data.
        rows: The indices of the rows to permute, in random order.
        groups: The features to permute together. The first of each group names its effect.
        permutation_count: The number of permutations of each group.
        is_error_based: Whether to measure the error against the targets, or else against the
            model's original predictions.
    """
    table = inputs.dataset.features.take(rows).reset_index(drop=True)
    baseline = inputs.predict(table)
    targets = inputs.get_targets(rows) if inputs.get_targets and is_error_based else baseline
    # Since `rows` are in random order, a cyclic shift is a random permutation with no fixed point.
    orders = [np.roll(np.arange(len(rows)), 1 + shift) for shift in range(permutation_count)]
    variants = [
        {name: table[name].array[order] for name in group} for group in groups for order in orders
    ]
    squared_distances = [
        [((predictions - reference) ** 2).sum(axis=1) for reference in (targets, baseline)]
        for predictions in inputs.predict_variants(table, variants)
    ]
    shape = (len(groups), permutation_count, 2, len(rows))
    errors, changes = np.reshape(squared_distances, shape).mean(axis=1).swapaxes(0, 1)

    weights = inputs.dataset.get_weights(rows)
    weights = weights / (weights.mean() or 1)
    increases = (errors - ((baseline - targets) ** 2).sum(axis=1)) * weights
    influences = changes @ weights
    influences /= influences.sum() or 1
    effects = [
        FeatureEffect(
            column=name,
            importance=float(increase.mean()),
            standard_error=float(increase.std() / math.sqrt(len(rows))),
            influence=float(influence),
            correlated_features=others,
        )
        for (name, *others), increase, influence in zip(groups, increases, influences, strict=True)
    ]
    return sorted(effects, key=lambda effect: -effect.importance)
