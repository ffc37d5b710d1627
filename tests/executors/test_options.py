import os
import sys
from importlib import resources

import pytest
import yaml

from harness.core.errors import InputError
from harness.executors import open_executor
from tests.support.executors import run_calls


@pytest.mark.parametrize("name", ["local", "dask"])
def test_shipped_executor_runs_task(name):
    settings = yaml.safe_load(
        (resources.files("harness.conf") / f"executor/{name}.yaml").read_text()
    )
    with open_executor({"name": name, **settings}, ()) as executor:
        executor.broadcast_data("data", 20)
        assert run_calls(executor, [lambda data: data + 1])[0].value == 21


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"name": "dusk"}, "Did you mean 'dask'"),
        ({"worker": 2}, "Did you mean 'workers'"),
        ({"address": "tcp://127.0.0.1:1"}, "Add executor=dask"),
        *[({"workers": bad}, "executor.workers must") for bad in (0, -1, 1.5, True, "all")],
        *[({"timeout": bad}, "executor.timeout must") for bad in (0, "1m", float("nan"), 1e99)],
        ({"name": "dask", "address": 8786}, "executor.address must"),
        ({"name": "dask", "address": "tcp://127.0.0.1:port"}, "correct executor.address"),
    ],
)
def test_invalid_options_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        open_executor(config, ())


def test_missing_extra_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install .*\[dask\]"):
        open_executor({"name": "dask"}, ())


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_default_worker_count_follows_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with open_executor({}, ()) as executor:
            assert executor.worker_count == 1
    finally:
        os.sched_setaffinity(0, cores)
