"""Stores that are old, shared, moved, read-only or damaged."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
from sklearn.datasets import load_wine
from sqlalchemy import create_engine

import harness
from harness.tracking import codec, mlflow_compat, sqlite_store
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store
from harness.tracking.writer import RunWriter
from harness.utils.console_logging import redirect_messages
from tests.support.error_codes import raises_code
from tests.support.project import Project
from tests.support.runs import make_run

pytestmark = pytest.mark.slow


SWEEP = ("dataset=wine", "algorithm=logistic", "algorithm.C=0.1,1", "split.folds=2", "plots=none")
WINE = load_wine(as_frame=True).data
DATABASE = Path("mlruns/mlflow.db")


def execute_sql(script, database=DATABASE):
    database.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def read_files(directory):
    return {file: file.read_bytes() for file in Path(directory).rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("données (1)")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        harness.run(*SWEEP, quiet=True)
    return directory


@pytest.fixture
def copied_project(workspace, source_directory):
    shutil.copytree(source_directory / "mlruns", "mlruns")
    return workspace


@pytest.fixture
def without_migration_files(monkeypatch, tmp_path):
    monkeypatch.setattr(mlflow_compat, "MIGRATIONS_DIRECTORY", tmp_path / "renamed")
    monkeypatch.setattr(
        mlflow_compat, "get_schema_revisions", mlflow_compat.get_schema_revisions.__wrapped__
    )


MLFLOW_2_16_SCHEMA = (Path(__file__).parents[1] / "stored" / "mlflow-2.16.sql").read_text()


def test_old_schema_is_rejected_unmodified(workspace):
    execute_sql(MLFLOW_2_16_SCHEMA)
    before = read_files("mlruns")
    for verb in (harness.compare, lambda: harness.run(*SWEEP)):
        with raises_code("store-schema-mismatch", r"an older MLflow.*mlflow db upgrade 'sqlite"):
            verb()
    assert read_files("mlruns") == before


def test_schema_check_without_migration_files(workspace, without_migration_files):
    execute_sql(MLFLOW_2_16_SCHEMA)
    with raises_code("store-schema-mismatch", "mlflow db upgrade"):
        harness.compare()


def test_old_registry_is_rejected_unmodified(copied_project, monkeypatch):
    execute_sql(MLFLOW_2_16_SCHEMA, Path("theirs/registry.db"))
    before = read_files("theirs")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///theirs/registry.db")
    with raises_code("store-schema-mismatch", "mlflow db upgrade"):
        harness.export("default", register="wine")
    assert read_files("theirs") == before


def test_register_honours_registry_uri(copied_project, empty_database, monkeypatch):
    registry = f"sqlite:///{shutil.copy(empty_database, copied_project.directory / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    assert harness.export("default", register="wine").uri == "models:/wine/1"
    assert mlflow.MlflowClient(copied_project.uri, registry).get_model_version("wine", "1")
    assert not copied_project.client.search_registered_models()


def test_relocation_rewrites_only_moved_paths(project):
    old = project.directory / "mlruns" / "artifacts"
    elsewhere = project.directory / "unmounted" / "artifacts"
    with open_store(StoreLocation.find()) as store:
        store.begin_experiment("ours")
        paths = {"moved": old / "1", "longer": old / "10", "theirs": elsewhere / "1"}
        for name, path in paths.items():
            store.client.create_run(store.client.create_experiment(name, path.as_uri()))
        store.begin_experiment("theirs")
    (old / "1").mkdir()
    new = Project(project.directory / "new")
    shutil.move("mlruns", new.directory / "mlruns")
    with open_store(StoreLocation(new.uri, new.directory / DATABASE)) as store:
        root = new.directory / "mlruns" / "artifacts"
        assert store.get_experiment("ours").artifact_location.startswith(root.as_uri())
        for name, path in (paths | {"moved": root / "1"}).items():
            experiment = store.get_experiment(name)
            (run,) = store.client.search_runs([experiment.experiment_id])
            assert experiment.artifact_location == path.as_uri()
            assert run.info.artifact_uri.startswith(f"{path.as_uri()}/")


def test_record_survives_tag_truncation():
    run = make_run(warnings=("w" * 20_000,))
    tags = {key: value[:5000] for key, value in codec.encode_tags(run).items()}
    assert (
        codec.decode_run(codec.StoredRun(run.run_id, run.name, "FINISHED", tags, run.metrics))
        == run
    )


@pytest.mark.parametrize("record", ['{"format":1,"ti', "[]", '{"format":1}', "[" * 5000])
def test_corrupt_record_skips_one_run(copied_project, capsys, record):
    corrupt_id, intact_id = (run.info.run_id for run in copied_project.list_runs())
    copied_project.client.set_tag(corrupt_id, codec.RECORD_TAG, record)
    assert [run.run_id for run in harness.compare().runs] == [intact_id]
    output = capsys.readouterr()
    assert output.err.count(corrupt_id) == 1
    assert not output.out


def test_read_only_store_supports_reads(copied_project, monkeypatch, capsys):
    before = read_files("mlruns")
    access = os.access
    # File permissions do not apply to root, so simulate them.
    monkeypatch.setattr(
        os,
        "access",
        lambda p, mode: access(p, mode) and not ("mlruns" in str(p) and mode & os.W_OK),
    )
    assert "logistic" in harness.compare(log=True).html()
    assert "read-only" in capsys.readouterr().err
    assert len(harness.predict("default", WINE)) == len(WINE)
    with pytest.raises(harness.HarnessError, match="read-only"):
        harness.export("default", register="wine")
    assert read_files("mlruns") == before


@pytest.mark.parametrize("table", ["runs", "tags", "latest_metrics", "experiments"])
def test_corrupt_database_page_is_reported(copied_project, table):
    harness.compare()
    with closing(sqlite3.connect(DATABASE)) as connection:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = connection.execute(query, (table,)).fetchone()
    with DATABASE.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    for verb in (harness.compare, lambda: harness.run(*SWEEP)):
        with pytest.raises(harness.HarnessError, match="database is damaged"):
            verb()


def test_missing_s3_client_fails_early(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    project.client.create_experiment("default", "s3://bucket/folder")
    with raises_code("missing-store-module", "boto"):
        harness.run(*SWEEP)
    assert project.list_runs() == []


def test_unsupported_schema_warns_once(project, monkeypatch):
    output = []
    monkeypatch.setattr(sqlite_store, "SCHEMA_REVISION", "another")
    with redirect_messages(output.append), open_store(StoreLocation.find()) as store:
        store.read_runs(RunWriter(store, "x", has_looked=True).experiment_id)
    assert len(output) == 1
    assert "through its client" in output[0]


def test_engines_keep_no_listeners(copied_project):
    harness.compare()
    listeners = create_engine("sqlite://").pool.dispatch.connect
    assert not [listener for listener in listeners if listener.__module__.startswith("harness")]


@pytest.mark.parametrize(
    ("file", "parent", "expected_umask"),
    [(0o644, 0o755, 0), (0o640, 0o755, 0o007), (0o600, 0o755, 0o077), (0o644, 0o700, 0o077)],
)
def test_umask_follows_data_permissions(workspace, file, parent, expected_umask):
    table = workspace.write_file("data/table.csv", "a")
    table.chmod(file)
    table.parent.chmod(parent)
    assert StoreLocation.find().restrict_permissions([table]).umask == expected_umask


@pytest.mark.parametrize("content", ["", "[1]", "a: [", "dataset: 3"])
def test_corrupt_config_is_reported(copied_project, content):
    for file in Path("mlruns").rglob("config.yaml"):
        file.write_text(content)
    with raises_code("missing-run-config"):
        harness.predict("default", WINE)
