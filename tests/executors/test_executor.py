"""Behaviour that every executor has."""

import ctypes
import os
import signal
import sys
import threading
import time

import psutil
import pytest

from harness.core.job import UserModule
from harness.core.work_item import Resources
from harness.executors import open_executor
from harness.executors.context import get_worker_context
from harness.executors.task_queue import MAX_UNREAD_REPLIES
from harness.executors.tasks import (
    MetricPoint,
    MetricsReported,
    TaskFinished,
    TaskStarted,
    WorkerTask,
)
from tests.support.executors import collect_outcomes, list_pids, make_barrier, run_calls
from tests.support.processes import is_alive, start_script, wait_until

pytestmark = pytest.mark.slow


def make_unloadable():
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    return Unloadable()


def test_fault_fails_only_faulty_task(config):
    lock = threading.Lock()
    unloadable = make_unloadable()
    unloadable_class = type("Unloadable", (), {"__reduce__": lambda _: (int, ("x",))})
    faults = {
        "timed out after 1 s (executor.timeout)": lambda _: ctypes.PyDLL(None).sleep(600),
        "its process was killed by SIGSEGV": lambda _: ctypes.string_at(0),
        "by SIGKILL, probably out of memory": lambda _: os.kill(os.getpid(), signal.SIGKILL),
        "its process exited with code 1": lambda _: os._exit(1),
        "it raised ZeroDivisionError": lambda _: 1 / 0,
        "it raised SystemExit": lambda _: sys.exit(3),
        "it could not be pickled": lambda _: lock,
        "it could not be unpickled": lambda _: unloadable,
        "its result could not be pickled": lambda _: threading.Lock(),
        "its result could not be unpickled": lambda _: unloadable_class(),
    }
    calls = [lambda data, index=index: data + index for index in range(200)]
    expected_errors = dict(zip(range(50, 200, 15), faults, strict=True))
    for index, error in expected_errors.items():
        calls[index] = faults[error]

    with open_executor(config | {"timeout": 1}, ()) as executor:
        executor.broadcast_data("data", 1000)
        outcomes = run_calls(executor, calls)
        assert executor.poll_event(0.05) is None

    assert [outcome.task.label for outcome in outcomes] == list(range(200))
    for index, outcome in enumerate(outcomes):
        if index in expected_errors:
            assert expected_errors[index] in outcome.error
        else:
            assert outcome.value == 1000 + index


def test_timeout_excludes_imports_and_loading(config, tmp_path, monkeypatch):
    class SlowToLoad:
        def __reduce__(self):
            return time.sleep, (0.4,)

    module_path = tmp_path / "slow.py"
    module_path.write_text("import time; time.sleep(0.4)")
    monkeypatch.syspath_prepend(tmp_path)
    module = UserModule(str(module_path), module_path.read_bytes())
    with open_executor(config | {"timeout": 0.3}, ()) as executor:
        executor.upload_modules({"slow": module}, {})
        executor.broadcast_data("data", SlowToLoad())
        (outcome,) = run_calls(executor, [lambda _: "slow" in sys.modules], imports=("slow",))

    assert outcome.value is True
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("data", "preload", "imports", "expected_error"),
    [
        (threading.Lock(), (), (), "its data could not be pickled"),
        (make_unloadable(), (), (), "its data could not be unpickled"),
        (0, ("absent",), (), "could not start: ModuleNotFoundError: No module named 'absent'"),
        (0, (), ("absent",), "could not be imported: ModuleNotFoundError"),
    ],
)
def test_setup_failure_names_cause(data, preload, imports, expected_error):
    with open_executor({"name": "local", "workers": 1}, preload) as executor:
        executor.broadcast_data("data", data)
        (outcome,) = run_calls(executor, [lambda _: 1], imports=imports)

    assert expected_error in outcome.error


def test_broadcast_data_persists_until_replaced(config):
    def count_calls(calls):
        calls.append(None)
        return len(calls)

    with open_executor(config | {"workers": 1}, ()) as executor:
        for _ in range(2):
            executor.broadcast_data("data", [])
            outcomes = run_calls(executor, [count_calls] * 3)
            assert [outcome.value for outcome in outcomes] == [1, 2, 3]


def test_metrics_arrive_while_task_runs(config, tmp_path):
    points = [MetricPoint("loss", 0.5, 3)]

    def report_and_wait(path):
        get_worker_context().report_metrics(points)
        while not path.exists():
            time.sleep(0.01)
        return "done"

    task = WorkerTask(report_and_wait, "data", "cost")
    with open_executor(config, ()) as executor:
        executor.broadcast_data("data", tmp_path / "continue")
        executor.submit(task)
        assert executor.poll_event(60) == TaskStarted(task)
        assert executor.poll_event(60) == MetricsReported(task, points)
        (tmp_path / "continue").touch()
        assert executor.poll_event(60).value == "done"


@pytest.mark.parametrize("grace_seconds", [0, 0.3])
def test_cancel_spares_other_tasks(config, tmp_path, grace_seconds):
    running, waiting = (WorkerTask(make_barrier(tmp_path, 99), "data", "cost") for _ in range(2))
    with open_executor(config | {"workers": 1}, ()) as executor:
        executor.broadcast_data("data", 7)
        for task in (running, waiting, WorkerTask(lambda data: data, "data", "cost", label=0)):
            executor.submit(task)
        wait_until(lambda: list_pids(tmp_path))

        executor.cancel([waiting, running], grace_seconds)

        assert collect_outcomes(executor, 1)[0].value == 7
        assert executor.poll_event(0.05) is None
        assert [is_alive(pid) for pid in list_pids(tmp_path)] == [False]


def test_resources_set_threads_and_gpus(monkeypatch):
    def read_environment(_):
        return os.environ["OMP_NUM_THREADS"], os.environ["CUDA_VISIBLE_DEVICES"]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    with open_executor({"workers": 1}, ()) as executor:
        executor.broadcast_data("data", None)
        resources = Resources(cpus=3, gpus=2)
        executor.submit(WorkerTask(read_environment, "data", "cost", label=0, resources=resources))

        assert collect_outcomes(executor, 1)[0].value == ("3", "4,5")


def test_close_kills_running_and_keeps_finished(config, tmp_path):
    hang = make_barrier(tmp_path, 99)
    with open_executor(config, ()) as executor:
        executor.broadcast_data("data", 7)
        for call in (lambda data: data, hang, hang, hang):
            executor.submit(WorkerTask(call, "data", "cost"))
        wait_until(lambda: len(list_pids(tmp_path)) == 2)

    events = iter(lambda: executor.poll_event(0), None)
    assert [event.value for event in events if isinstance(event, TaskFinished)] == [7]
    wait_until(lambda: not any(map(is_alive, list_pids(tmp_path))))


def test_unread_replies_pause_workers(tmp_path):
    with open_executor({"name": "local", "workers": 1}, ()) as executor:
        executor.broadcast_data("data", tmp_path)
        for index in range(400):
            call = lambda directory, name=str(index): (directory / name).touch()  # noqa: E731
            executor.submit(WorkerTask(call, "data", "cost", label=index))
        wait_until(lambda: len(list(tmp_path.iterdir())) >= MAX_UNREAD_REPLIES)
        time.sleep(0.2)

        assert len(list(tmp_path.iterdir())) < 1.5 * MAX_UNREAD_REPLIES
        assert not any(outcome.error for outcome in collect_outcomes(executor, 400))


def test_killed_driver_leaves_no_process_or_file(config, tmp_path):
    script = f"""
        import ctypes, os, pathlib, subprocess, time
        from harness.executors import open_executor
        from harness.executors.tasks import WorkerTask

        def start_daemon_and_hang(directory):
            daemon_pid = subprocess.check_output("setsid sleep 600 >&- & echo $!", shell=True)
            (directory / f"{{int(daemon_pid)}}.pid").touch()
            (directory / f"{{os.getpid()}}.pid").touch()
            ctypes.PyDLL(None).sleep(600)

        executor = open_executor({config}, ())
        executor.broadcast_data("data", pathlib.Path.cwd())
        executor.submit(WorkerTask(start_daemon_and_hang, "data", 0))
        time.sleep(600)
    """
    with start_script(tmp_path, script) as process:
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
        pids += [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        os.killpg(process.pid, signal.SIGKILL)
        assert process.communicate(timeout=60) == ("", "")

    wait_until(lambda: not any(map(is_alive, pids)))
    if config["name"] == "local":
        assert not any(tmp_path.glob("harness-*"))
