"""Parsing of MLFLOW_TRACKING_URI."""

import sys

import pytest

import harness
from harness.tracking.location import StoreLocation


@pytest.mark.parametrize(
    "uri", ["sqlite:///q.db", "sqlite:///q.db?timeout=30", "sqlite+pysqlite:///q.db"]
)
def test_sqlite_uri_resolves_to_file(workspace, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    assert StoreLocation.find().database == workspace.directory.resolve() / "q.db"


@pytest.mark.parametrize(
    "uri", ["sqlite://", "sqlite://q.db", "sqlite:///:memory:", "127.0.0.1:5000", "http://"]
)
def test_invalid_uri_raises(monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    with pytest.raises(harness.InputError) as error:
        StoreLocation.find()

    assert error.value.code == "invalid-store-uri"


def test_query_password_is_redacted(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me@127.0.0.1/runs?password=open%21")

    location = StoreLocation.find()

    assert location.display_name == "postgresql://127.0.0.1/runs"
    assert "open!" in location.secrets


@pytest.mark.slow
def test_missing_database_driver_raises(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "pg8000", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql+pg8000:///runs")

    with pytest.raises(harness.InputError, match="'pg8000'") as error:
        harness.compare()

    assert error.value.code == "missing-store-module"
