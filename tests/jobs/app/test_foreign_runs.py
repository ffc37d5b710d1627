"""`compare` on an experiment that plain MLflow wrote."""

import sqlite3
from contextlib import closing

import pytest
from mlflow.entities import Metric, Param

import harness
from harness.core.errors import InputError

pytestmark = pytest.mark.slow
NOISE_BY_SEED = {0: 0.0, 1: 0.02, 2: -0.01}


@pytest.fixture
def foreign_experiment(project):
    client = project.client
    experiment_id = client.create_experiment("foreign")
    client.set_terminated(client.create_run(experiment_id).info.run_id)  # a parent without metrics
    for lr, mean_score in {0.001: 0.5, 0.01: 0.9, 0.1: 0.899}.items():
        for seed, noise in NOISE_BY_SEED.items():
            run_id = client.create_run(experiment_id).info.run_id
            params = {"lr": lr, "seed": seed, "out": f"runs/{lr}/{seed}", "wd": lr / 10}
            score = mean_score + noise * (-1 if lr == 0.1 else 1)
            metrics = [
                Metric(key, value * (step + 1) / 2, step, step)
                for key, value in {"val_acc": score, "train_acc": mean_score + 0.05}.items()
                for step in range(2)
            ]
            client.log_batch(run_id, metrics, [Param(k, str(v)) for k, v in params.items()])
            client.set_terminated(run_id)
    before = dump_database()
    yield "foreign"
    assert dump_database() == before


def dump_database():
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        return list(database.iterdump())


def test_compare_ranks_by_params(foreign_experiment):
    comparison = harness.compare(foreign_experiment, metric="val_acc", log=True)

    (ranking,) = comparison.analysis.rankings
    expected_values = [{"lr": 0.01}, {"lr": 0.1}, {"lr": 0.001}]
    assert [entry.axis_values for entry in ranking.entries] == expected_values
    assert ranking.best.score == pytest.approx(0.9 + 0.01 / 3)
    assert [entry.axis_values for entry in ranking.tied] == [{"lr": 0.1}]
    assert {name.partition("-")[0] for name in comparison.figures()} == {"curves", "gap", "steps"}
    assert "1 run without val_acc" in comparison.render("md")


def test_compare_direction_reverses_ranking(foreign_experiment):
    comparison = harness.compare(foreign_experiment, metric="val_acc", direction="min")

    assert comparison.analysis.rankings[0].best.axis_values == {"lr": 0.001}


def test_compare_without_metric_raises(foreign_experiment):
    with pytest.raises(InputError, match="--metric val_acc"):
        harness.compare(foreign_experiment)


def test_compare_nested_folds_ranks_by_mean(project):
    client = project.client
    experiment_id = client.create_experiment("nested")
    for depth, accuracies in {1: [0.9, 0.6, 0.6], 2: [0.85] * 3}.items():
        parent_id = client.create_run(experiment_id).info.run_id
        client.log_param(parent_id, "depth", depth)
        client.set_terminated(parent_id)
        for accuracy in accuracies:
            child = client.create_run(experiment_id, tags={"mlflow.parentRunId": parent_id})
            client.log_metric(child.info.run_id, "val_acc", accuracy)
            client.set_terminated(child.info.run_id)

    (ranking,) = harness.compare("nested", metric="val_acc").analysis.rankings

    assert ranking.recommended.axis_values == {"depth": 2}
