import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import harness
from harness.search.base import FitReport
from harness.search.optuna import OptunaSearch

pytestmark = pytest.mark.slow

SEARCH = ("search=optuna", "artifacts=none", "algorithm=svm")


def get_sampled_values(result):
    return {(run.settings["algorithm.C"], run.settings["algorithm.gamma"]) for run in result.runs}


def test_search_resumes_and_ignores_test_set(project):
    table = load_wine(as_frame=True).frame
    arguments = {"data": table, "target": "target", "quiet": True}
    short = harness.run(*SEARCH, "search.trials=12", "executor.workers=1", **arguments)
    longer = harness.run(*SEARCH, "search.trials=16", **arguments)
    assert (short.ran, longer.ran, longer.reused) == (12, 4, 12)
    assert get_sampled_values(short) < get_sampled_values(longer)
    assert len(harness.compare().leaderboard) == 16

    _, test = train_test_split(table, test_size=0.2, random_state=0, stratify=table["target"])
    perturbed_table = table.copy()
    perturbed_table.loc[test.index, table.columns[:-1]] *= 1.7
    perturbed = harness.run(
        *SEARCH, "search.trials=16", "name=b", **arguments | {"data": perturbed_table}
    )
    assert get_sampled_values(perturbed) == get_sampled_values(longer)
    assert not pd.Series([run.metrics["test_accuracy"] for run in perturbed.runs]).eq(1).any()


def test_search_respects_ranges_and_exhausts_space(project):
    result = harness.run(
        "search=optuna",
        "artifacts=none",
        "algorithm=dummy,knn,logistic",
        "search.trials=9",
        "algorithm.n_neighbors=int(interval(2,4))",
        "algorithm.weights=distance",
        "grid.knn.p=1",
        "algorithm.C=tag(log,interval(0.01,0.1))",
    )
    by_algorithm = result.leaderboard.groupby("algorithm")
    assert by_algorithm.size().to_dict() == {"dummy": 1, "knn": 3, "logistic": 9}
    values = [run.settings["algorithm.C"] for run in result.runs if run.algorithm == "logistic"]
    assert all(0.01 <= value <= 0.1 for value in values)


def test_trials_are_averaged_over_seeds(project):
    sweep = ("algorithm=tree", "search=optuna", "search.trials=10", "seed=0,1", "artifacts=none")
    assert harness.run(*sweep).leaderboard["seeds"].tolist() == [2] * 10


def test_numeric_axis_is_ordinal(workspace):
    axes = ("algorithm.n_neighbors=range(1,400)", "algorithm.weights=uniform", "algorithm.p=2")
    plan = harness.run(
        "search=optuna", "algorithm=dummy,knn,sklearn.svm.NuSVC", *axes, dry_run=True
    )
    assert any("NuSVC gets 1 trial against the others' 30" in note for note in plan.plan.notes)
    search = OptunaSearch(list(plan.plan.searches), 40)
    sampled_values = []
    while requests := search.ask():
        for request in requests:
            sampled_values.append(request.job.settings["algorithm.n_neighbors"])
            search.tell(request.job, FitReport(-abs(sampled_values[-1] - 300), True))
    assert sum(abs(k - 300) <= 40 for k in sampled_values[8:]) > 14  # as unordered choices, about 6
