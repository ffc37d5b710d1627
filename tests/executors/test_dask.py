import importlib
import os
import platform
import socket
import time
from importlib import metadata

import numpy as np
import psutil
import pytest

from harness.core.errors import HarnessError, InputError
from harness.core.job import UserModule
from harness.executors import dask_host, dask_node, open_executor
from harness.executors.tasks import WorkerTask
from tests.support.dask_cluster import dask_cluster
from tests.support.executors import collect_outcomes, make_barrier, run_calls
from tests.support.processes import is_alive, wait_until

pytestmark = pytest.mark.slow


def connect_executor(dask):
    return open_executor({"name": "dask", "address": dask.address}, ())


def test_data_is_uploaded_once_and_removed(cluster, tmp_path, monkeypatch):
    byte_counts = []
    call = dask_node.DaskNode.call_host

    def count_bytes(self, function, *arguments):
        byte_counts.append(len(arguments[-1]) if function is dask_host.write_block else 0)
        return call(self, function, *arguments)

    monkeypatch.setattr(dask_node.DaskNode, "call_host", count_bytes)
    numbers = np.random.default_rng(0).normal(size=2_500_000)
    barrier = make_barrier(tmp_path, 2)
    with connect_executor(cluster) as executor:
        executor.broadcast_data("data", numbers)
        outcomes = run_calls(executor, [lambda data: barrier(data) and data.sum()] * 4)
        assert any(cluster.folder.glob("*/harness-scratch-*"))
    assert [outcome.value for outcome in outcomes] == [numbers.sum()] * 4
    assert numbers.nbytes < sum(byte_counts) < 1.01 * numbers.nbytes
    wait_until(lambda: not any(cluster.folder.glob("*/harness-scratch-*")))


def test_modules_are_uploaded_as_source(cluster):
    sources = {
        "mine": ("__init__.py", ""),
        "mine.model": ("model.py", "from loose.helper import VALUE"),
    }
    for value in (1, 2):
        sources["loose.helper"] = ("helper.py", f"VALUE = {value}")
        with connect_executor(cluster) as executor:
            executor.upload_modules(
                {name: UserModule(file, text.encode()) for name, (file, text) in sources.items()},
                {},
            )
            executor.broadcast_data("data", "mine.model")
            (outcome,) = run_calls(executor, [lambda name: importlib.import_module(name).VALUE])
        assert (outcome.value, outcome.error) == (value, None)


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ({"numpy": "0.1"}, r"has numpy [\d.]+, not 0\.1"),
        ({"python": "3.1"}, r"has python [\d.]+, not 3\.1\."),
        ({"abbyte_counts": "1.0"}, "lacks abbyte_counts 1.0"),
    ],
)
def test_version_mismatch_is_refused(cluster, versions, message):
    same = {"numpy": metadata.version("numpy"), "python": platform.python_version()}
    with connect_executor(cluster) as executor:
        executor.upload_modules({}, same)
        with pytest.raises(InputError, match=message):
            executor.upload_modules({}, same | versions)


def test_source_mismatch_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dask_host, "compute_source_digest", lambda: "edited")
    with (
        connect_executor(cluster) as executor,
        pytest.raises(InputError, match="other harness code"),
    ):
        executor.upload_modules({}, {})


def test_membership_changes_lose_no_task(tmp_path, caplog, monkeypatch):
    def hang_once(directory):
        if not any(directory.iterdir()):
            (directory / str(os.getpid())).touch()
            time.sleep(600)
        return "second try"

    started = tmp_path / "started"
    started.mkdir()
    (tmp_path / "harness.py").write_text("")  # hides the package
    monkeypatch.setattr("harness.executors.dask.CONNECT_TIMEOUT_SECONDS", 2)
    with dask_cluster(tmp_path, workers=0) as dask, connect_executor(dask) as executor:
        executor.upload_modules({}, {})
        executor.broadcast_data("data", started)
        for index, call in enumerate([hang_once] + [lambda _: "fine"] * 20):
            executor.submit(WorkerTask(call, "data", "cost", label=index))
        wait_until(lambda: "Waiting for workers" in caplog.text)

        first_worker = dask.add_worker()
        wait_until(lambda: any(started.iterdir()))
        dask.add_worker(env={"PYTHONPATH": str(tmp_path)})
        wait_until(lambda: "cannot load this version of harness" in caplog.text)
        with (
            connect_executor(dask) as other,
            pytest.raises(InputError, match="cannot load this version"),
        ):
            other.upload_modules({}, {})

        dask.add_worker()
        assert [outcome.value for outcome in collect_outcomes(executor, 20)] == ["fine"] * 20
        first_worker.kill()
        assert collect_outcomes(executor, 1)[0].value == "second try"
        wait_until(lambda: not is_alive(int(next(started.iterdir()).name)))

        dask.scheduler.kill()
        executor.submit(WorkerTask(lambda _: time.sleep(600), "data", "cost"))
        with pytest.raises(HarnessError, match="Lost the Dask scheduler"):
            collect_outcomes(executor, 1)


def test_node_killing_task_fails(tmp_path):
    with dask_cluster(tmp_path, workers=4) as dask, connect_executor(dask) as executor:
        executor.broadcast_data("data", None)
        (outcome,) = run_calls(
            executor, [lambda _: psutil.Process().parent().parent().kill() or time.sleep(9)]
        )
        assert outcome.error == "3 workers in a row died while running it"
        assert run_calls(executor, [lambda _: "fine"])[0].value == "fine"


@pytest.mark.parametrize("listens", [False, True])
def test_unreachable_scheduler_is_refused(listens, monkeypatch):
    monkeypatch.setattr("harness.executors.dask.CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler responds at {address}"):
            open_executor({"name": "dask", "address": address}, ())


def test_local_cluster_binds_loopback():
    def list_ports():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before = list_ports()
    with open_executor({"name": "dask", "workers": 1}, ()):
        assert {address.ip for address in list_ports() - before} == {"127.0.0.1"}


def test_frequent_polls_lose_no_result(cluster, monkeypatch):
    monkeypatch.setattr(dask_node, "POLL_SECONDS", 0.002)
    with connect_executor(cluster) as executor:
        executor.broadcast_data("data", 0)
        calls = [lambda data, n=n: data + n for n in range(40)]
        for n, call in enumerate(calls):  # each of its own cost key, so that none are chunked
            executor.submit(WorkerTask(call, "data", n, label=n))
        assert [outcome.value for outcome in collect_outcomes(executor, 40)] == list(range(40))
