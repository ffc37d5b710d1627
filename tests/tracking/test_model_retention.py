"""Which models a store retains by default, and the effect on `predict`, `export` and `gc`."""

import hashlib
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import harness
from harness.analysis import analyze_runs
from harness.api.gc import gc
from harness.cli import main
from tests.support.error_codes import raises_code
from tests.support.jobs import evaluate_jobs

pytestmark = pytest.mark.slow


X, Y = make_classification(
    1500, 6, n_informative=2, n_clusters_per_class=1, flip_y=0.3, random_state=0
)
ROWS = pd.DataFrame(X).add_prefix("x")
TABLE = {"data": "table.csv", "target": "y", "quiet": True}
QUICK = ("split.folds=2", "plots=none", "name=t")
SWEEP = (*QUICK, "algorithm=logistic,knn,random_forest", "algorithm.n_estimators=40,41")


@pytest.fixture(scope="module")
def source_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        ROWS.assign(y=Y).to_csv("table.csv", index=False)
        Path("table.csv").chmod(0o600)
        result = harness.run(*SWEEP, **TABLE)
    (ranking,) = analyze_runs(result.runs).rankings
    runs = {name: entry.run for name, entry in ranking.best_by_algorithm.items()}
    assert ranking.recommended.run == runs["logistic"]
    return directory, runs | {"loser": next(run for run in result.runs if run not in runs.values())}


@pytest.fixture
def runs(workspace, source_project):
    shutil.copytree(source_project[0], workspace.directory, dirs_exist_ok=True)
    return source_project[1]


def find_pickle(run):
    return next(Path("mlruns").rglob(f"{run.run_id}/artifacts/model/model.pkl"), None)


def test_default_policy_stores_small_and_best(runs):
    assert {name for name, run in runs.items() if find_pickle(run)} == {"logistic", "random_forest"}
    assert {name for name, run in runs.items() if run.has_model} == {"logistic", "random_forest"}
    assert harness.run(*SWEEP, **TABLE).ran == 0


def test_store_permissions_follow_data(source_project):
    store = source_project[0] / "mlruns"
    for path in (store / "mlflow.db", store / "artifacts", *(store / "artifacts").iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_large_model_is_compressed(runs):
    forest = runs["random_forest"]
    assert find_pickle(forest).stat().st_size < forest.metrics["model_bytes"] / 3
    labels = mlflow.pyfunc.load_model(str(find_pickle(forest).parent)).predict(ROWS)
    assert list(labels) == list(harness.predict(forest.run_id, ROWS)["prediction"])


def test_unstored_model_is_refitted_exactly(runs, workspace):
    expected_by_name = {name: harness.predict(runs[name].run_id, ROWS) for name in ("knn", "loser")}
    uri = harness.export(runs["knn"].run_id, register="knn").uri
    source = workspace.client.get_model_version(*uri.split("/")[1:]).source
    assert list(mlflow.pyfunc.load_model(source).predict(ROWS)) == list(
        expected_by_name["knn"]["prediction"]
    )
    full_sweep = harness.run(*SWEEP, "artifacts=all", **TABLE)
    assert full_sweep.ran == 2
    assert all(map(find_pickle, full_sweep.runs))
    for name, predictions in expected_by_name.items():
        (stored_run,) = [run for run in full_sweep.runs if run.identity == runs[name].identity]
        pd.testing.assert_frame_equal(harness.predict(stored_run.run_id, ROWS), predictions)


def test_refit_rejects_changed_data(runs):
    ROWS.assign(y=1 - Y).to_csv("table.csv", index=False)
    with raises_code("model-not-stored", "the data changed"):
        harness.predict(runs["knn"].run_id, ROWS)


def test_recommended_model_with_rows_is_stored(runs):
    result = harness.run(*QUICK[:2], "algorithm=knn", "algorithm.n_neighbors=1,51", **TABLE)
    assert [run.settings["algorithm.n_neighbors"] for run in result.runs if find_pickle(run)] == [
        51
    ]


def test_losing_svm_stores_no_support_vectors():
    (result,) = evaluate_jobs(
        "dataset=wine", "algorithm=svm", "algorithm.kernel=linear", *QUICK
    ).values()
    assert result.model is None
    assert result.metadata.holds_training_rows
    assert b'"support_vectors"' not in result.files["fitted_values.json"]


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:-900], lambda content: content[:-900] + b"\1" + content[-899:]],
)
def test_corrupt_model_is_rejected(runs, corrupt):
    file = find_pickle(runs["logistic"])
    file.write_bytes(corrupt(file.read_bytes()))
    for verb in (partial(harness.predict, data=ROWS), partial(harness.export, out="model")):
        with raises_code("corrupt-model"):
            verb("t")
    assert not Path("model").exists()


def test_gc_frees_only_losing_models(runs, capsys):
    forest = runs["random_forest"]
    before = harness.compare("t").render("json")
    (garbage,) = gc().runs
    assert (garbage.run_id, garbage.reason) == (forest.run_id, "losing")
    size = sum(
        file.stat().st_size for file in find_pickle(forest).parent.rglob("*") if file.is_file()
    )
    assert garbage.bytes == size
    expected = harness.predict(forest.run_id, ROWS)
    assert main(["gc", "t", "--delete"]) == 0
    assert "Freed" in capsys.readouterr().out
    assert not find_pickle(forest)
    assert find_pickle(runs["logistic"])
    assert not gc().runs
    assert harness.compare("t").render("json") == before
    assert len(list(Path("mlruns").rglob("predictions.npz"))) == 4
    pd.testing.assert_frame_equal(harness.predict(forest.run_id, ROWS), expected)


def test_gc_command_defaults_to_dry_run(runs, workspace):
    process = workspace.run_harness("gc")
    assert "losing" in process.stdout
    assert "harness gc --delete" in process.stderr
    assert find_pickle(runs["random_forest"])


def test_gc_keeps_registered_models(runs):
    harness.export(runs["random_forest"].run_id, register="forest")
    rerun = harness.run(*QUICK, "algorithm=logistic", force=True, **TABLE).runs[0]
    failed = harness.run(*QUICK, "algorithm=knn", "algorithm.n_neighbors=5000", **TABLE).failed[0]
    freed = {garbage.run_id: garbage.reason for garbage in gc(delete=True).runs}
    assert freed == {runs["logistic"].run_id: "superseded", failed.run_id: "failed"}
    assert find_pickle(runs["random_forest"])
    assert find_pickle(rerun)
    assert harness.show(failed.run_id).run.error


def test_gc_keeps_models_of_earlier_data(runs):
    ROWS.assign(y=1 - Y).to_csv("table.csv", index=False)
    harness.run(*QUICK, "algorithm=logistic", **TABLE)

    result = gc(delete=True)

    assert result.retained_model_count == 2
    assert len(harness.predict(runs["random_forest"].run_id, ROWS)) == len(ROWS)


def test_gc_keeps_models_of_estimator_objects(runs):
    estimators = [LogisticRegression(), DummyClassifier()]
    result = harness.run(*QUICK, "name=objects", estimators=estimators, **TABLE)

    gc(delete=True)

    assert all(map(find_pickle, result.runs))


def test_gc_keeps_files_of_app(project):
    project.write_file("config.yaml", "rate: 1")
    project.write_file(
        "train.py",
        """
        import hydra
        import mlflow

        @hydra.main(version_base=None, config_path=".", config_name="config")
        def main(cfg):
            mlflow.log_text("weights", "model/weights.txt")
            mlflow.log_text("curve", "plots/curve.txt")
            return 1 / cfg.rate

        if __name__ == "__main__":
            main()
        """,
    )
    harness.run("rate=0,1,2", app="train.py")

    result = gc(delete=True)

    assert [garbage.paths for garbage in result.runs] == [("traceback.txt",)]
    assert len(list(Path("mlruns").rglob("model/weights.txt"))) == 3


def test_rerun_after_gc_restores_recommended_model(runs):
    forest = runs["random_forest"]
    gc(delete=True)
    size = f"algorithm.n_estimators={forest.settings['algorithm.n_estimators']}"
    harness.run(*QUICK, "algorithm=logistic", "dataset.drop=[x0]", **TABLE)

    result = harness.run(*QUICK, "algorithm=random_forest", size, **TABLE)

    assert result.ran == 0
    assert [bool(find_pickle(run)) for run in result.runs] == [True]


def run_mlflow_gc(project):
    arguments = ["--backend-store-uri", project.uri, "--tracking-uri", project.uri]
    subprocess.run([sys.executable, "-m", "mlflow", "gc", *arguments], check=True)


@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_mlflow_gc_of_logged_model_keeps_run_files(runs, workspace, is_from_earlier_release):
    harness.compare("t")  # updates the paths of the copied store
    for model in workspace.client.search_logged_models(["1"]):
        workspace.client.delete_logged_model(model.model_id)
    if is_from_earlier_release:
        with closing(sqlite3.connect("mlruns/mlflow.db")) as database, database:
            database.execute(
                "UPDATE logged_models SET artifact_location = artifact_uri || '/model' "
                "FROM runs WHERE run_uuid = source_run_id"
            )
        harness.compare("t")

    run_mlflow_gc(workspace)

    assert find_pickle(runs["logistic"])
    assert list(Path("mlruns").rglob("targets/*.npz"))


def test_mlflow_gc_of_experiment_removes_all_files(runs, workspace):
    harness.compare("t")  # updates the paths of the copied store
    workspace.client.delete_experiment("1")

    run_mlflow_gc(workspace)

    assert [path for path in Path("mlruns/artifacts").rglob("*") if path.is_file()] == []


def test_gc_removes_targets_of_deleted_experiment(runs, workspace):
    workspace.client.delete_experiment("1")

    (garbage,) = gc(delete=True).runs

    assert garbage.reason == "deleted"
    assert not list(Path("mlruns").rglob("targets"))


def test_gc_removes_unknown_targets_only_without_runs(runs, workspace):
    purged = workspace.write_file("mlruns/artifacts/aaaaaaaaaaaa/targets/a.npz", "targets")
    in_use = workspace.write_file("mlruns/artifacts/bbbbbbbbbbbb/targets/b.npz", "targets")
    workspace.write_file(
        "mlruns/artifacts/bbbbbbbbbbbb/run/artifacts/config.yaml", "of: another database"
    )

    gc(delete=True)

    assert not purged.exists()
    assert in_use.exists()


def test_url_secrets_are_not_stored(runs, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    digest = hashlib.sha256(Path("table.csv").read_bytes()).hexdigest()
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.RequestHandlerClass = type(
            "Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None}
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/table.csv?sig=s3cr3t&v=1"
        Path("conf/dataset").mkdir(parents=True)
        Path("conf/dataset/remote.yaml").write_text(f"url: null\nsha256: '{digest}'\ntarget: y")
        sweep = (*QUICK[:2], "dataset=remote", f"dataset.url='{url}'", "algorithm=dummy", "name=u")
        (run,) = harness.run(*sweep, "report=true").runs
        server.shutdown()
    assert harness.run("plots=none", from_run=run.run_id).reused == 1  # from the cache, by its hash
    stored = b"".join(file.read_bytes() for file in Path("mlruns").rglob("*") if file.is_file())
    stored += "".join(capsys.readouterr()).encode()
    assert b"table.csv?***" in stored
    assert b"s3cr3t" not in stored
    assert b"hunter2" not in stored


def test_huge_model_requires_recommendation(workspace, monkeypatch):
    monkeypatch.setattr("harness.core.artifact_policy.MAX_COMPACT_BEST_BYTES", 10**6)
    ROWS.assign(y=Y).to_csv("table.csv", index=False)
    assert [run.algorithm for run in harness.run(*SWEEP, **TABLE).runs if find_pickle(run)] == [
        "logistic"
    ]
    forests = harness.run(*SWEEP, "algorithm=random_forest", "name=forests", **TABLE)
    assert [run.run_id for run in forests.runs if find_pickle(run)] == [
        forests.verdicts[0].recommended
    ]
