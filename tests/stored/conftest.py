"""Project directories as each release left them, with models pickled on Python 3.11.

The archives are never rewritten. The database is a SQL dump, and `expected/` holds the output of
that release's `predict`, `evaluate` and `compare`.
"""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _extracted_projects(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    for version in ("0.1.0", "0.2.0"):
        with tarfile.open(Path(__file__).with_name(f"project-{version}.tar.xz")) as archive:
            archive.extractall(root / version, filter="data")
        dump = (root / version / "mlruns/dump.sql").read_text()
        with closing(sqlite3.connect(root / version / "mlruns/mlflow.db")) as database:
            database.executescript(dump)
    return root


@pytest.fixture
def project_0_1(workspace, _extracted_projects):
    shutil.copytree(_extracted_projects / "0.1.0", ".", dirs_exist_ok=True)
    return workspace


@pytest.fixture
def project_0_2(workspace, _extracted_projects):
    shutil.copytree(_extracted_projects / "0.2.0", ".", dirs_exist_ok=True)
    return workspace
