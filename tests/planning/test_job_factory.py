"""The identity, fingerprint and estimator of a job."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.planning.fingerprint_changes import describe_changes
from tests.support.jobs import evaluate_job, make_plan

IRIS = load_iris(as_frame=True).frame
FILE_OVERRIDES = ("dataset=file", "dataset.target=target", "algorithm=knn")


def plan_job(*overrides, **arguments):
    (job,) = make_plan(*overrides, **arguments).jobs
    return job


def make_grid_search(c_value, fold_count):
    grid = {"C": np.array([c_value]), "max_iter": range(50, 200, 50)}
    return GridSearchCV(LogisticRegression(), grid, cv=KFold(fold_count, shuffle=True))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("algorithm=knn", "4d18285e39311299906791a0d524d42e"),
        (
            "dataset=diabetes algorithm=ridge preprocess.pca=2 seed=1",
            "e7c2c4a9133213ad20216c01ec3f41fa",
        ),
    ],
)
def test_identity_equals_released_value(overrides, expected):
    assert plan_job(*overrides.split()).identity == expected


@pytest.mark.parametrize(
    "overrides",
    ["name=x metric=accuracy executor.workers=1 artifacts=none", "algorithm.n_neighbors=5"],
)
def test_identity_ignores_irrelevant_overrides(overrides):
    expected = plan_job("algorithm=knn")
    actual = plan_job("algorithm=knn", *overrides.split())

    assert actual.identity == expected.identity
    assert actual.fingerprint == expected.fingerprint


def test_identity_depends_on_settings():
    overrides = [
        "seed=0",
        "seed=1",
        "split.seed=1",
        "algorithm.p=2",
        "algorithm.p=2.0",
        "preprocess=raw",
    ]

    identities = {plan_job("algorithm=knn", override).identity for override in overrides}

    assert len(identities) == len(overrides)


@pytest.mark.parametrize(
    ("threshold", "expected_changes"),
    [("tune", ["the metric that tunes the threshold changed"]), ("0.3", [])],
)
def test_fingerprint_includes_only_tuning_metric(threshold, expected_changes):
    overrides = ("dataset=breast_cancer", "algorithm=logistic", f"threshold={threshold}")
    first = plan_job(*overrides, "metric=f1")
    second = plan_job(*overrides, "metric=recall")

    assert first.identity == second.identity
    assert (first.fingerprint != second.fingerprint) == bool(expected_changes)
    assert describe_changes(first.fingerprint_inputs, second.fingerprint_inputs) == expected_changes


@pytest.mark.parametrize(("overrides", "expected"), [((), 4), (("algorithm.random_state=8",), 8)])
def test_seed_fills_unset_random_states(overrides, expected):
    spec = plan_job("algorithm=tree", "seed=4", "preprocess.pca=2", *overrides).spec

    assert spec.estimator.random_state == expected
    assert dict(spec.preprocessing.steps)["pca"].random_state == 4


def test_environment_seed_equals_literal_seed(monkeypatch):
    monkeypatch.setenv("TASK", "3")
    overrides = ("algorithm=tree", "seed='${oc.decode:${oc.env:TASK}}'", "artifacts=none")

    assert plan_job(*overrides).identity == plan_job("algorithm=tree", "seed=3").identity
    assert evaluate_job(*overrides).metrics["val_accuracy"] > 0.8


@pytest.fixture
def duplicate_paths(workspace):
    return [workspace.write_file(f"{name}/t.csv", IRIS.to_csv(index=False)) for name in "ab"]


def test_moved_file_keeps_fingerprint(duplicate_paths):
    first, second = (
        plan_job("algorithm=knn", data=path, target="target") for path in duplicate_paths
    )

    assert first.identity == second.identity
    assert first.fingerprint == second.fingerprint


def test_equal_file_names_include_directory(duplicate_paths):
    jobs = make_plan("algorithm=knn", data=duplicate_paths, target="target").jobs

    assert [job.settings["dataset"] for job in jobs] == ["a/t.csv", "b/t.csv"]


def test_equal_directory_names_include_parent(workspace):
    workspace.write_file("a/x/t.csv", IRIS.to_csv(index=False))
    workspace.write_file("b/x/t.csv", IRIS[:140].to_csv(index=False))

    jobs = make_plan(*FILE_OVERRIDES, "dataset.path=a/x/t.csv,b/x/t.csv").jobs

    assert [job.dataset for job in jobs] == ["a/x/t.csv", "b/x/t.csv"]


def test_environment_path_uses_variable_name(workspace, monkeypatch):
    monkeypatch.setenv("TABLE", str(workspace.write_file("t.csv", IRIS.to_csv(index=False))))

    assert plan_job(*FILE_OVERRIDES, "dataset.path=${oc.env:TABLE}").dataset == "TABLE"


def test_dataset_name_renames_frame():
    job = plan_job("algorithm=knn", "dataset.name=custom", data=IRIS, target="target")

    assert job.dataset == "custom"


def test_duplicate_dataset_name_raises():
    with pytest.raises(harness.InputError, match="'custom'") as error:
        make_plan("algorithm=knn", "dataset.name=custom", data=[IRIS, IRIS[:140]], target="target")

    assert error.value.code == "duplicate-dataset-name"


def test_local_class_has_no_fingerprint():
    class LocalRidge(Ridge):
        pass

    job = plan_job("dataset=diabetes", estimators=LocalRidge(alpha=2.0))

    assert type(job.spec.estimator) is LocalRidge
    assert job.spec.estimator.alpha == 2.0
    assert job.fingerprint is None


def test_pipeline_keeps_output_config():
    selector = make_column_transformer((StandardScaler(), ["petal width (cm)"]))
    pipeline = make_pipeline(SimpleImputer(), selector, LogisticRegression())
    pipeline.set_output(transform="pandas")

    result = evaluate_job("preprocess=none", "artifacts=none", estimators=pipeline)

    assert result.metrics["val_accuracy"] > 0.8


def test_estimator_keeps_arrays_and_splitters():
    search = make_grid_search(0.1, 3)

    job = plan_job(estimators=search)

    assert repr(job.spec.estimator.param_grid) == repr(search.param_grid)
    assert repr(job.spec.estimator.cv) == repr(search.cv)
    assert job.fingerprint is not None
    assert job.fingerprint == plan_job(estimators=make_grid_search(0.1, 3)).fingerprint


def test_identity_depends_on_arrays_and_splitters():
    searches = [make_grid_search(0.1, 3), make_grid_search(0.2, 3), make_grid_search(0.1, 4)]

    assert len({plan_job(estimators=search).identity for search in searches}) == 3


def test_splitter_object_defines_folds():
    splitter = KFold(3, shuffle=True, random_state=4)
    expected = [indices.tolist() for _, indices in splitter.split(range(150))]

    sweep = make_plan("algorithm=knn", "split.test_size=0", settings={"split": splitter})

    (data,) = sweep.split_data.values()
    assert [fold.held_out.tolist() for fold in data.splits.folds] == expected


@pytest.mark.slow
def test_from_run_chain_keeps_fingerprint(project):
    project.write_file("t.csv", IRIS.rename(columns={"target": "${t}"}).to_csv(index=False))
    project.write_file("project/conf/algorithm/custom.yaml", "_target_: custom_model.Model")
    project.write_file(
        "project/custom_model.py", "from sklearn.dummy import DummyClassifier as Model"
    )
    arguments = {"data": "t.csv", "target": "${t}", "config_dir": "project/conf"}

    (first,) = harness.run("algorithm=custom", "artifacts=none", **arguments).runs
    (second,) = harness.run("seed=1", "artifacts=none", from_run=first.run_id).runs
    (job,) = harness.run("seed=0", from_run=second.run_id, dry_run=True).jobs

    assert job.fingerprint == first.fingerprint


@pytest.mark.slow
def test_from_clustering_run_uses_default_split(project):
    harness.run("algorithm=kmeans", "artifacts=none")

    (job,) = harness.run("algorithm=knn", from_run="default", dry_run=True).jobs

    assert job.settings["split"] == "cv"
    assert job.settings["split.folds"] == 5
