"""Sweeps that meet crashes, signals and a full disk, in real processes."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

import harness
from tests.support.dask_cluster import dask_cluster
from tests.support.processes import is_alive, wait_until
from tests.support.stores import find_store_faults

pytestmark = pytest.mark.slow

FAULTY_ESTIMATOR = """
    import ctypes, os, signal, time
    from sklearn.dummy import DummyClassifier
    from threadpoolctl import threadpool_info

    class Faulty(DummyClassifier):
        def __init__(self, fault="nothing", number=0, secret=None):
            super().__init__()
            self.fault, self.number, self.secret = fault, number, secret

        def fit(self, X, y):
            if self.fault == "hang":
                ctypes.PyDLL(None).sleep(600)  # in native code, holding the GIL
            elif self.fault == "crash":
                ctypes.string_at(0)
            elif self.fault == "be_killed":  # as the kernel ends a process that takes all memory
                os.kill(os.getpid(), signal.SIGKILL)
            elif self.fault == "exhaust":
                bytearray(2**46)
            elif self.fault == "raise":
                raise RuntimeError(f"always {self.secret}")
            elif self.fault == "count_threads":
                raise RuntimeError({pool["num_threads"] for pool in threadpool_info()})
            elif self.fault == "sleep":
                time.sleep(0.03)
            return super().fit(X, y)
"""
SLOW_SWEEP = ("algorithm=faulty.Faulty", "algorithm.fault=sleep", "algorithm.number=range(24)")


@pytest.fixture(autouse=True)
def faulty_module(workspace):
    workspace.write_file("faulty.py", FAULTY_ESTIMATOR)


def count_runs(project, status="FINISHED"):
    database = project.directory / "mlruns" / "mlflow.db"
    if not database.exists():
        return 0
    with closing(sqlite3.connect(database, timeout=30)) as connection:
        query = "SELECT count(*) FROM runs WHERE status=?"
        return connection.execute(query, [status]).fetchone()[0]


def wait_for_exit(processes):
    wait_until(lambda: not any(is_alive(process.pid) for process in processes))


def test_fault_fails_only_faulty_job(project):
    faults = "nothing,hang,crash,be_killed,exhaust,sleep"
    overrides = ["algorithm=faulty.Faulty", f"algorithm.fault={faults}", "executor.timeout=4"]
    result = harness.run(*overrides, "artifacts=none")
    errors = {run.settings["algorithm.fault"]: run.error for run in result.runs}
    assert errors.pop("nothing") is None
    assert errors.pop("sleep") is None
    output = {
        "hang": "timed out",
        "crash": "SIGSEGV",
        "be_killed": "memory",
        "exhaust": "MemoryError",
    }
    assert {key: word for key, word in output.items() if word in errors[key]} == output
    assert count_runs(project, "FAILED") == 4


def test_identical_failures_stop_only_hopeless_sweep(project):
    failing_overrides = ["algorithm.fault=raise", "algorithm.number=range(3000)", "artifacts=none"]
    result = harness.run("algorithm=faulty.Faulty", *failing_overrides)
    assert "same way" in result.stopped_early
    assert 8 <= len(result.failed) < 3000
    result = harness.run(
        "algorithm=faulty.Faulty,knn", *failing_overrides, "algorithm.number=range(30)"
    )
    assert result.stopped_early is None
    assert len(result.failed) == 30
    assert len(result.runs) == 31


def test_cli_workers_are_single_threaded_and_replaced(project):
    faults = "algorithm.fault=nothing,crash,count_threads"
    output = project.run_harness(
        "run", "algorithm=faulty.Faulty", faults, "split=holdout", expect=1
    )
    assert "RuntimeError: {1}" in output.stderr
    assert "SIGSEGV" in output.stderr
    assert count_runs(project) == 1


def test_fail_fast_stops_sweep(project):
    overrides = ["algorithm=faulty.Faulty", "algorithm.fault=raise", "algorithm.number=range(500)"]
    assert (
        "fail-fast is set" in project.run_harness("run", *overrides, "--fail-fast", expect=1).stderr
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_keeps_finished_runs(project, signal_number):
    sweep = project.start_harness("run", *SLOW_SWEEP, start_new_session=True)
    wait_until(lambda: count_runs(project) >= 2)
    workers = psutil.Process(sweep.pid).children(recursive=True)
    os.killpg(sweep.pid, signal_number)  # as a terminal or a job scheduler does
    _, output = sweep.communicate()
    assert sweep.returncode == 130
    assert "same command" in output
    assert "Traceback" not in output
    wait_for_exit(workers)
    retained_runs = project.list_runs()
    assert 2 <= len(retained_runs) < 24
    assert find_store_faults(project.client, retained_runs, len(retained_runs)) == []
    assert harness.run(*SLOW_SWEEP).reused == len(retained_runs)


@pytest.mark.parametrize("phase", ["creating the database", "logging"])
def test_killed_sweep_resumes(workspace, phase):
    sweep = workspace.start_harness("run", *SLOW_SWEEP)
    while not (
        count_runs(workspace) if phase == "logging" else any(workspace.directory.glob("*/*.new"))
    ):
        assert sweep.poll() is None
        time.sleep(0.002)
    workers = psutil.Process(sweep.pid).children(recursive=True)
    sweep.kill()
    sweep.communicate()
    wait_for_exit(workers)
    workspace.run_harness("run", *SLOW_SWEEP)
    assert find_store_faults(workspace.client, workspace.list_runs(), 24) == []
    assert count_runs(workspace, "RUNNING") == 0


def test_full_disk_reports_error_and_resumes(project):
    disk = project.directory / "mlruns"
    database = (disk / "mlflow.db").read_bytes()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        (disk / "mlflow.db").write_bytes(database)
        assert "the disk is full" in project.run_harness("run", *SLOW_SWEEP, expect=1).stderr
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        assert "0 reused" not in project.run_harness("run", *SLOW_SWEEP).stderr
        assert find_store_faults(project.client, project.list_runs(), 24) == []
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_newer_mlflow_store_is_unchanged(project):
    database = project.directory / "mlruns" / "mlflow.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
        connection.execute("DROP TABLE tags")
    original_bytes = database.read_bytes()
    with pytest.raises(harness.InputError, match="newer MLflow"):
        harness.run("algorithm=knn")
    assert database.read_bytes() == original_bytes


def test_experiment_deleted_during_sweep_is_reported(project):
    sweep = project.start_harness("run", *SLOW_SWEEP)
    client = project.client
    wait_until(lambda: count_runs(project))
    client.delete_experiment(client.get_experiment_by_name("default").experiment_id)
    _, output = sweep.communicate()
    assert sweep.returncode == 1, output
    assert "was deleted during the sweep" in output, output


def test_environment_secret_is_never_stored(project):
    secret = project.env["API_KEY"] = "s3cret-value"
    overrides = ["algorithm=faulty.Faulty", "algorithm.fault=raise,nothing"]
    overrides += ["+key=${oc.env:API_KEY}", "algorithm.secret=Bearer ${key}"]
    output = [
        project.run_harness("run", *overrides, expect=1),
        project.run_harness("run", *overrides, "--cfg", "job"),
        project.run_harness("run", "algorithm=svm", "algorithm.kernel=${oc.env:API_KEY}", expect=2),
        project.run_harness("compare", "--html", "report.html"),
    ]
    assert "always Bearer ***" in output[0].stderr
    assert not any(secret in result.stdout + result.stderr for result in output)
    files = [file for file in project.directory.rglob("*") if file.is_file()]
    assert [file for file in files if secret.encode() in file.read_bytes()] == []


def test_environment_path_keeps_model(project, monkeypatch):
    monkeypatch.setenv("CODE_PATH", harness.__path__[0])
    assert harness.run("algorithm=knn", "+path=${oc.env:CODE_PATH}").runs[0].has_model


def test_default_sweep_avoids_network_and_tensorflow(workspace):
    workspace.write_file(
        "hooks/sitecustomize.py",
        f"""
        import os, sys

        def note(line):
            with open({str(workspace.directory / "events")!r}, "a") as events:
                print(line, file=events)

        def watch(event, arguments):
            is_network = event in ("socket.connect", "socket.getaddrinfo", "socket.sendto")
            if is_network or (event == "import" and arguments[0] in ("tensorflow", "keras")):
                note(f"{{event}} {{arguments[:2]}}")
                raise OSError("refused by the test")

        note("watching")
        sys.addaudithook(watch)
        os.register_at_fork(after_in_child=lambda: note("watching"))
        """,
    )
    telemetry_variables = ("CI", "PYTEST_CURRENT_TEST", "MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK")
    env = {name: value for name, value in os.environ.items() if name not in telemetry_variables}
    command = [sys.executable, "-m", "harness", "run", "algorithm=knn,tree"]
    subprocess.run(
        command, env=env | {"PYTHONPATH": str(workspace.directory / "hooks")}, check=True
    )
    events = (workspace.directory / "events").read_text().splitlines()
    assert set(events) == {"watching"}
    assert len(events) >= 2  # the driver, and its workers


def test_killed_dask_worker_preserves_results(project, tmp_path_factory):
    sweep = (
        *SLOW_SWEEP,
        "algorithm=faulty.Faulty,knn",
        "algorithm.number=range(12)",
        "artifacts=all",
    )
    with dask_cluster(tmp_path_factory.mktemp("elsewhere")) as cluster:
        on_dask = ("executor=dask", f"executor.address='{cluster.address}'")
        process = project.start_harness("run", *sweep, *on_dask)
        wait_until(lambda: count_runs(project) or process.poll() is not None)
        cluster.workers[0].kill()
        _, output = process.communicate()
        assert process.returncode == 0, output
    assert find_store_faults(project.client, project.list_runs(), 13) == []
    assert harness.run(*sweep).ran == 0
    remote = {run.name: run.fold_scores for run in harness.compare().runs}
    assert {run.name: run.fold_scores for run in harness.run(*sweep, "name=here").runs} == remote
