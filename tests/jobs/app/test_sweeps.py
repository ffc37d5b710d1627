"""Sweeps of an app, through the command line."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.utils.extras import is_installed
from tests.jobs.app.example_apps import EXAMPLE_APPS, RECORDER_MODULE
from tests.jobs.app.support import RUN_APP, write_app
from tests.support.processes import is_alive

pytestmark = pytest.mark.slow
REPOSITORY_ROOT = Path(__file__).parents[3]


def index_runs(project, key):
    return {run.data.params[key]: run for run in project.list_runs("train")}


def get_artifact_path(run, name):
    return Path(run.info.artifact_uri.removeprefix("file://"), name)


def read_records(directory):
    return {path.name: json.loads(path.read_text()) for path in Path(directory).glob("*.json")}


def wait_until(condition):
    while not condition():
        time.sleep(0.05)


@pytest.mark.parametrize("name", EXAMPLE_APPS)
def test_jobs_match_hydra_multirun(project, cli, name):
    files, app, overrides, job_count = EXAMPLE_APPS[name]
    files = files | {"recorder.py": RECORDER_MODULE, "expected/.keep": "", "actual/.keep": ""}
    for path, text in files.items():
        project.write_file(path, text)
    target = [app] if app.endswith(".py") else ["-m", app]
    environment = os.environ | {"RECORDS": str(project.directory / "expected")}
    command = [sys.executable, *target, "--multirun", *overrides]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    expected = read_records("expected")
    project.env["RECORDS"] = str(project.directory / "actual")

    cli("run", "--app", app, *overrides, "harness.name=train")

    runs = project.list_runs("train")
    metric = "loss" if name == "structured" else "objective"
    expected_scores = sorted(record["score"] for record in expected.values())
    assert len(expected) == job_count
    assert read_records("actual") == expected
    assert sorted(run.data.metrics[metric] for run in runs) == expected_scores
    if name == "groups":
        keys = ("model", "model/head", "name")
        choices = {tuple(run.data.params[key] for key in keys) for run in runs}
        assert choices == {("small", "linear", "8-0"), ("large", "linear", "64-0")}
    if name == "chdir":
        assert {get_artifact_path(run, "outputs/copy.txt").read_text() for run in runs} == {"1,2,3"}


def test_mlflow_calls_log_to_job_run(project, cli):
    body = """
        mlflow.set_tracking_uri("sqlite:///other.db")
        mlflow.set_experiment("other")
        random.seed(0)
        with mlflow.start_run() as run:
            mlflow.set_tag("draw", random.random())
            mlflow.log_params({"custom": 1, "echo": cfg.token})
            mlflow.set_tag("active_run_id", run.info.run_id)
            for step in range(3):
                mlflow.log_metrics({"loss": 1 / (step + 1), "val_acc": cfg.x * step}, step=step)
            mlflow.MlflowClient().log_metric(run.info.run_id, "by_client", 5)
            mlflow.log_text("small", "notes/small.txt")
            mlflow.log_text("x" * 200_000, "large.txt")
            with mlflow.start_run(nested=True, run_name="inner"):
                mlflow.log_param("custom", 2)
        print("printed", cfg.token)
    """
    write_app(project, body, "x: 1\ntoken: ${oc.env:TOKEN}", "import mlflow, random")
    project.env["TOKEN"] = "hunter2-secret"

    output = cli(*RUN_APP, "x=1,2", "harness.max_files_mb=0.1")

    assert "Use train x=2. It has the highest val_acc, 4" in output
    assert "With one seed" in output
    assert len(project.list_runs("train")) == 2
    assert not Path("other.db").exists()

    run = index_runs(project, "x")["2"]
    history = project.client.get_metric_history(run.info.run_id, "val_acc")
    assert [(point.step, point.value) for point in history] == [(0, 0), (1, 2), (2, 4)]
    assert run.data.metrics["by_client"] == 5
    assert run.data.tags["active_run_id"] == run.info.run_id
    assert run.data.params["custom"] == "1"
    assert run.data.params["inner/custom"] == "2"

    assert get_artifact_path(run, "notes/small.txt").read_text() == "small"
    assert get_artifact_path(run, "output.log").read_text().endswith("printed ***\n")
    assert not get_artifact_path(run, "large.txt").exists()
    assert len(list(Path("multirun").rglob("large.txt"))) == 2
    stored_paths = [path for path in Path("mlruns").rglob("*") if path.is_file()]
    assert not [path for path in stored_paths if b"hunter2" in path.read_bytes()]

    random.seed(0)
    project.client.create_run("0")  # a real store consumes random numbers for the run's name
    assert run.data.tags["draw"] == str(random.random())

    assert "val_acc: 4" in cli("show", "train")
    assert "app" in cli("export", "train", exit_code=2)
    assert "Use train x=1" in cli("compare", "train", "--direction", "min")


def test_job_failures_are_isolated(project, cli):
    body = """
        print("started")
        import json
        assert not hasattr(json, "leak")
        json.leak = 1
        if cfg.fault == "hang": time.sleep(100)
        if cfg.fault == "crash": os.kill(os.getpid(), 9)
        if cfg.fault == "raise": raise ValueError("bad value")
        return 1
    """
    write_app(project, body, "fault: none")
    options = ("harness.executor.workers=1", "harness.executor.timeout=3")

    cli(*RUN_APP, "fault=first,hang,crash,raise,last", *options, exit_code=1)

    runs = index_runs(project, "fault")
    errors = {fault: run.data.tags.get("harness.error", "") for fault, run in runs.items()}
    assert errors["first"] == ""
    assert errors["last"] == ""
    assert "timed out" in errors["hang"]
    assert "SIGKILL" in errors["crash"]
    assert errors["raise"] == "ValueError: bad value"
    assert get_artifact_path(runs["crash"], "output.log").read_text() == "started\n"


def test_killed_sweep_resumes_missing_jobs(project, cli):
    body = """
        with open("started.txt", "a") as file: print(cfg.x, os.getpid(), file=file)
        if cfg.x == 3 and Path("stall").exists(): time.sleep(100)
        return cfg.x ** 2
    """
    write_app(project, body, "x: 0")
    guarded_call = "    try: main()\n    except: pass\n"  # must not make a job run twice
    source = Path("train.py").read_text().replace("    main()\n", guarded_call)
    project.write_file("train.py", source)
    stall_path = project.write_file("stall", "")
    started_path = project.write_file("started.txt", "")
    command = (*RUN_APP, "x=range(6)", "harness.executor.workers=1")

    driver_pid = cli.start_command(*command)
    wait_until(lambda: "\n3 " in started_path.read_text())
    wait_until(lambda: len(project.list_runs("train")) == 3)
    job_pid = int(started_path.read_text().split()[-1])
    os.kill(driver_pid, signal.SIGKILL)
    cli.wait_for_exit(-signal.SIGKILL)
    wait_until(lambda: not is_alive(job_pid))
    stall_path.unlink()

    assert "3 to run, 3 reused" in cli(*command)
    assert started_path.read_text().split()[::2] == list("0123345")
    scores = sorted(run.data.metrics["objective"] for run in project.list_runs("train"))
    assert scores == [x**2 for x in range(6)]


def test_reuse_depends_on_code_and_input_files(project, cli):
    body = """
        Path(cfg.out, "result.txt").write_text(str(time.time()))
        return helper.FACTOR * float(Path(cfg.data, "rows.txt").read_text())
    """
    config = "data: data\nout: results\nroot: .\nstamp: ${now:%f}\nx: 1"
    write_app(project, body, config, "import helper")
    project.write_file("helper.py", "FACTOR = 1")
    project.write_file("data/rows.txt", "2")
    project.write_file("results/old", "")

    cli(*RUN_APP)
    assert "0 to run, 1 reused" in cli(*RUN_APP, "x=1")

    project.write_file("data/rows.txt", "3")
    output = cli(*RUN_APP)
    assert "1 to run again: data changed" in output
    assert "its objective is 3" in output

    project.write_file("helper.py", "FACTOR = 2")
    assert "1 to run again: the module helper changed" in cli(*RUN_APP, "--dry-run")


@pytest.mark.parametrize(
    ("override", "hint"),
    [("metric=acc", "write harness.metric=acc"), ("optim.lrr=2", "Did you mean 'optim.lr'?")],
)
def test_unknown_key_prints_hint(project, cli, override, hint):
    write_app(project, "return 1", "optim: {lr: 1}")

    assert hint in cli(*RUN_APP, override, exit_code=2)
    assert not Path("multirun").exists()


def test_script_without_main_is_not_executed(project, cli):
    project.write_file("train.py", "import hydra; open('executed', 'w')")

    assert "--app train.py:FUNCTION" in cli(*RUN_APP, exit_code=2)
    assert not Path("executed").exists()


def test_optuna_searches_function_on_dask(project, cli):
    source = "def score(cfg):\n    return {'acc': cfg.seed - (cfg.x - 1) ** 2}"
    project.write_file("quadratic.py", source)

    cli.start_script(
        "result = harness.run(app='quadratic:score', x='interval(-2,2)', seed=[0, 1], "
        "harness__search='optuna', harness__search__trials=3, harness__executor='dask')\n"
        "print(*result.leaderboard['seeds'])\n"
        "exit_code = len(result.failed)"
    )

    assert cli.wait_for_exit().endswith("2 2 2")
    runs = [run.data for run in project.list_runs("quadratic")]
    assert len(runs) == 6
    for run in runs:
        assert run.metrics["acc"] == int(run.params["seed"]) - (float(run.params["x"]) - 1) ** 2


def test_jobs_receive_gpu_and_cores(project, cli):
    body = """
        Path(f"started{cfg.x}").touch()
        while len(list(Path().glob("started*"))) < 2: time.sleep(0.02)
        gpu = int(os.environ["CUDA_VISIBLE_DEVICES"])
        return {"gpu": gpu, "threads": int(os.environ["OMP_NUM_THREADS"])}
    """
    write_app(project, body, "x: 0")
    project.env["CUDA_VISIBLE_DEVICES"] = "4,7"

    cli(*RUN_APP, "x=0,1", "harness.executor.workers=2", "harness.executor.cores=3")

    metrics = [run.data.metrics for run in project.list_runs("train")]
    assert {(item["gpu"], item["threads"]) for item in metrics} == {(4, 3), (7, 3)}


def test_check_compares_across_seeds(project, cli):
    body = "return {'val_acc': cfg.level + cfg.trainer.seed / 100}"
    write_app(project, body, "level: 0.8\ntrainer: {seed: 1}\nout: runs/${trainer.seed}")
    command = ("check", "--app", "train.py", "harness.check.seeds=2")
    cli(*command, "--update")

    cli(*command, "level=0.795", exit_code=0)
    output = cli(*command, "level=0.7", exit_code=1)

    assert "from 0.8150 to 0.7150" in output
    assert "worse on 2 of 2 seeds" in output


@pytest.mark.skipif(not is_installed("keras"), reason="needs the keras extra")
def test_keras_example_trains(project, cli):
    cli("run", "--app", str(REPOSITORY_ROOT / "experiments/digits_cnn/train.py"), "epochs=1")

    (run,) = project.list_runs("train")
    assert run.data.metrics["val_accuracy"] > 0.3
    assert run.data.params["model"] == "small"
    assert get_artifact_path(run, "outputs/model.keras").exists()


def test_budget_cancels_remaining_jobs(project, cli):
    write_app(project, "time.sleep(cfg.wait)\nreturn 1", "wait: 0")

    output = cli(*RUN_APP, "wait=0,100", "harness.budget=1")

    assert "1 job (train wait=100)" in output
    assert list(index_runs(project, "wait")) == ["0"]
