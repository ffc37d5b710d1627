import numpy as np
import pytest

from harness.core.predictions import Predictions
from harness.jobs.ensemble.ensemble_selection import (
    MAX_MEMBER_COUNT,
    _compute_clip_radii,
    blend_predictions,
    cross_fit_weights,
)
from tests.support.jobs import make_plan


def plan_blend(*overrides):
    plan = make_plan("dataset=diabetes", "algorithm=ridge,tree,blend", *overrides)
    blend = plan.example_jobs[0]
    return blend, plan.split_data[blend.data_key]


def fit_weights(blend, data, outputs):
    """Return the weights by split for members whose predictions of all rows are `outputs`."""
    predictions = [
        {
            index: Predictions(fold.held_out, output[fold.held_out])
            for index, fold in enumerate(data.splits.folds)
        }
        for output in outputs
    ]
    blend = blend.replace_spec(members=blend.spec.members[-1:] * len(outputs))
    candidates = [range(len(outputs))] * len(data.splits.parts)
    return cross_fit_weights(blend, data.dataset, data.splits.parts, predictions, candidates)


def fit_similar_members(member_count):
    blend, data = plan_blend()
    y = data.dataset.y
    rng = np.random.default_rng(0)
    outputs = y + rng.normal(0, 50, len(y)) + rng.normal(0, 2, (member_count, len(y)))
    return fit_weights(blend, data, outputs)[-1].members


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_fold_weights_ignore_fold_rows(repeat_count):
    blend, data = plan_blend(f"split.repeats={repeat_count}")
    y = data.dataset.y
    outputs = y + np.random.default_rng(0).normal(0, 50, (4, len(y)))
    original = fit_weights(blend, data, outputs)
    rows = data.splits.folds[0].held_out
    outputs[3, rows] = y[rows]

    altered = fit_weights(blend, data, outputs)

    assert altered[0] == original[0]
    assert altered[-1] != original[-1]


def test_weights_average_independent_errors():
    blend, data = plan_blend()
    y = data.dataset.y
    noise = np.random.default_rng(0).normal(0, 30, (3, len(y)))
    outputs = [y + noise[0], y + noise[1], 100 * noise[2]]
    rows = data.splits.folds[0].held_out
    predictions = {index: Predictions(rows, output[rows]) for index, output in enumerate(outputs)}

    weights = fit_weights(blend, data, outputs)

    final_weights = {member.member_index: member.weight for member in weights[-1].members}
    assert final_weights == pytest.approx({0: 0.5, 1: 0.5}, abs=0.1)
    assert np.std(blend_predictions(weights[0], data.dataset, predictions).values - y[rows]) < 26


@pytest.mark.parametrize(("is_accurate", "expected_radius"), [(True, 100), (False, 1)])
def test_clip_radius_admits_only_accurate_outliers(is_accurate, expected_radius):
    deviations = np.where(np.arange(400) < 2, 100.0, 1.0)
    table = np.array([0 * deviations, deviations])
    y = deviations * is_accurate

    radii = _compute_clip_radii(
        table, table[0], np.array([0.5, 0.5]), lambda values: ((values - y) ** 2).mean()
    )

    assert radii.tolist() == [0, expected_radius]


def test_similar_members_get_equal_weights():
    weights = [member.weight for member in fit_similar_members(4)]

    assert weights == pytest.approx([0.25] * 4, abs=0.1)


def test_member_count_is_limited():
    assert len(fit_similar_members(30)) == MAX_MEMBER_COUNT == 10
