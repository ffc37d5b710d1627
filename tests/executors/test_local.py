import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import threadpoolctl

from harness.core.job import UserModule
from harness.executors import launchers, open_executor, pool
from harness.executors.tasks import WorkerTask
from tests.support.executors import make_barrier, run_calls
from tests.support.processes import is_alive, start_script, wait_until

pytestmark = pytest.mark.slow
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and fork")


@pytest.fixture(params=["default", "spawn"])
def launcher(request, monkeypatch):
    pool.close_idle_pools()
    if request.param == "spawn":
        monkeypatch.setattr(pool, "create_launcher", launchers.SpawnLauncher)
    yield
    pool.close_idle_pools()


@pytest.fixture
def executor(launcher):
    with open_executor({"name": "local", "workers": 2}, ()) as executor:
        executor.broadcast_data("data", None)
        yield executor


def run_call(executor, call):
    (outcome,) = run_calls(executor, [call])
    assert outcome.error is None
    return outcome.value


def test_unguarded_script_runs_silently(tmp_path):
    script = """
        import ctypes, os, sys
        from harness.executors import open_executor
        from harness.executors.tasks import WorkerTask

        class Noisy:
            def __call__(self, data):
                print("out", flush=True)
                os.write(2, b"native")
                return self

        with open_executor({"name": "local"}, ()) as executor:
            executor.broadcast_data("data", 1)
            for call in (Noisy(), lambda _: ctypes.string_at(0)):
                executor.submit(WorkerTask(call, "data", 0))
                started, finished = executor.poll_event(60), executor.poll_event(60)
                print(type(finished.value) is Noisy)
        print({"numpy", "joblib", "sklearn", "distributed"} & set(sys.modules))
    """
    with start_script(tmp_path, script) as process:
        assert process.communicate(timeout=60) == ("True\nFalse\nset()\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_workers_start_on_demand(executor, tmp_path):
    sequential_pids = {run_call(executor, lambda _: os.getpid()) for _ in range(5)}
    concurrent = run_calls(executor, [make_barrier(tmp_path, 2)] * 2)

    assert len(sequential_pids) == 1
    assert len({outcome.value for outcome in concurrent}) == 2


@linux_only
def test_template_imports_preload_once(tmp_path, monkeypatch):
    (tmp_path / "early.py").write_text("with open(__file__ + '.log', 'a') as log: log.write('x')")
    monkeypatch.syspath_prepend(tmp_path)
    with open_executor({"workers": 2}, ("early",)) as executor:
        executor.broadcast_data("data", None)
        run_calls(executor, [lambda _: os._exit(1)] * 2)
        run_calls(executor, [make_barrier(tmp_path / "pids", 2)] * 2)

    assert (tmp_path / "early.py.log").read_text() == "x"


@linux_only
def test_killed_template_is_restarted():
    with open_executor({"workers": 1}, ()) as executor:
        executor.broadcast_data("data", None)
        worker_pid, template_pid = run_call(executor, lambda _: (os.getpid(), os.getppid()))
        os.kill(template_pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(worker_pid))

        assert run_call(executor, lambda _: os.getppid()) != template_pid


def test_forked_workers_have_distinct_random_states(tmp_path):
    barrier = make_barrier(tmp_path, 2)
    with open_executor({"workers": 2}, ("numpy.random",)) as executor:
        executor.broadcast_data("data", None)
        first, second = run_calls(executor, [lambda _: barrier(_) and np.random.rand()] * 2)

    assert first.value != second.value


def test_started_worker_uses_uploaded_source_and_directory(executor, tmp_path, monkeypatch):
    run_call(executor, lambda _: None)
    (tmp_path / "late.py").write_text("VALUE = 'edited after planning'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    executor.upload_modules({"late": UserModule(str(tmp_path / "late.py"), b"VALUE = 42")}, {})

    assert run_call(executor, lambda _: __import__("late").VALUE) == 42
    assert run_call(executor, lambda _: Path.cwd()) == tmp_path
    assert not (tmp_path / "__pycache__").exists()


def test_thread_limit_applies_only_to_workers(monkeypatch):
    def count_threads(_):
        np.ones((2, 2)) @ np.ones(2)
        return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    expected_environment = dict(os.environ)
    expected_switch_interval = sys.getswitchinterval()
    with open_executor({"name": "local"}, ("numpy",)) as executor:
        executor.broadcast_data("data", None)
        assert run_call(executor, count_threads) == {1}

    assert dict(os.environ) == expected_environment
    assert sys.getswitchinterval() == expected_switch_interval


@linux_only
def test_worker_has_highest_oom_score(executor):
    assert run_call(executor, lambda _: Path("/proc/self/oom_score_adj").read_text()) == "1000\n"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_worker_ignores_stop_signals(executor, signal_number):
    assert run_call(executor, lambda _: signal.raise_signal(signal_number) or "alive") == "alive"


def test_idle_worker_death_fails_no_task(executor):
    pid = run_call(executor, lambda _: os.getpid())
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))

    assert run_call(executor, lambda _: os.getpid()) != pid


def test_death_during_reply_is_detected(executor):
    def die_while_replying(_):
        def send_half(message, pipe, protocol):
            pipe.write(pickle.dumps(message)[:500])
            pipe.flush()
            os._exit(9)

        pickle.dump = send_half
        return bytes(100_000)

    (outcome,) = run_calls(executor, [die_while_replying])

    assert outcome.error == "its process exited with code 9"


def test_death_is_detected_despite_surviving_fork(executor, tmp_path):
    def fork_and_die(_):
        if os.fork() == 0:
            while not (tmp_path / "detected").exists():
                time.sleep(0.01)
        os._exit(9)

    try:
        assert run_calls(executor, [fork_and_die])[0].error == "its process exited with code 9"
    finally:
        (tmp_path / "detected").touch()


def test_interpreter_startup_output_is_ignored(launcher, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with open_executor({}, ()) as executor:
        executor.broadcast_data("data", None)
        module_path = run_call(executor, lambda _: sys.modules["sitecustomize"].__file__)

    assert module_path.startswith(str(tmp_path))


def test_close_kills_descendants(executor):
    pid = run_call(executor, lambda _: subprocess.Popen(["sleep", "600"]).pid)
    executor.close()

    wait_until(lambda: not is_alive(pid))


@pytest.mark.parametrize("delay", [0, 0.02, 0.1])
def test_close_during_startup_leaves_no_process(launcher, delay):
    previous_processes = set(psutil.Process().children(recursive=True))
    with open_executor({"workers": 2}, ()) as executor:
        executor.broadcast_data("data", None)
        for _ in range(2):
            executor.submit(WorkerTask(lambda _: time.sleep(600), "data", 0))
        time.sleep(delay)
    pool.close_idle_pools()

    wait_until(lambda: set(psutil.Process().children(recursive=True)) <= previous_processes)
