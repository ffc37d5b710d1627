"""Computes the effects of the original features on a model, within a budget of predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.inspection.associations import AssociationTests
from harness.inspection.context import EffectInputs
from harness.inspection.explanation import MAX_EFFECTS, FeatureEffect
from harness.inspection.importance import compute_importances
from harness.inspection.partial_dependence import GRID_SIZE, add_partial_dependence
from harness.inspection.subsets import rank_features_by_association, sample_indices

# The rows to predict for all permutations: about as many as one job predicts, within these bounds.
PREDICTIONS_PER_ROW = 4
PREDICTION_COUNT_BOUNDS = (5_000, 30_000)
IMPORTANCE_ROW_BOUNDS = (20, 1_500)
PARTIAL_DEPENDENCE_ROW_BOUNDS = (10, 100)
MAX_FEATURES = 40
MAX_PERMUTATIONS = 10
# On fewer test rows, the ranking of the features by their increase in error is mostly noise.
MIN_TEST_ROWS = 1_000
# An importance of this many standard errors on test rows needs no test of association.
CONCLUSIVE_Z_SCORE = 4


def compute_effects(
    inputs: EffectInputs, max_predictions: int
) -> tuple[list[FeatureEffect], int, bool]:
    """Compute the importance and partial dependence of the features, in about `max_predictions`.

    Returns:
        The effects in descending order of importance, the number of rows that were permuted, and
        whether importance is the increase in test error. With too few test rows it is the change
        in the predictions, which training rows can measure too.
    """
    dataset = inputs.dataset
    names = rank_features_by_association(dataset, np.arange(len(dataset.features)))[:MAX_FEATURES]
    tests = None if inputs.get_targets is None else AssociationTests(dataset, names)
    correlated = tests.find_correlated_features() if tests else {}
    names = [name for name in names if not any(name in group for group in correlated.values())]

    max_budget = max_predictions * 2 // 3  # The remainder is for partial dependence.
    default_budget = np.clip(PREDICTIONS_PER_ROW * len(dataset.features), *PREDICTION_COUNT_BOUNDS)
    budget = min(int(default_budget), max_budget)
    row_count = int(np.clip(budget / len(names), *IMPORTANCE_ROW_BOUNDS))
    split = inputs.splits.final
    is_error_based = min(row_count, len(split.held_out)) >= MIN_TEST_ROWS
    rows = split.held_out if is_error_based else np.union1d(split.train, split.held_out)
    rows = rows[np.random.default_rng(0).permutation(sample_indices(len(rows), row_count))]
    permutation_count = np.clip(
        budget / len(names) / len(rows), 1, min(MAX_PERMUTATIONS, len(rows))
    )
    groups = [(name, *correlated.get(name, ())) for name in names]
    effects = compute_importances(inputs, rows, groups, int(permutation_count), is_error_based)

    top_effects = [effect for effect in effects[:MAX_EFFECTS] if effect.importance > 0]
    if tests:
        top_effects = _flag_unrelated(top_effects, tests, is_error_based)
    else:  # The partial dependence of cluster labels is a step function, which needs more rows.
        budget = max_budget
    curve_row_count = np.clip(budget / 2 / MAX_EFFECTS / GRID_SIZE, *PARTIAL_DEPENDENCE_ROW_BOUNDS)
    curve_rows = rows[: int(curve_row_count)]
    effects[: len(top_effects)] = add_partial_dependence(
        inputs, curve_rows, top_effects, correlated
    )
    return effects, len(rows), is_error_based


def _flag_unrelated(
    effects: Sequence[FeatureEffect], tests: AssociationTests, is_error_based: bool
) -> list[FeatureEffect]:
    """Flag those of `effects` that `tests` do not confirm, since a model can overfit to noise."""

    def is_unrelated(effect: FeatureEffect) -> bool:
        is_conclusive = effect.importance > CONCLUSIVE_Z_SCORE * effect.standard_error
        if not effect.is_significant or (is_error_based and is_conclusive):
            return False
        others = [other.column for other in effects if other is not effect]
        return not tests.is_related(effect.column, others)

    return [replace(effect, is_unrelated=is_unrelated(effect)) for effect in effects]
