"""The tags, views and logged models for the MLflow UI, read with stock MLflow."""

import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest

import harness
from harness.tracking import sqlite_store

pytestmark = pytest.mark.slow


SWEEP = ("algorithm=ridge,tree,dummy", "grid.ridge.alpha=1,2,9999", "plots=none", "name=x")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return table.assign(y=3 * table.a + table.b + rng.normal(size=120))


@pytest.fixture(params=["direct", "client"])
def write_path(request, monkeypatch):
    if request.param == "client":
        monkeypatch.setattr(sqlite_store, "SCHEMA_REVISION", "another")


def get_verdict_tags(project, tag="harness.verdict"):
    return {
        run.info.run_id: run.data.tags[tag]
        for run in project.list_runs("x")
        if tag in run.data.tags
    }


def get_experiment(project):
    return project.client.get_experiment_by_name("x")


def query_view(project, key="harness"):
    """Return the state of the view `key`, and the run ids that the UI would query."""
    result = get_experiment(project)
    state = json.loads(json.loads(result.tags[f"mlflow.sharedViewState.{key}"])["state"])
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    runs = project.client.search_runs(
        [result.experiment_id], state["searchFilter"], order_by=[order]
    )
    return state, [run.info.run_id for run in runs]


def get_logged_models(project):
    result = project.client.search_logged_models([get_experiment(project).experiment_id])
    return {model.name: model for model in result}


def get_ranked_ids(result, index=0):
    return [entry.run.run_id for entry in result.analysis.rankings[index].entries]


def test_published_state_follows_latest_sweep(project, table, write_path, monkeypatch):
    first = harness.run(*SWEEP, data=table, target="y")
    project.client.set_experiment_tag(
        get_experiment(project).experiment_id, "mlflow.note.content", "Hi"
    )
    result = harness.run(*SWEEP, "dataset.drop=[c]", data=table, target="y")
    (verdict,) = result.verdicts
    labels_by_run = {verdict.best: ["best"]} | {run_id: ["tied"] for run_id in verdict.tied}
    labels_by_run.setdefault(verdict.recommended, []).append("recommended")
    expected = {run_id: ",".join(labels) for run_id, labels in labels_by_run.items()}
    assert get_verdict_tags(project) == expected | dict.fromkeys(
        get_ranked_ids(first), "on other data"
    )
    assert query_view(project)[1] == get_ranked_ids(result)
    runs = project.list_runs("x")
    assert len({repr(sorted(run.data.params.items())) for run in runs}) == len(runs) == 10
    assert all(run.info.end_time > run.info.start_time for run in runs)
    note = get_experiment(project).tags["mlflow.note.content"]
    assert note.endswith("Hi")
    assert f"/runs/{verdict.recommended}" in note

    logged_models = get_logged_models(project)
    assert {model.source_run_id for model in logged_models.values()} <= set(get_ranked_ids(result))
    recommended_model = logged_models["recommended ridge"]
    assert (recommended_model.source_run_id, "top tree" in logged_models) == (
        verdict.recommended,
        True,
    )
    scores = project.client.get_run(verdict.recommended).data.metrics
    assert {metric.key: metric.value for metric in recommended_model.metrics}["val_r2"] == scores[
        "val_r2"
    ]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    loaded = mlflow.pyfunc.load_model(recommended_model.model_uri)
    assert loaded.predict(table[["a", "b"]]) == pytest.approx(result.model.predict(table))

    with monkeypatch.context() as patch:  # nothing has changed, so nothing is written
        patch.setattr("harness.tracking.connection.Connection.lock_for_writing", None)
        harness.compare("x")

    project.client.delete_run(verdict.recommended)
    (after,) = harness.compare("x").verdicts
    current_tags = get_verdict_tags(project)
    assert [run for run in current_tags if "recommended" in current_tags[run]] == [
        after.recommended
    ]
    assert verdict.recommended not in {
        model.source_run_id for model in get_logged_models(project).values()
    }


def test_logged_models_survive_gc_and_move(project, table, write_path, monkeypatch):
    harness.run(*SWEEP, "algorithm=ridge,tree,knn", data=table, target="y")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    tree = get_logged_models(project)["top tree"]
    project.client.create_registered_model("kept")
    project.client.create_model_version("kept", tree.model_uri)
    harness.gc("x", delete=True)
    shutil.move("mlruns", "moved")
    project.env["MLFLOW_TRACKING_URI"] = f"sqlite:///{project.directory}/moved/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.uri)
    harness.compare("x")
    logged_models = get_logged_models(project)
    assert {"recommended ridge", "top tree"} <= set(logged_models)
    assert "top knn" not in logged_models
    exported = harness.export("x", register="new").uri
    for uri in (*(model.model_uri for model in logged_models.values()), "models:/kept/1", exported):
        assert len(mlflow.pyfunc.load_model(uri).predict(table[["a", "b", "c"]])) == len(table)


def test_views_sort_by_dataset_and_metric(project, table):
    tables = {"it's": table.assign(y=table.y + 20), "other": table.assign(y=table.c + 20 + table.y)}
    result = harness.run(*SWEEP, "artifacts=none", data=tables, target="y")
    assert [query_view(project, f"harness-{index}")[1] for index in (1, 2)] == [
        get_ranked_ids(result, index) for index in (0, 1)
    ]
    assert query_view(project)[0]["orderByKey"] == "params.`dataset`"
    before = get_verdict_tags(project)

    by_mape = harness.compare("x", metric="mape")  # which no run has logged
    state, runs = query_view(project, "harness-2")
    assert runs == get_ranked_ids(by_mape, 1)
    assert "mape" in state["orderByKey"]
    assert "best" in get_verdict_tags(project, "harness.verdict_by_metric")[runs[0]]
    assert get_verdict_tags(project) == before  # predict and export still follow these

    harness.compare("x")
    assert query_view(project, "harness-2")[0]["orderByKey"] == "metrics.`val_r2`"
    assert get_verdict_tags(project, "harness.verdict_by_metric") == {}


def test_unreachable_registry_allows_publishing(project, table, monkeypatch):
    harness.run(*SWEEP, data=table, target="y")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "not-a-store")
    (verdict,) = harness.run(*SWEEP, "dataset.drop=[c]", data=table, target="y").verdicts
    assert verdict.recommended in get_experiment(project).tags["mlflow.note.content"]
