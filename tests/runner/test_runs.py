"""What a sweep leaves in the store, and what the next one reuses."""

import shutil
import subprocess
import sys

import mlflow
import pytest
import yaml
from sklearn.datasets import load_wine

import harness
from harness.planning import job_factory

pytestmark = pytest.mark.slow

KNN = ("dataset=wine", "algorithm=knn", "algorithm.n_neighbors=3,7")
TABLE = "x,y\n" + "".join(f"{i * 7 % 13 + i % 2}.5,{'ab'[i % 2]}\n" for i in range(60))


def list_artifact_paths(project, run_id, path=None):
    entries = project.client.list_artifacts(run_id, path)
    return {
        n
        for a in entries
        for n in (list_artifact_paths(project, run_id, a.path) if a.is_dir else [a.path])
    }


def test_sweep_logs_one_complete_run_per_job(workspace):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-qb", "trunk"], check=True)
    subprocess.run([*git, "commit", "-qm", "start", "--allow-empty"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    output = workspace.run_harness("run", "-m", *KNN, "split.folds=5")

    assert max(map(len, output.stdout.splitlines())) <= 100
    assert "n_neighbors=7" in output.stdout
    assert "harness compare default" in output.stderr
    assert {path.name for path in workspace.directory.iterdir()} == {".git", "mlruns"}
    runs = {run.info.run_name: run for run in workspace.list_runs()}
    assert set(runs) == {"knn n_neighbors=3 on wine", "knn n_neighbors=7 on wine"}
    run = runs["knn n_neighbors=7 on wine"]
    run_id = run.info.run_id
    assert run.info.status == "FINISHED"
    assert (
        run.data.params.items()
        >= {
            "dataset": "wine",
            "algorithm": "knn",
            "algorithm.n_neighbors": "7",
            "preprocess": "standard",
            "split": "cv",
            "split.folds": "5",
            "split.seed": "0",
            "seed": "0",
        }.items()
    )
    assert run.data.metrics["val_accuracy"] == pytest.approx(0.951232, abs=1e-6)
    folds = workspace.client.get_metric_history(run_id, "fold_val_balanced_accuracy")
    mean = sum(fold.value for fold in folds) / 5
    assert mean == pytest.approx(run.data.metrics["val_balanced_accuracy"])
    tags = run.data.tags
    assert tags["mlflow.source.git.commit"] == commit
    assert tags["mlflow.source.git.branch"] == "trunk"
    assert "scikit-learn==" in tags["harness.versions"]
    assert tags["harness.data_digest"].startswith(run.inputs.dataset_inputs[0].dataset.digest)
    assert {"plots/confusion_matrix.png", "fitted_values.json"} < list_artifact_paths(
        workspace, run_id
    )

    root = run.info.artifact_uri
    config = yaml.safe_load(mlflow.artifacts.load_text(f"{root}/config.yaml"))
    assert config["algorithm"]["n_neighbors"] == 7
    assert "harness" not in mlflow.artifacts.load_text(f"{root}/model/requirements.txt")
    stock_mlflow_script = (
        "import sys; sys.modules['harness'] = None\n"
        "import mlflow, sklearn.datasets as d\n"
        f"mlflow.set_tracking_uri({workspace.uri!r})\n"
        f"model = mlflow.pyfunc.load_model('runs:/{run_id}/model')\n"
        "print(*model.predict(d.load_wine(as_frame=True).data.iloc[[0, -1]]))"
    )
    assert subprocess.check_output(
        [sys.executable, "-c", stock_mlflow_script], text=True
    ).split() == [*load_wine().target_names[[0, 2]]]


def test_rerun_fits_only_missing_jobs(project, capsys, monkeypatch):
    table = project.write_file("t.csv", TABLE)

    def run(*overrides, **arguments):
        base = ("algorithm=knn", "algorithm.n_neighbors=3,7", "artifacts=none", "name=t")
        result = harness.run(*base, *overrides, data=table, target="y", **arguments)
        return result.ran, capsys.readouterr().err

    assert run()[0] == 2
    assert run()[0] == 0
    assert run("algorithm.n_neighbors=3,5,7", "metric=accuracy")[0] == 1
    for overrides, arguments, expected_reason in [
        (["metric=f1"], {}, "lacks the metric f1"),
        (["artifacts=all"], {}, "lacks the model"),
        (["artifacts=all", "plots=roc"], {}, "lacks the plots"),
        ([], {"force": True}, ""),
    ]:
        ran, output = run(*overrides, **arguments)
        assert ran == 2, output
        assert expected_reason in output, output

    project.client.delete_run(harness.compare().verdicts[0].best)
    first = harness.compare().analysis.rankings[0].entries[0].run.data_digest
    table.write_text(TABLE + "3.5,a\n")
    assert "2 to run again: the data changed" in run()[1]
    (ranking,) = harness.compare().analysis.rankings
    assert len(ranking.entries) == 2
    assert first not in {entry.run.data_digest for entry in ranking.entries}

    table.write_text(TABLE)  # its runs are still there, and are the latest again
    assert run()[0] == 0
    (ranking,) = harness.compare().analysis.rankings
    assert {entry.run.data_digest for entry in ranking.entries} == {first}

    newer = {**job_factory.get_core_fingerprint_inputs(), "python": "9.9"}
    monkeypatch.setattr(job_factory, "get_core_fingerprint_inputs", lambda: newer)
    harness.run("algorithm=knn", "algorithm.n_neighbors=3", data=table, target="y", dry_run=True)
    assert "to 9.9" in capsys.readouterr().err


def test_deleted_run_reruns_and_deleted_experiment_fails(project, capsys):
    result = harness.run(*KNN, "artifacts=none")
    project.client.delete_run(result.runs[0].run_id)
    assert harness.run(*KNN, "artifacts=none").ran == 1
    assert "its run was deleted" in capsys.readouterr().err
    with pytest.raises(harness.InputError, match="was deleted"):
        harness.run(from_run=result.runs[0].run_id)
    project.client.delete_experiment(project.client.get_experiment_by_name("default").experiment_id)
    with pytest.raises(harness.InputError, match="mlflow experiments restore"):
        harness.run(*KNN)


def test_results_are_independent_of_worker_count(project):
    def run_with_workers(workers):
        sweep = ("dataset=wine,diabetes", "algorithm=random_forest,tree,kmeans", "seed=1,2")
        result = harness.run(
            *sweep, "algorithm.n_estimators=3,6", f"executor.workers={workers}", f"name=w{workers}",
            "artifacts=none",
        )  # fmt: skip
        return {
            run.name: {k: v for k, v in run.metrics.items() if not k.endswith("_seconds")}
            for run in result.runs
        }

    assert run_with_workers(1) == run_with_workers(3)


def test_failing_job_is_logged_and_sweep_continues(project):
    output = project.run_harness(
        "run", "algorithm=knn,logistic", "algorithm.n_neighbors=3,500", "algorithm.max_iter=1",
        expect=1,
    )  # fmt: skip
    assert "failed: iris knn n_neighbors=500: ValueError" in output.stderr
    assert "n_neighbors=500" in output.stdout
    assert "ConvergenceWarning" not in output.stderr
    runs = {run.info.run_name: run for run in project.list_runs()}
    failed = runs.pop("knn n_neighbors=500 on iris")
    assert failed.info.status == "FAILED"
    assert "Traceback" in mlflow.artifacts.load_text(f"{failed.info.artifact_uri}/traceback.txt")
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 2
    assert "ConvergenceWarning" in runs["logistic max_iter=1 on iris"].data.tags["harness.warnings"]


def test_artifacts_best_stores_best_models(project):
    overrides = ("dataset=wine", "algorithm=knn,tree", "grid=quick", "artifacts=best")
    result = harness.run(*overrides)
    (ranking,) = result.analysis.rankings
    winners = {e.run.run_id for e in (*ranking.best_by_algorithm.values(), ranking.recommended)}
    model_run_ids = {
        r.run_id for r in result.runs if "model/MLmodel" in list_artifact_paths(project, r.run_id)
    }
    assert (
        model_run_ids == winners == {run.run_id for run in harness.compare().runs if run.has_model}
    )
    assert harness.run(*overrides).ran == 0


@pytest.mark.parametrize("artifacts_policy", ["auto", "all"])
def test_large_model_is_stored_only_for_best_job(project, artifacts_policy):
    project.write_file(
        "heavy.py",
        """
        from sklearn.linear_model import Ridge

        class Heavy(Ridge):
            def fit(self, X, y):
                self.ballast_ = bytes(51_000_000)
                return super().fit(X, y)
        """,
    )
    overrides = (
        "dataset=diabetes",
        "algorithm=heavy.Heavy",
        "algorithm.alpha=1,1e6",
        f"artifacts={artifacts_policy}",
    )
    result = harness.run(*overrides)
    retained_runs = [
        r.name for r in result.runs if "model/model.pkl" in list_artifact_paths(project, r.run_id)
    ]
    assert retained_runs == ["diabetes Heavy alpha=1"]
    assert harness.run(*overrides).ran == 0


def test_from_run_repeats_job_and_reports_changes(project, capsys):
    table = project.write_file("t.csv", TABLE)
    first = harness.run("algorithm=svm", "algorithm.C=3", "seed=2", data=table, target="y")
    run_id = first.runs[0].run_id
    repeated = harness.run(from_run=run_id)
    assert repeated.ran == 0
    assert repeated.runs[0].run_id == run_id
    assert "are as they were" in capsys.readouterr().err
    table.write_text(TABLE + "3.5,a\n")
    (changed,) = harness.run("algorithm.gamma=2", from_run=run_id).runs
    assert f"Since run {run_id}, the data changed" in capsys.readouterr().err
    assert {"algorithm.C": 3, "algorithm.gamma": 2, "seed": 2}.items() < changed.settings.items()
    assert len(project.list_runs("t")) == 2


def test_dry_run_and_cfg_write_nothing(workspace):
    assert "wine knn n_neighbors=7" in workspace.run_harness("run", *KNN, "--dry-run").stdout
    configs = yaml.safe_load_all(workspace.run_harness("run", "--cfg", "job", *KNN).stdout)
    assert [config["algorithm"]["n_neighbors"] for config in configs] == [3, 7]
    assert list(workspace.directory.iterdir()) == []


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_relocated_store_opens(project, monkeypatch, transfer):
    (run,) = harness.run("dataset=wine", "algorithm=knn").runs
    new_directory = project.directory / "a b%20c?d#é"
    new_directory.mkdir()
    transfer(project.directory / "mlruns", new_directory / "mlruns")
    monkeypatch.chdir(new_directory)

    assert "data:image/png" in harness.compare().html()
    assert len(harness.predict("default", load_wine(as_frame=True).data)) == 178
    (added,) = harness.run("dataset=wine", "algorithm=tree").runs
    for run_id in (run.run_id, added.run_id):
        assert len(list(project.directory.rglob(f"{run_id}/artifacts/model/MLmodel"))) == (
            2 if run_id == run.run_id and transfer is shutil.copytree else 1
        )
        assert list(new_directory.rglob(f"{run_id}/artifacts/plots/*.png"))
