import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import analyze_runs, selection
from harness.core.errors import InputError
from tests.support.runs import (
    CV,
    make_failed_run,
    make_kmeans_runs,
    make_run,
    make_runs_for_all_figures,
)


def list_ranked_runs(analysis):
    return [run for ranking in analysis.rankings for run in ranking.runs]


def test_no_runs_give_no_verdict():
    assert analyze_runs([], "accuracy").verdicts == ()


def test_latest_finished_run_is_ranked():
    old = make_run(score=0.9)
    new = make_run(score=0.5)
    analysis = analyze_runs([new, old])
    assert list_ranked_runs(analysis) == [new]
    assert analysis.excluded_counts == {selection.SUPERSEDED: 1}


def test_failure_persists_until_later_success():
    first = make_run()
    failure = make_failed_run()
    retry = make_run()
    assert analyze_runs([first, failure]).failed == (failure,)
    assert list_ranked_runs(analyze_runs([first, failure])) == [first]
    assert analyze_runs([first, failure, retry]).failed == ()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"data_digest": "edited"}, selection.OTHER_DATA),
        ({"settings": {"threshold": "tune"}}, selection.OTHER_THRESHOLD),
        ({"split_info": replace(CV, digest="reshuffled")}, selection.OTHER_SPLIT),
        ({"metric_digest": "edited"}, selection.OTHER_METRIC),
        ({"algorithm": "svm", "settings": {"dataset.na_values": ["?"]}}, selection.SUPERSEDED),
    ],
)
def test_outdated_run_is_excluded(change, reason):
    old = make_run("svm", 0.99)
    new = make_run(score=0.5, **change)
    analysis = analyze_runs([old, new])
    assert list_ranked_runs(analysis) == [new]
    assert analysis.excluded_counts == {reason: 1}


def test_clustering_is_ranked_separately():
    verdicts = analyze_runs([make_run(), *make_kmeans_runs({1: 9, 2: 3})]).verdicts
    assert [(v.dataset, v.metric) for v in verdicts] == [
        ("wine", "accuracy"),
        ("wine (clustering)", "silhouette"),
    ]


def test_swept_dataset_setting_gives_trend():
    fields = {"swept_keys": ("dataset.n", "dataset.kind"), "dataset": "blobs"}
    runs = [
        make_run(score=1 / n, settings={"dataset.n": n}, data_digest=str(n), **fields)
        for n in (10, 2)
    ]
    analysis = analyze_runs(runs)
    assert [verdict.dataset for verdict in analysis.verdicts] == ["blobs n=2", "blobs n=10"]
    assert analysis.trends[0].scores["knn"] == pytest.approx({2: 0.5, 10: 0.1})


def test_swept_split_excludes_old_data():
    def make_split_run(seed, **fields):
        split_info = replace(CV, digest=str(seed))
        return make_run(
            settings={"split.seed": seed},
            swept_keys=("split.seed",),
            split_info=split_info,
            **fields,
        )

    analysis = analyze_runs(
        [make_split_run(7, data_digest="old"), make_split_run(0), make_split_run(1)]
    )
    assert [v.dataset for v in analysis.verdicts] == ["wine split.seed=0", "wine split.seed=1"]


def test_only_largest_training_size_ranked():
    large, small = (
        make_run(
            score=score,
            settings={"split.train_size": row_count},
            swept_keys=("split.train_size",),
            split_info=replace(CV, train_row_count=row_count, fold_train_row_count=row_count * 0.8),
        )
        for row_count, score in ((400, 0.7), (100, 0.9))
    )
    analysis = analyze_runs([large, small])
    assert list_ranked_runs(analysis) == [large]
    assert [entry.run for entry in analysis.rankings[0].learning_curves["knn"]] == [small, large]


def test_requested_metric_applies_where_available():
    runs = [
        make_run("svm", 0.9, extra={"val_f1": 0.1}),
        make_run("knn", 0.5, metric="f1", extra={"val_accuracy": 0.2}),
        make_run(dataset="yield", metric="r2"),
    ]
    assert [v.metric for v in analyze_runs(runs).verdicts] == ["f1", "r2"]
    assert [v.metric for v in analyze_runs(runs, "accuracy").verdicts] == ["accuracy", "r2"]
    assert analyze_runs(runs, "accuracy").verdicts[0].best == runs[0].run_id


@pytest.mark.parametrize("metric", ["acuracy", "r2", "accuracy_std", "fit_seconds"])
def test_unknown_metric_lists_available_metrics(metric):
    with pytest.raises(InputError, match=f"'{metric}'.*accuracy, f1") as raised:
        analyze_runs([make_run(extra={"val_f1": 0.5})], metric)
    assert raised.value.code == "unknown-metric"


def test_single_cluster_ranks_by_pwcss():
    assert analyze_runs(make_kmeans_runs({1: 9})).verdicts[0].metric == "pwcss"


RUNS = make_runs_for_all_figures()


@pytest.mark.slow
@given(st.permutations(RUNS), st.integers(1, len(RUNS)))
def test_analysis_is_complete_and_order_independent(shuffled, run_count):
    runs = shuffled[:run_count]
    analysis = analyze_runs(runs)
    assert (
        len(list_ranked_runs(analysis))
        + len(analysis.failed)
        + sum(analysis.excluded_counts.values())
        == run_count
    )
    reversed_analysis = analyze_runs(runs[::-1])
    assert reversed_analysis.verdicts == analysis.verdicts
    assert reversed_analysis.findings == analysis.findings


@pytest.mark.slow
def test_comparison_repr_avoids_slow_imports():
    script = (
        "import sys; from harness.api.results.comparison import Comparison;"
        "from tests.support.runs import make_runs_for_all_figures;"
        "repr(Comparison('x', make_runs_for_all_figures()));"
        "print({'matplotlib', 'jinja2', 'scipy.stats', 'pandas'} & set(sys.modules))"
    )
    root = __file__.rpartition("tests")[0]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "set()\n"
