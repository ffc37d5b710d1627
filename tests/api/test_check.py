import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.cli import main
from harness.config.request import Request
from harness.jobs.tabular.kind import TabularKind

pytestmark = pytest.mark.slow


EXPERIMENT_WITH_ALL_SPLITS = """
params:
  executor.workers: 1
cases:
  - {dataset: diabetes, algorithm: ridge, split.test_size: 0}
  - {dataset: wine, algorithm: knn, split: "holdout,none"}
  - {dataset: iris, algorithm: kmeans, algorithm.n_clusters: "1,3"}
  - {dataset: iris, algorithm: pca}
"""


def test_check_baseline_is_stable_across_protocols(project):
    project.write_file("experiments/x.yaml", EXPERIMENT_WITH_ALL_SPLITS)
    written = harness.check("experiment=x", update=True, quiet=True)
    text = written.baseline.read_bytes()
    assert all(outcome.after.costs["model_bytes"] > 0 for outcome in written.outcomes)
    assert list(project.directory.glob("mlruns/**/MLmodel"))

    X, y = load_diabetes(return_X_y=True)
    model = make_pipeline(StandardScaler(), Ridge())
    folds = KFold(5, shuffle=True, random_state=0)
    expected = cross_val_score(model, X, y, cv=folds)
    assert json.loads(text)["jobs"][0]["folds"]["r2"] == pytest.approx(expected)

    assert harness.check("experiment=x", "executor.workers=2", update=True, quiet=True)
    assert written.baseline.read_bytes() == text

    result = harness.check("experiment=x", "preprocess.pca=1", "check.seeds=2", quiet=True)
    states = {outcome.job.name: outcome.state for outcome in result.outcomes}
    assert states["diabetes ridge"] == states["wine knn split=none"] == "worse"
    assert all(outcome.before and outcome.after.seeds == [0, 1] for outcome in result.outcomes)


def test_check_failed_update_writes_nothing(project):
    search = ["dataset=iris", "algorithm=knn", "search=optuna", "search.trials=3"]
    search += ["executor.workers=1", "name=a/b"]
    written = harness.check(search, update=True, quiet=True)
    assert written.baseline.as_posix() == "experiments/baselines/a_b.json"
    assert [outcome.job.name for outcome in written.outcomes] == ["iris knn"]
    text = written.baseline.read_bytes()

    failed = harness.check(search, "algorithm.n_neighbors=5,500", update=True, quiet=True)
    assert failed.exit_code == 1
    assert "not written" in failed.headline
    assert list(written.baseline.parent.iterdir()) == [written.baseline]
    assert written.baseline.read_bytes() == text


@pytest.mark.parametrize(
    ("overrides", "keras_count", "knn_count"),
    [((), 3, 1), (("check.seeds=1",), 1, 1), (("seed=4,9",), 2, 2)],
)
def test_check_keras_uses_several_seeds(workspace, overrides, keras_count, knn_count):
    with TabularKind().plan_check(Request(("algorithm=keras_mlp,knn", *overrides)), {}) as (
        plan,
        _,
    ):
        assert Counter(job.algorithm for job in plan.jobs) == {
            "keras_mlp": keras_count,
            "knn": knn_count,
        }


def test_check_accepts_suite_and_test_set(project):
    table = load_diabetes(as_frame=True).frame
    table[:300].to_csv("a.csv", index=False)
    table[300:].to_csv("b.csv", index=False)
    project.write_file("index.csv", "name,target,path,test\na,target,a.csv,b.csv\n")
    check = ["check", "algorithm=ridge", "split=holdout", "name=ci"]
    assert main([*check, "--suite", "index.csv", "--update"]) == 0
    arguments = [*check, "--data", "a.csv", "--target", "target", "--test", "b.csv"]
    assert main(arguments) == 0
    table[300:].assign(target=lambda rows: rows.target[::-1].array).to_csv("b.csv", index=False)
    assert main(arguments) == 1


def test_inferred_groups_change_only_splits(project):
    rng = np.random.default_rng(0)
    patient = np.arange(40).repeat(8)
    traits = rng.normal(size=(40, 4))[patient]
    table = pd.DataFrame(traits[:, :3] + rng.normal(0, 0.1, (320, 3)), columns=[*"abc"])
    table["patient"] = [f"p{i}" for i in patient]
    table["y"] = traits[:, 0] + traits[:, 3] > 0
    sweep = ("algorithm=logistic", "artifacts=none", "executor.workers=1")
    arguments = {"data": table, "target": "y", "quiet": True}
    file = harness.check(*sweep, "dataset.groups=null", update=True, **arguments).baseline
    stored = json.loads(file.read_text())
    for job in stored["jobs"]:  # as version 0.1, which inferred no groups, wrote it
        job["settings"].pop("dataset.groups", None)
    file.write_text(json.dumps(stored))
    result = harness.check(*sweep, **arguments)
    assert [outcome.reasons for outcome in result.outcomes] == [["the splits changed"]]
    assert not result.data_changes
