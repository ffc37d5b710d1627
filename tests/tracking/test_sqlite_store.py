"""Writing a run directly produces the same rows and files as MLflow's client."""

import math
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from harness.core.run import JobResult
from harness.runner.provenance import Provenance
from harness.tracking import sqlite_store, writer
from harness.tracking.location import StoreLocation, build_sqlite_uri
from harness.tracking.store import open_store
from tests.support.jobs import evaluate_jobs, make_plan

pytestmark = pytest.mark.slow


SWEEP = ("dataset=iris,wine", "algorithm=logistic_gd", "algorithm.epochs=3,5")
RANDOM_ID_PATTERN = re.compile(r"[0-9a-f]{32}|[0-9a-f]{12}|file:.*/artifacts/")


@pytest.fixture(scope="module")
def results():
    (first, extreme_result), *others = evaluate_jobs(*SWEEP).items()
    extreme_result = replace(
        extreme_result,
        metrics={**extreme_result.metrics, "val_accuracy": math.nan, "test_log_loss": math.inf},
    )
    return [
        (first, extreme_result),
        *others,
        (first, JobResult(error="It's <b>broken</b>", traceback="...")),
    ]


def write_and_dump_store(directory, empty_database, results):
    """Log `results`, and return all rows and files, without random ids and times."""
    directory.mkdir()
    database = directory / "mlflow.db"
    shutil.copy(empty_database, database)
    split_data = make_plan(*SWEEP).split_data
    with open_store(StoreLocation(build_sqlite_uri(database), database)) as store:
        run_writer = writer.RunWriter(store, "x", has_looked=True)
        run_writer._tags[writer.WRITER_ID_TAG] = "the same"
        for job, result in results:
            data = split_data[job.data_key]
            run_writer.log_run(
                Provenance((), None).build_run(job, data, result), job, data.dataset, result, None
            )
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("UPDATE runs SET end_time = end_time >= start_time")
        connection.execute("UPDATE experiments SET creation_time = 0, last_update_time = 0")
        connection.execute("DELETE FROM experiment_tags")
        rows = sorted(RANDOM_ID_PATTERN.sub("ID", line) for line in connection.iterdump())
    artifacts = [file for file in (directory / "artifacts").rglob("*") if file.is_file()]
    return rows, sorted(
        (RANDOM_ID_PATTERN.sub("ID", str(file.relative_to(directory))), file.read_bytes())
        for file in artifacts
    )


def test_direct_write_matches_client(tmp_path, empty_database, results, monkeypatch):
    monkeypatch.setattr(writer, "get_time_millis", lambda: 1000)
    with monkeypatch.context() as patch:
        patch.delattr(writer.RunWriter, "_write_with_client")
        rows, files = write_and_dump_store(tmp_path / "direct", empty_database, results)
    monkeypatch.setattr(sqlite_store, "SCHEMA_REVISION", "another")
    monkeypatch.delattr(sqlite_store, "write_run")
    assert (rows, files) == write_and_dump_store(tmp_path / "client", empty_database, results)
    assert sum(row.startswith('INSERT INTO "runs"') for row in rows) == 5


def test_orphaned_run_is_deleted(project):
    with open_store(StoreLocation.find()) as store:
        run_writer = writer.RunWriter(store, "default", has_looked=True)
        store.client.create_run(run_writer.experiment_id, tags={"harness.kind": "job"})
        foreign_run_id = store.client.create_run(run_writer.experiment_id).info.run_id
        run_writer.delete_orphaned_runs()
        assert [
            run.info.run_id for run in store.client.search_runs([run_writer.experiment_id])
        ] == [foreign_run_id]


def test_direct_read_matches_client(tmp_path, empty_database, results):
    database = tmp_path / "store" / "mlflow.db"
    write_and_dump_store(database.parent, empty_database, results)
    with open_store(StoreLocation(build_sqlite_uri(database), database)) as store:
        client = store.client
        experiment = store.get_experiment("x").experiment_id
        long, renamed, deleted, *_ = store.read_runs(experiment)
        store.update_run(replace(long, warnings=("w" * 9_000,)))
        client.update_run(renamed.run_id, name="renamed")
        client.delete_run(deleted.run_id)
        client.create_run(experiment, tags={"harness.kind": "job"})
        client.set_terminated(client.create_run(experiment).info.run_id)

        def read_as_text():
            groups = [store.read_runs(experiment, deleted) for deleted in (False, True)]
            # As text, where NaN equals NaN.
            return [
                [repr(replace(run, metrics=sorted(run.metrics.items()))) for run in runs]
                for runs in groups
            ]

        assert store.direct_engine
        direct_runs = read_as_text()
        store.direct_engine = None
        assert direct_runs == read_as_text()
    assert list(map(len, direct_runs)) == [4, 1]
