import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.analysis import analyze_runs
from harness.core.dataset import RanksOn, Task
from harness.core.job import BlendMetadata, BlendWeights, MemberWeight, SelectionRule
from harness.reporting.sections.recommendation import build_answer
from tests.support.runs import (
    ALL_ROWS,
    CV,
    FOLD_OFFSETS,
    HOLDOUT,
    list_findings,
    make_axis_runs,
    make_run,
)

STANDARD_ERROR = FOLD_OFFSETS.std(ddof=1) * math.sqrt(1 / 5 + 1 / 4)
FOLDS = st.lists(st.integers(0, 64).map(lambda n: n / 64), min_size=5, max_size=5)


def rank_runs(runs):
    (ranking,) = analyze_runs(runs).rankings
    return ranking


def test_verdict_best_tied_and_recommended():
    best = make_run("forest", 0.9, complexity_rank=50)
    near = make_run("logistic", 0.9 - 0.9 * STANDARD_ERROR + FOLD_OFFSETS[::-1], complexity_rank=20)
    noisy = make_run("bayes", 0.9 - 1.1 * STANDARD_ERROR + FOLD_OFFSETS[::-1], complexity_rank=10)
    verdict = rank_runs([make_run("dummy", 0.4), noisy, near, best]).verdict
    assert (verdict.best, verdict.recommended) == (best.run_id, near.run_id)
    assert verdict.tied == (near.run_id, noisy.run_id)


@pytest.mark.slow
@given(st.lists(FOLDS, min_size=2, max_size=6), st.randoms())
def test_verdict_matches_reference_rules(jobs, random):
    runs = [make_run(f"a{i}", folds, complexity_rank=i + 1) for i, folds in enumerate(jobs)]
    scores = np.array(jobs)
    means = scores.mean(axis=1)
    best = means.argmax()
    errors = (scores[best] - scores).std(axis=1, ddof=1) * math.sqrt(0.45)
    tied = means[best] - means <= stats.t.ppf(0.95, 4) * errors
    near = means[best] - means <= scores[best].std(ddof=1) * math.sqrt(0.45)
    verdict = rank_runs(runs).verdict
    assert (verdict.best, verdict.recommended) == (runs[best].run_id, runs[near.argmax()].run_id)
    ranked_ids = [entry.run.run_id for entry in rank_runs(runs).entries]
    is_tied = [tied[[run.run_id for run in runs].index(run_id)] for run_id in ranked_ids]
    tied_ids = [verdict.best, *verdict.tied]
    assert tied_ids == ranked_ids[: len(tied_ids)]
    assert verdict.recommended in tied_ids
    assert len(tied_ids) >= [*is_tied, False].index(False)
    assert is_tied[len(tied_ids) - 1] or tied_ids[-1] == verdict.recommended
    noise = [{"test_accuracy": random.random(), "fit_seconds": random.random()} for _ in runs]
    perturbed_runs = [
        replace(run, metrics=run.metrics | n) for run, n in zip(runs, noise, strict=True)
    ]
    assert rank_runs(perturbed_runs).verdict == verdict


def test_tie_extends_unless_variance_is_high():
    steady = make_run("steady", 0.899)  # consistently worse, so the difference is significant
    near = make_run("near", 0.89 + FOLD_OFFSETS[::-1])
    loser = make_run("loser", 0.75)
    outlier = make_run("outlier", [0.9, 0.9, 0.9, 0.9, -0.5])
    runs = [make_run("best", 0.9, complexity_rank=1), steady, near, loser, outlier]
    assert rank_runs(runs).verdict.tied == (steady.run_id, near.run_id)


def test_job_with_missing_folds_is_unranked():
    def make_partial_run(algorithm, folds):  # version 0.1 logged the mean of the defined folds
        return make_run(algorithm, folds, extra={"val_accuracy": np.nanmean(folds)})

    nan = math.nan
    runs = [
        make_partial_run("erratic", [nan, nan, 1, nan, nan]),
        make_partial_run("complete", [nan, 0.8, 0.8, 0.7, 0.9]),
    ]
    analysis = analyze_runs(runs)
    assert analysis.verdicts[0].best == runs[1].run_id
    assert "erratic" in list_findings(analysis, "no-score")[0].message


@pytest.mark.parametrize(
    ("name", "values", "direction", "expected"),
    [
        ("max_depth", [None, 8, 2], 1, 2),
        ("n_neighbors", [1, 15, 5], -1, 15),
        ("hidden_layer_sizes", [[50], [10, 10], [15, 15]], 1, [10, 10]),
        ("gamma", ["scale", 0.1, 0.01], 1, 0.01),
        ("max_features", [1.0, 1, 3], 1, 1.0),  # fractions and counts have no common order
        ("kernel", ["rbf", "linear", "poly"], 0, "rbf"),
    ],
)
def test_simplest_value_is_recommended(name, values, direction, expected):
    ranking = rank_runs(make_axis_runs("a", name, values, [0.9, 0.899, 0.898], direction=direction))
    assert repr(ranking.recommended.axis_values[f"algorithm.{name}"]) == repr(expected)
    assert len(ranking.entries) == 3


@pytest.mark.parametrize("seed", ["seed", "algorithm.random_state"])
def test_seeds_are_averaged(seed):
    erratic = [make_run("mlp", s, settings={seed: i}) for i, s in enumerate([0.6, 0.98, 0.7])]
    steady = [make_run("svm", s, settings={seed: i}) for i, s in enumerate([0.8, 0.82, 0.81])]
    ranking = rank_runs(erratic + steady)
    assert [entry.name for entry in ranking.entries] == ["svm", "mlp"]
    assert ranking.verdict.best == steady[0].run_id
    assert ranking.best.get_fold_scores("val_accuracy") == pytest.approx(0.81 + FOLD_OFFSETS)


def test_distinct_identities_stay_separate():
    assert len(rank_runs([make_run(identity="a"), make_run(identity="b")]).entries) == 2


def test_preset_settings_are_not_axes():
    runs = [
        make_run(score=score, settings={"preprocess": name, "preprocess.scale": scale})
        for name, scale, score in (("standard", "standard", 0.9), ("raw", None, 0.7))
    ]
    names = [entry.name for entry in rank_runs(runs).entries]
    assert names == ["knn preprocess=standard", "knn preprocess=raw"]


@pytest.mark.parametrize("lower_is_better", [(), ("accuracy",)])
def test_missing_score_never_wins(lower_is_better):
    runs = make_axis_runs(
        "a", "k", [1, 2, 3], [math.nan, 0.5, 0.7], lower_is_better=lower_is_better
    )
    analysis = analyze_runs(runs)
    assert analysis.verdicts[0].best == runs[1 if lower_is_better else 2].run_id
    assert [finding.value for finding in list_findings(analysis, "no-score")] == [1]
    assert analyze_runs(runs[:1]).verdicts[0].best is None


@pytest.mark.parametrize("split_info", [replace(CV, is_exchangeable=False), HOLDOUT])
def test_no_ties_without_exchangeable_folds(split_info):
    runs = make_axis_runs("a", "k", [1, 2], [0.9, 0.9], split_info=split_info)
    assert rank_runs(runs).verdict.tied is None


def test_holdout_error_comes_from_interval():
    metadata = {"intervals": {"accuracy": [0.8, 1.0]}}
    runs = make_axis_runs(
        "a", "k", [1, 2, 3], [0.84, 0.86, 0.9], None, 1, split_info=HOLDOUT, metadata=metadata
    )
    assert rank_runs(runs).recommended.run is runs[1]


def test_training_scores_recommend_nothing():
    verdict = rank_runs([make_run(split_info=replace(ALL_ROWS, ranks_on=RanksOn.TRAIN))]).verdict
    assert verdict.best
    assert verdict.recommended is None


def test_pca_recommends_smallest_sufficient_size():
    fields = {"task": Task.DECOMPOSITION, "split_info": ALL_ROWS, "metric": "explained_variance"}
    runs = make_axis_runs("pca", "n_components", [1, 2, 3], [0.7, 0.96, 1.0], **fields)
    assert rank_runs(runs).recommended.run is runs[1]


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, unique=True))
def test_pareto_front_holds_undominated_jobs(points):
    runs = [
        make_run(f"a{i}", score, extra={"fit_seconds": cost}, split_info=HOLDOUT)
        for i, (cost, score) in enumerate(points)
    ]
    front = [
        (e.get_mean("fit_seconds"), e.score) for e in rank_runs(runs).pareto_fronts["fit_seconds"]
    ]
    assert front == sorted(
        p for p in points if sum(c <= p[0] and s >= p[1] for c, s in points) == 1
    )


@pytest.mark.parametrize(
    ("is_trial", "deficit", "expected"),
    [(False, 0.005, "knn"), (True, 0.005, "blend"), (True, 0.1, "knn")],
)
def test_tuned_winner_must_beat_blend(is_trial, deficit, expected):
    metadata = {"blend": BlendMetadata(("knn",), (BlendWeights(0, (MemberWeight(0, 1.0),)),))}
    runs = [
        make_run("knn", 0.9, is_trial=is_trial, selection_rule=SelectionRule.BEST),
        make_run("blend", 0.9 - deficit, metadata=metadata, selection_rule=SelectionRule.BEST),
    ]
    ranking = rank_runs(runs)
    assert (ranking.best.algorithm, ranking.recommended.algorithm) == ("knn", expected)
    assert ranking.recommended in (ranking.best, *ranking.tied)
    assert ("optimistic" in build_answer(ranking, analyze_runs(runs)).evidence) == (
        expected == "blend"
    )


@pytest.mark.parametrize(
    ("forest_score", "expected"),
    [(0.905, "random_forest"), (0.9, "random_forest"), (0.895, "random_forest"), (0.8, "knn")],
)
def test_recommendation_prefers_model_without_rows(forest_score, expected):
    knn = make_run("knn", 0.9, complexity_rank=40, metadata={"holds_training_rows": True})
    forest = make_run("random_forest", forest_score, complexity_rank=60)

    assert rank_runs([knn, forest]).recommended.algorithm == expected
