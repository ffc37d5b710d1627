import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import sklearn.ensemble  # noqa: F401 (loads the thread pools that are limited below)
from hypothesis import HealthCheck, Phase, settings
from threadpoolctl import threadpool_limits

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("GITHUB_STEP_SUMMARY", None)
if "HARNESS_DATA" in os.environ:  # tests change the working directory
    os.environ["HARNESS_DATA"] = str(Path(os.environ["HARNESS_DATA"]).resolve())

threadpool_limits(1)  # tests run in parallel
gc.set_threshold(50_000, 20, 20)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failed sweep would take minutes
)
settings.load_profile("seeded")


# A test that uses one of these opens a store, a browser or a large file, so it is marked slow.
SLOW_FIXTURES = {"project", "page", "public_data"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """Workers serve the next sweep only while the environment stays the same."""
    os.environ["PYTEST_CURRENT_TEST"] = "a test"


@pytest.fixture(autouse=True)
def seed_numpy():
    """Seed the estimators that have no `random_state`."""
    np.random.seed(0)


@pytest.fixture(scope="session")
def public_data():
    """The directory of the public datasets."""
    if "HARNESS_DATA" not in os.environ:
        pytest.skip("set HARNESS_DATA to the directory of the public datasets")
    return Path(os.environ["HARNESS_DATA"])


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from harness.tracking.database import prepare_database

    database = tmp_path_factory.mktemp("store") / "mlflow.db"
    prepare_database(database)
    return database


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working directory."""
    from tests.support.project import Project

    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def project(workspace, empty_database):
    """A working directory with a copy of `empty_database`, which is faster than creating one."""
    (workspace.directory / "mlruns").mkdir()
    shutil.copy(empty_database, workspace.directory / "mlruns")
    return workspace
