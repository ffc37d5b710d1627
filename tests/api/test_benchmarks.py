"""Nested splits, external test sets, suites, clustering and experiment diffs, on real fits."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_iris, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.cli import main
from harness.core.errors import InputError

pytestmark = pytest.mark.slow


def make_table(row_count=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)).round(3), columns=["x", "z"])
    return table.assign(y=np.where(table.x + rng.normal(size=row_count) > 0, "yes", "no"))


def run_sweep(*overrides, **keywords):
    return harness.run(*overrides, quiet=True, plots="none", **keywords)


def load_split_data(**keywords):
    (split_data,) = run_sweep(algorithm="dummy", dry_run=True, **keywords).split_data.values()
    return split_data


@pytest.fixture
def mixed_suite(workspace):
    """The index of a suite with one classification and one regression dataset."""
    index = "name,task,target,metric,credit\na,binary,y,,\nb,regression,n,mae,x\n"
    workspace.write_file("uci/index.csv", index)
    make_table().to_csv("uci/a.csv.gz", index=False)
    make_table().assign(n=np.arange(120) % 3).to_csv("uci/b.csv", index=False)
    workspace.write_file("uci/b.notes.txt", "not a table")
    return "uci/index.csv"


@pytest.mark.parametrize("search", ["grid", "race", "optuna"])
def test_nested_scores_match_sklearn(project, search):
    neighbor_counts = [9, 1, 5]  # the means often tie, and the first then wins
    X, y = load_iris(return_X_y=True, as_frame=True)
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid_search = GridSearchCV(
        pipeline, {"kneighborsclassifier__n_neighbors": neighbor_counts}, cv=cv
    )
    expected = cross_val_score(grid_search, X, y, cv=cv)

    result = run_sweep(
        f"algorithm=knn split=nested split.outer_folds=3 split.folds=3 search={search}".split(),
        "algorithm.weights=uniform",
        "algorithm.p=2",
        algorithm__n_neighbors=neighbor_counts,
        metric="accuracy",
    )

    document = json.loads(harness.compare().render("json"))
    (verdict,) = document["verdicts"]
    assert verdict["nested"]["scores"] == pytest.approx(expected)
    assert document["across"]["scores"] == {"iris": {"knn": pytest.approx(expected.mean())}}
    assert f"{expected.mean():.4f} ± {expected.std():.4f}" in " ".join(result.render().split())
    assert result.analysis.rankings[0].metric.split_info.train_row_count == len(X)
    assert len(harness.predict("default", X, quiet=True)) == len(X)


def test_experiment_resolves_to_latest_split(project):
    for overrides in (
        ["split=cv"],
        ["split=nested", "split.outer_folds=3"],
        ["split=nested", "split.outer_folds=2"],
    ):
        run_sweep(overrides, algorithm="naive_bayes", artifacts="none")

    (ranking,) = harness.compare().analysis.rankings

    assert ranking.dataset == "iris"
    assert len(ranking.outer_rankings) == 2


def test_test_file_is_scored_and_fingerprinted(project):
    def run_with_test_set(table):
        table[["y", "z", "x"]].to_csv("test.csv", index=False)
        return run_sweep("algorithm=logistic", data="train.csv", target="y", test="test.csv")

    train = make_table()
    test = make_table(50, seed=1)
    train.to_csv("train.csv", index=False)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train[["x", "z"]], train.y)
    expected_accuracy = accuracy_score(test.y, model.predict(test[["x", "z"]]))

    (run,) = run_with_test_set(test).runs

    assert run.metrics["test_accuracy"] == pytest.approx(expected_accuracy)
    assert run.split_info.train_row_count == 120
    assert run.split_info.test_row_count == 50
    assert run_with_test_set(test).ran == 0
    assert run_with_test_set(test.assign(x=-test.x)).ran == 1
    assert harness.compare().verdicts[0].recommended != run.run_id
    assert main(["show", "train"]) == 0


def test_test_file_uses_training_schema(workspace):
    days = [f"{day}/03/2021" for day in np.random.default_rng(0).integers(1, 29, 120)]
    make_table().assign(day=days, code=["01", "02", "x"] * 40).to_csv("train.csv", index=False)
    content = "x,z,day,code,y\n1,2,02/03/2021,01,yes\n1,,,03,yes\n3,4,,02,\n"
    workspace.write_file("test.csv", content)

    data = load_split_data(data="train.csv", target="y", test="test.csv", dataset__time=None)

    test_indices = data.splits.final.held_out
    test_rows = data.dataset.features.iloc[test_indices]
    assert test_rows.day.iloc[0] == pd.Timestamp("2021-03-02")
    assert test_rows.code.iloc[0] == data.dataset.features.code.iloc[0] != test_rows.code.iloc[1]
    assert data.dataset.y[test_indices].tolist() == [1, 1]
    assert max(fold.train.max() for fold in data.splits.folds) < 120


def test_in_memory_test_set_allows_refit(project):
    X, y = load_iris(return_X_y=True)
    result = run_sweep(
        algorithm="naive_bayes", artifacts="none", data=(X[::3], y[::3]), test=(X[1::3], y[1::3])
    )

    predicted = result.model.predict(pd.DataFrame(X[1::3]).add_prefix("x"))

    assert result.runs[0].metrics["test_accuracy"] == accuracy_score(y[1::3], predicted)


@pytest.mark.parametrize(
    ("test", "keywords", "code", "pattern"),
    [
        (make_table().drop(columns="z"), {}, "missing-columns", "column.*'z'"),
        (make_table().drop(columns="y"), {}, "missing-target", "'y'"),
        (make_table().assign(y="maybe"), {}, "unknown-class", "class 'maybe'"),
        (make_table().assign(x="many"), {}, "invalid-cell", "many"),
        (make_table(), {"split": "nested"}, "conflicting-options", "split=nested"),
        ([make_table(), make_table()], {}, "test-count-mismatch", "--test"),
    ],
)
def test_invalid_test_set_raises(workspace, test, keywords, code, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        load_split_data(data=make_table(), target="y", test=test, **keywords)

    assert error.value.code == code


def test_suite_plans_mixed_tasks(mixed_suite):
    plan = run_sweep(algorithm="tree", suite=mixed_suite, dry_run=True)

    assert plan.options.name == "uci"
    assert [(job.dataset, job.metric.name) for job in plan.jobs] == [("a", "roc_auc"), ("b", "mae")]


def test_dataset_override_filters_suite(mixed_suite):
    plan = run_sweep("dataset=b", algorithm="tree", suite=mixed_suite, dry_run=True)

    assert [job.dataset for job in plan.jobs] == ["b"]


@pytest.mark.parametrize(
    ("index", "pattern"),
    [
        ("name\na\n", "header"),
        ("name,target\na,y\na,y\n", "unique.*'a'"),
        ("name,target,task\na,y,binry\n", "'binry'.*Did you mean"),
        ("name,target\na,\n", "needs a target"),
        ("name,target\nabsent,y\n", r"absent\.\*"),
    ],
)
def test_invalid_suite_index_raises(workspace, index, pattern):
    workspace.write_file("index.csv", index)

    with pytest.raises(InputError, match=pattern) as error:
        run_sweep(suite="index.csv", dry_run=True)

    assert error.value.code == "invalid-suite"


def test_clustering_metrics_match_sklearn(project):
    X, y = make_blobs(150, centers=3, cluster_std=1.5, random_state=0)
    X_scaled = StandardScaler().fit_transform(X)
    mixture = GaussianMixture(3, n_init=3, random_state=0).fit(X_scaled)
    expected_rand_index = adjusted_rand_score(y, mixture.predict(X_scaled))
    is_noise = HDBSCAN(10, copy=True).fit_predict(X_scaled) < 0
    algorithms = ["gaussian_mixture", "hdbscan", "agglomerative"]

    result = harness.run(data=(X, y), algorithm=algorithms, dataset__task="clustering", quiet=True)

    metrics = {run.algorithm: run.metrics for run in result.runs}
    assert metrics["gaussian_mixture"]["bic"] == pytest.approx(mixture.bic(X_scaled))
    assert metrics["gaussian_mixture"]["adjusted_rand"] == pytest.approx(expected_rand_index)
    assert is_noise.any()
    assert metrics["hdbscan"]["noise_share"] == pytest.approx(is_noise.mean())
    assert "noise_share" not in metrics["agglomerative"]


def test_experiment_diff_pairs_jobs(project, capsys):
    overrides = ["dataset=wine", "metric=accuracy", "artifacts=none", "split.folds=10"]
    run_sweep(overrides, "algorithm=knn,dummy,tree", name="a")
    run_sweep(overrides, "algorithm=knn,dummy,svm", "preprocess=none", name="b")

    assert main(["compare", "a", "b", "--format", "json"]) == 0

    document = json.loads(capsys.readouterr().out)
    outcomes = [(job["job"], job["outcome"]) for job in document["jobs"]]
    assert outcomes == [("knn", "worse"), ("dummy", "same")]
    assert document["only_a"] == ["wine tree"]
    assert document["only_b"] == ["wine svm"]
    assert "preprocess went from standard to none" in document["changes"]
    assert "1 worse and 1 same" in harness.compare("a", "b").render()


def test_holdout_stores_half_test_scores(project):
    result = run_sweep(
        ["dataset=iris,wine", "algorithm=knn,dummy", "grid.knn.n_neighbors=1,9", "split=holdout"],
        metric="accuracy",
        artifacts="none",
    )

    for run in harness.compare().runs:
        half_scores = run.metadata.half_test_scores["accuracy"]
        assert np.mean(half_scores) == pytest.approx(run.metrics["test_accuracy"])
    assert {dataset.scored_on for dataset in result.analysis.benchmark.datasets} == {"other_half"}
