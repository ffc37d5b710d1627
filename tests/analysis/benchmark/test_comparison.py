import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.across import SPLITS, measure_rejection_rate
from harness.analysis import analyze_runs
from harness.analysis.benchmark.rank_tests import apply_holm_correction, compute_wilcoxon_p_value
from harness.api.results.comparison import Comparison
from harness.core.errors import InputError
from harness.core.run import DropDecision, Status
from harness.reporting.figures.benchmark import find_cliques, find_tied_groups
from tests.support.runs import (
    CV,
    HOLDOUT,
    list_findings,
    make_demsar_runs,
    make_failed_run,
    make_run,
)

NO_TEST_SET = replace(CV, test_row_count=0)


def copy_to_datasets(runs, dataset_count=2):
    return [
        replace(run, run_id=f"{run.run_id}-{index}", dataset=f"set {index}", data_digest=str(index))
        for index in range(dataset_count)
        for run in runs
    ]


def compute_scores(runs, **options):
    """Return the estimate of each algorithm in a benchmark that has `runs` on each dataset."""
    row = analyze_runs(copy_to_datasets(runs), **options).benchmark.datasets[0]
    return {name: estimate.score for name, estimate in row.estimates.items()}


def make_noisy_runs(repeats=1, **knn_fields):
    """Return runs without a test set, in which each knn job has a high score on one fold."""
    fields = {
        "split_info": replace(NO_TEST_SET, fold_count=5 * repeats),
        "settings": {"split.repeats": repeats},
    }
    scores = np.tile(0.5 + 0.4 * np.eye(5), repeats)
    knn_runs = [make_run("knn", scores[k], {"k": k}, **fields, **knn_fields) for k in range(5)]
    return [*knn_runs, make_run("svm", [0.55] * 5 * repeats, **fields)]


def make_ablation_runs(*algorithms):
    runs = []
    for algorithm, preprocess, k in product(algorithms, ("none", "standard"), (1, 2)):
        score = {"none": 0.5, "standard": 0.7}[preprocess] + k / 100
        settings = {"preprocess": preprocess}
        runs.append(make_run(algorithm, score, {"k": k}, test=score, settings=settings))
    return runs


def test_benchmark_matches_demsar_table():
    expected_ranks = {"m+cf": 1.929, "m": 2.0, "cf": 2.929, "C4.5": 3.143}

    benchmark = analyze_runs(make_demsar_runs()).benchmark

    assert benchmark.mean_ranks == pytest.approx(expected_ranks, abs=5e-4)
    assert list(benchmark.mean_ranks) == list(expected_ranks)
    assert benchmark.friedman_statistic == pytest.approx(10.952, abs=5e-4)
    assert benchmark.friedman_p_value == pytest.approx(stats.chi2.sf(10.952, 3), rel=1e-3)
    pairs = {pair.names: pair for pair in benchmark.pairs}
    assert pairs["m", "C4.5"].win_tie_loss == (10, 2, 2)
    assert pairs["m", "C4.5"].p_value < 0.02
    assert pairs["m+cf", "C4.5"].p_value < 0.02


@pytest.mark.slow
def test_large_grid_false_positive_rate():
    assert measure_rejection_rate(SPLITS["test rows"], 2, effect=0, repeat_count=200) <= 0.07


@pytest.mark.slow
def test_real_difference_is_detected():
    assert measure_rejection_rate(SPLITS["test rows"], 2, effect=1, repeat_count=40) > 0.5


def test_holdout_scores_on_other_half():
    jobs = [("a", 1, [0.9, 0.5]), ("a", 2, [0.6, 0.8]), ("b", 1, [0.6, 0.6])]
    runs = [
        make_run(
            algorithm,
            np.mean(halves),
            {"k": k},
            split_info=HOLDOUT,
            metadata={"half_test_scores": {"accuracy": halves}},
        )
        for algorithm, k, halves in jobs
    ]

    assert compute_scores(runs) == pytest.approx({"a": 0.55, "b": 0.6})


def test_selection_ignores_test_scores():
    runs = [
        make_run("knn", 0.9, {"k": 1}, test=0.6),
        make_run("knn", 0.8, {"k": 2}, test=0.99),
        make_run("svm", 0.7, test=0.7),
    ]

    assert compute_scores(runs) == {"knn": 0.6, "svm": 0.7}


def test_unequal_grid_sizes_are_reported():
    runs = [make_run("knn", params={"k": 1}), make_run("knn", params={"k": 2}), make_run("svm")]

    (finding,) = list_findings(analyze_runs(copy_to_datasets(runs)), "unequal-budgets")

    assert finding.value == {"svm": 1, "knn": 2}


@pytest.mark.parametrize(("repeats", "is_trial"), [(1, False), (3, False), (1, True)])
def test_no_test_set_selects_on_other_folds(repeats, is_trial):
    runs = make_noisy_runs(repeats, is_trial=is_trial)

    assert compute_scores(runs) == pytest.approx({"knn": 0.5, "svm": 0.55})


def test_raced_folds_are_not_scored():
    metadata = {"drop_decision": DropDecision("accuracy", 2, None, 0.1, None, "knn", 0.9)}
    fields = {"split_info": NO_TEST_SET}
    runs = [
        make_run("knn", [0.9, 0.9, 0.5, 0.5, 0.5], {"k": 1}, **fields),
        make_run("knn", 0.1, {"k": 2}, status=Status.DROPPED, metadata=metadata, **fields),
        make_run("svm", [0.6] * 5, **fields),
    ]

    assert compute_scores(runs) == pytest.approx({"knn": 0.5, "svm": 0.6})


@pytest.mark.parametrize(
    "runs",
    [
        make_noisy_runs(is_trial=True),
        [
            make_run(algorithm, 0.5 + k / 10, {"k": k}, split_info=HOLDOUT)
            for algorithm, k in (("knn", 1), ("knn", 2), ("svm", 0))
        ],
    ],
    ids=["optuna trials", "holdout without halves"],
)
def test_selection_biased_scores_are_not_tested(runs):
    comparison = Comparison("x", copy_to_datasets(runs, 9))

    assert comparison.analysis.benchmark.pairs == ()
    assert "nothing was tested" in comparison.render()


def test_splits_and_seeds_are_averaged():
    runs = [
        make_run(
            algorithm,
            test=0.5 + 0.2 * split_seed + 0.1 * seed,
            settings={"split.seed": split_seed, "seed": seed},
            swept_keys=("split.seed", "seed"),
            split_info=replace(CV, digest=str(split_seed)),
            timestamp_ms=1,
        )
        for algorithm, split_seed, seed in product(("knn", "svm"), (0, 1), (0, 1))
    ]

    row, _ = analyze_runs(copy_to_datasets(runs)).benchmark.datasets

    assert row.name == "set 0"
    assert row.estimates["knn"].config_count == 1
    assert row.estimates["knn"].score == pytest.approx(0.65)
    assert row.estimates["knn"].std == pytest.approx(np.std([0.5, 0.6, 0.7, 0.8]))


def test_failure_and_timeout_rank_last():
    runs = [run for run in make_demsar_runs(6) if run.name not in ("set 0 m", "set 1 m")]
    runs += [
        make_failed_run("m", dataset="set 0"),
        make_failed_run("m", dataset="set 1", error="timed out after 1 s (executor.timeout)"),
    ]

    comparison = Comparison("x", runs, analysis=analyze_runs(runs, control="m"))

    content = json.loads(comparison.render("json"))["across"]
    assert content["scores"]["set 0"]["m"] is None
    assert content["ranks"]["m"] == pytest.approx((4 + 4 + 1 + 1 + 2 + 2.5) / 6)
    assert all(pair["losses"] >= 2 for pair in content["pairs"])
    assert "| failed |" in comparison.render("md")
    assert "| timed out |" in comparison.render("md")


def test_control_is_tested_against_others():
    benchmark = analyze_runs(make_demsar_runs(), control="C4.5").benchmark

    scores = np.array(
        [[row.estimates[name].score for name in benchmark.mean_ranks] for row in benchmark.datasets]
    )
    differences = (scores[:, 3:] - scores[:, :3]).round(9).T
    expected_p_values = apply_holm_correction(list(map(compute_wilcoxon_p_value, differences)))
    assert [pair.first for pair in benchmark.pairs] == ["C4.5"] * 3
    assert [pair.adjusted_p_value for pair in benchmark.pairs] == expected_p_values
    assert [pair.winner for pair in benchmark.pairs] == ["m+cf", "m", None]
    assert find_tied_groups(benchmark) == [["cf", "C4.5"]]


@pytest.mark.parametrize(
    ("dataset_count", "options", "code", "value"),
    [
        (14, {"control": "C45"}, "unknown-control", "'C4.5'"),
        (1, {"control": "m"}, "too-few-datasets", "--control"),
        (2, {"by": ["depth"]}, "unknown-setting", "'depth'"),
    ],
)
def test_invalid_option_raises(dataset_count, options, code, value):
    with pytest.raises(InputError, match=value) as raised:
        analyze_runs(make_demsar_runs(dataset_count), **options)

    assert raised.value.code == code


def test_incomplete_algorithm_can_be_control():
    runs = [*make_demsar_runs(4), *(make_run("svm", dataset=f"set {index}") for index in (0, 1))]

    benchmark = analyze_runs(runs, control="svm").benchmark

    assert analyze_runs(runs).benchmark.incomplete_algorithms == ("svm",)
    assert len(benchmark.datasets) == 4
    assert len(benchmark.ranked_datasets) == 2
    assert len(benchmark.mean_ranks) == 5


def test_rmse_differences_are_relative():
    runs = [
        make_run(algorithm, 1, test=error * 10**index, dataset=str(index), metric="rmse")
        for algorithm, error in (("a", 0.9), ("b", 1.0))
        for index in range(6)
    ]

    (pair,) = analyze_runs(runs).benchmark.pairs

    assert pair.winner == "a"
    assert pair.win_tie_loss == (6, 0, 0)
    assert pair.p_value == 2 / 2**6
    assert (pair.difference, pair.low, pair.high) == pytest.approx((0.1, 0.1, 0.1))


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ([], {"knn preprocess=none": 0.52, "knn preprocess=standard": 0.72}),
        (["k"], {"knn k=1": 0.71, "knn k=2": 0.72}),
    ],
)
def test_single_algorithm_ablation_scores(by, expected):
    assert compute_scores(make_ablation_runs("knn"), by=by) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ([], {"knn", "svm"}),
        (["preprocess"], {"preprocess=none", "preprocess=standard"}),
        (
            ["algorithm", "preprocess"],
            {f"{a} preprocess={p}" for a, p in product(("knn", "svm"), ("none", "standard"))},
        ),
    ],
)
def test_two_algorithm_ablation_labels(by, expected):
    assert set(compute_scores(make_ablation_runs("knn", "svm"), by=by)) == expected


def test_dataset_variants_form_no_benchmark():
    runs = [
        make_run(
            algorithm, settings={"dataset.n": n}, swept_keys=("dataset.n",), data_digest=str(n)
        )
        for algorithm, n in product("ab", range(8))
    ]

    analysis = analyze_runs(runs)

    assert len(analysis.rankings) == 8
    assert analysis.benchmark is None


def test_equal_algorithms_are_not_significant():
    benchmark = analyze_runs(copy_to_datasets([make_run("a"), make_run("b")], 6)).benchmark

    assert benchmark.friedman_p_value == 1
    assert benchmark.pairs[0].adjusted_p_value == 1


@given(st.sets(st.sampled_from([frozenset(pair) for pair in combinations("abcde", 2)])))
def test_cliques_cover_exactly_tied_pairs(tied_pairs):
    cliques = find_cliques("abcde", tied_pairs)

    assert {frozenset(pair) for clique in cliques for pair in combinations(clique, 2)} == tied_pairs
