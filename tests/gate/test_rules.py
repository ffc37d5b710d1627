import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.dataset import RanksOn, Task
from tests.support.checks import get_states, run_gate
from tests.support.runs import CV, HOLDOUT, make_failed_run, make_kmeans_runs, make_run

RMSE = {"metric": "rmse", "task": Task.REGRESSION, "lower_is_better": ("rmse",)}
R2 = {"metric": "r2", "task": Task.REGRESSION}
GRID_SCORES = st.dictionaries(st.integers(1, 6), st.floats(0.1, 0.9), min_size=1)


def make_grid(score_by_c, params=(), **fields):
    """Make an SVM run for each value of C in `score_by_c`, with the other `params`."""
    swept_keys = ("algorithm.C",) if len(score_by_c) > 1 else ()
    return [
        make_run("svm", score, {"C": c, **dict(params)}, swept_keys=swept_keys, **fields)
        for c, score in score_by_c.items()
    ]


def make_clustering_runs(silhouette, **fields):
    return make_kmeans_runs({1: 100, 2: 40}, None, {2: silhouette}, **fields)


@pytest.mark.parametrize(
    ("old_score", "new_score", "fields", "options", "expected"),
    [
        (0.9, 0.89, {}, {}, "ok"),
        (0.9, 0.889, {}, {}, "worse"),
        (0.9, 0.92, {}, {}, "better"),
        (0.9, [0.99, 0.99, 0.99, 0.99, 0.4], {}, {}, "worse"),  # not statistically significant
        (0.9, 0.85, {}, {"tolerance": 0.06}, "ok"),
        (0.9, 0.85, {}, {"tolerance": 0.06, "tolerances": {"accuracy": "5%"}}, "worse"),
        (0.9, 0.8999, {}, {"tolerance": 0}, "worse"),
        (0.9, 0.5, {}, {"tolerances": {"accuracy": None}}, "ok"),
        (0.9, 0.8, {"split_info": HOLDOUT}, {}, "worse"),
        (0.9, 0.8, {"split_info": replace(HOLDOUT, ranks_on=RanksOn.TRAIN)}, {}, "worse"),
        (5e4, 5.05e4, RMSE, {}, "ok"),
        (5e4, 5.2e4, RMSE, {}, "worse"),
        (5e4, 4e4, RMSE, {}, "better"),
        ([1e-4] * 5, [2e-4] * 5, RMSE, {}, "worse"),
        ([1e-14] * 5, [3e-12] * 5, RMSE, {}, "ok"),
        (-2000.0, -2001.0, R2, {}, "ok"),
        ([-90, 90, 0, 50, -50], [-90, 90, -1, 50, -50], {"metric": "profit"}, {}, "ok"),
        (-100.0, -105.0, {"metric": "profit"}, {}, "worse"),
        (0.9, math.nan, {}, {}, "failed"),
        (5.0, math.inf, RMSE, {}, "failed"),
        (0.9, 0.9, {}, {"floors": {"accuracy": 0.91}}, "limit exceeded"),
        (0.9, 0.9, {}, {"floors": {"accuracy": 0.9, "r2": 1}}, "ok"),
        (5.0, 5.0, RMSE, {"floors": {"rmse": 4}}, "limit exceeded"),
        (0.9, 0.9, {}, {"max_gap": 0.04}, "limit exceeded"),
        (0.9, 0.9, {}, {"max_gap": 0.05}, "ok"),
        (5.0, 5.0, RMSE, {"max_gap": "50%"}, "limit exceeded"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_gate_state_for_score_change(old_score, new_score, fields, options, expected):
    before = make_run(score=old_score, **fields)
    after = make_run(score=new_score, **fields)

    result = run_gate([before], [after], **options)

    assert get_states(result) == {"knn": expected}
    assert result.exit_code == (expected not in ("ok", "better"))
    assert bool(result) == (result.exit_code == 0)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({1.0: 0.9}, {0.001: 0.5}, {"svm": "worse"}),
        ({1.0: 0.9}, {1: 0.9, 10: 0.95}, {"svm C=1": "ok", "svm C=10": "new"}),
        ({1.0: 0.9}, {0.1: 0.7, 0.2: 0.8}, {"svm C=0.2": "worse", "svm C=0.1": "new"}),
        ({1: 0.9, 10: 0.95}, {1: 0.9}, {"svm": "ok", "svm C=10": "missing"}),
        ({1: 0.9, 10: 0.95}, {0.001: 0.5}, {"svm": "worse", "svm C=1": "missing"}),
        (
            {1: 0.9, 10: 0.95},
            {1: 0.9, 20: 0.95},
            {"svm C=1": "ok", "svm C=10": "missing", "svm C=20": "new"},
        ),
        ({0.1: 0.8, 1: 0.9}, {0.1 + 2e-17: 0.8, 1: 0.9}, {"svm C=0.1": "ok", "svm C=1": "ok"}),
    ],
)
def test_gate_matches_changed_grid(before, after, expected):
    assert get_states(run_gate(make_grid(before), make_grid(after))) == expected


def test_gate_reports_unswept_parameter_change():
    result = run_gate(make_grid({1: 0.9, 10: 0.9}), make_grid({1: 0.9, 10: 0.5}, {"gamma": 9}))

    assert get_states(result) == {"svm C=1": "ok", "svm C=10": "worse"}
    assert result.outcomes[0].changes == ["algorithm.gamma went from default to 9"]


def test_gate_distinguishes_multiple_grids():
    def make_runs(linear_score, rbf_score):
        return [
            *make_grid({1: 0.7, 2: linear_score}, {"kernel": "linear"}),
            *make_grid({1: 0.7, 2: rbf_score}, {"kernel": "rbf"}),
        ]

    states = get_states(run_gate(make_runs(0.8, 0.9), make_runs(0.9, 0.8)))

    assert states["svm C=2 kernel=linear"] == "better"
    assert states["svm C=2 kernel=rbf"] == "worse"


@pytest.mark.slow
@given(GRID_SCORES, GRID_SCORES)
def test_gate_lists_each_job_once(before, after):
    outcomes = run_gate(make_grid(before), make_grid(after)).outcomes

    assert sorted(o.before.settings["algorithm.C"] for o in outcomes if o.before) == sorted(before)
    assert sorted(o.after.settings["algorithm.C"] for o in outcomes if o.after) == sorted(after)


@pytest.mark.slow
@given(GRID_SCORES)
def test_gate_passes_reordered_runs(scores):
    result = run_gate(make_grid(scores), make_grid(scores)[::-1], tolerance=0)

    assert set(get_states(result).values()) == {"ok"}


@pytest.mark.parametrize(("scores", "expected"), [((0.95, 0.85), "ok"), ((0.9, 0.8), "worse")])
def test_gate_averages_seeds(scores, expected):
    def make_runs(scores):
        return [
            make_run(score=score, settings={"seed": seed}, swept_keys=("seed",))
            for seed, score in enumerate(scores)
        ]

    assert get_states(run_gate(make_runs((0.85, 0.95)), make_runs(scores))) == {"knn": expected}


@pytest.mark.parametrize(
    ("trials", "expected"), [({3: 0.1, 4: 0.9}, "ok"), ({1: 0.8, 5: 0.8}, "worse")]
)
def test_gate_compares_best_search_trial(trials, expected):
    before = make_grid({1: 0.8, 2: 0.9}, is_trial=True)

    assert get_states(run_gate(before, make_grid(trials, is_trial=True))) == {"svm": expected}


def test_gate_compares_companion_metric():
    before, after = (
        make_run(metric="roc_auc", extra={"val_balanced_accuracy": score}) for score in (0.9, 0.5)
    )

    (outcome,) = run_gate([before], [after]).outcomes

    assert outcome.reasons[0].startswith("balanced_accuracy fell by 0.4")


@pytest.mark.parametrize(
    ("metric", "accuracy", "exit_code"),
    [("f1_macro", 0.9, 0), ("f1_macro", 0.5, 1), ("custom", 0.9, 3)],
)
def test_gate_compares_replaced_metric(metric, accuracy, exit_code):
    before = make_run(score=0.9, extra={"val_f1_macro": 0.8})
    after = make_run(score=0.8, metric=metric, extra={"val_accuracy": accuracy})

    assert run_gate([before], [after]).exit_code == exit_code


def test_gate_fails_only_new_nan_fold():
    run = make_run()
    nan_run = replace(run, fold_scores={"val_accuracy": (math.nan, 0.9, 0.9, 0.9, 0.9)})

    assert run_gate([run], [nan_run]).exit_code == 1
    assert run_gate([nan_run], [nan_run]).exit_code == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"split_info": replace(CV, digest="new")},
        {"data_digest": "new", "settings": {"dataset.target": "z"}},
        {"data_digest": "new", "settings": {"split.folds": 3}},
    ],
)
@pytest.mark.parametrize(("make_other_run", "exit_code"), [(make_run, 3), (make_failed_run, 1)])
def test_gate_incomparable_job_exit_code(fields, make_other_run, exit_code):
    before = [make_run(), make_run("svm")]
    after = [make_run(score=0.1, **fields), make_other_run("svm")]

    assert run_gate(before, after).exit_code == exit_code


@pytest.mark.parametrize(
    ("fold_scores", "exit_code"),
    [
        ([0.93, 0.83, 0.88, 0.86, 0.9], 0),  # beyond the tolerance, but within the noise
        ([0.73, 0.63, 0.68, 0.66, 0.7], 1),
        ([0.9, 0.9, 0.9, 0.9, -9], 1),  # The new variance must not mask the drop.
    ],
)
def test_gate_changed_data_allows_noise(fold_scores, exit_code):
    before = make_run(score=[0.85, 0.95, 0.9, 0.88, 0.92])
    after = make_run(score=fold_scores, data_digest="new")

    assert run_gate([before], [after]).exit_code == exit_code


@pytest.mark.parametrize(("score", "exit_code"), [(0.87, 0), (0.7, 1)])
def test_gate_holdout_noise_uses_interval(score, exit_code):
    def make_holdout_run(score, **fields):
        return make_run(
            score=score,
            split_info=replace(CV, ranks_on=RanksOn.TEST),
            metadata={"intervals": {"accuracy": [score - 0.04, score + 0.04]}},
            **fields,
        )

    result = run_gate([make_holdout_run(0.9)], [make_holdout_run(score, data_digest="new")])

    assert result.exit_code == exit_code


def test_gate_without_matching_job_fails():
    result = run_gate([make_run("knn")], [make_run("svm")])

    assert result.exit_code == 1
    assert "no job matches" in result.headline


@pytest.mark.parametrize(("silhouette", "expected"), [(0.5, "worse"), (None, "failed")])
def test_gate_compares_silhouette(silhouette, expected):
    states = get_states(run_gate(make_clustering_runs(0.6), make_clustering_runs(silhouette)))

    assert states == {"kmeans n_clusters=1": "ok", "kmeans n_clusters=2": expected}


def test_gate_rescaled_twcss_incomparable():
    before, after = (
        [
            replace(run, metric="twcss")
            for run in make_clustering_runs(0.6, settings={"preprocess.scale": scale})
        ]
        for scale in ("standard", None)
    )

    assert run_gate(before, after).exit_code == 3


@pytest.mark.parametrize(
    ("options", "exit_code"),
    [
        ({}, 0),
        ({"max_fit_seconds": 2}, 1),
        ({"max_fit_seconds": 4}, 0),
        ({"max_model_bytes": "50%"}, 1),
        ({"max_model_bytes": "100%"}, 0),
    ],
)
def test_gate_applies_configured_cost_limits(options, exit_code):
    before = make_run(extra={"fit_seconds": 1, "model_bytes": 100})
    after = make_run(extra={"fit_seconds": 3, "model_bytes": 190})

    assert run_gate([before], [after], **options).exit_code == exit_code


def test_gate_floor_exempts_dummy():
    runs = [make_run("dummy", 0.3), make_run()]

    assert run_gate(runs, runs, floors={"accuracy": 0.8}).passed
