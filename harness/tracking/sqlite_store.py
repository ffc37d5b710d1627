"""Direct SQL access to a SQLite store: one transaction to write a run, three queries to read all.

MLflow's client takes five transactions and about 20 ms to write the same rows, as long as the fits
of a small job, and a millisecond to read each run. This module is used only on `SCHEMA_REVISION`,
where the tests compare it with the client.
"""

import math
import shutil
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, LoggedModelStatus, Metric
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path

from harness.tracking.codec import KIND_TAG, RECORD_TAG, VERDICT_TAG_KEYS, StoredRun
from harness.utils.files import write_files

SCHEMA_REVISION = "a8f7c2d654e9"  # MLflow 3.19
DISTANT_FUTURE_MS = 10**14  # in the year 5138
LOGGED_MODEL_TABLES = (
    "logged_model_tags",
    "logged_model_params",
    "logged_model_metrics",
    "logged_models",
)
INPUT_COLUMNS = "input_uuid,source_type,source_id,destination_type,destination_id,step"


@dataclass(frozen=True)
class RunPayload:
    """The data of one MLflow run."""

    name: str
    status: str
    start_time: int
    end_time: int  # `start_time` plus the fit time, which the UI shows as the duration
    tags: Mapping[str, str]
    params: Mapping[str, str]
    metrics: Sequence[Metric]  # each key's steps in order
    dataset: Dataset
    files: Mapping[str, bytes]
    run_id: str = ""  # set if an app has already been given an id


@dataclass(frozen=True)
class ModelPayload:
    """The data of one logged model."""

    model_id: str
    name: str
    run_id: str
    artifact_uri: str
    creation_time: int
    tags: Mapping[str, str]
    params: Mapping[str, str]
    metrics: Mapping[str, float]


def read_runs(engine: Any, experiment_id: str, deleted: bool) -> Iterator[StoredRun]:
    """Yield the job runs of `experiment_id`, oldest first, with their record and verdict tags."""
    tags: dict[str, dict[str, str]] = defaultdict(dict)
    metrics: dict[str, dict[str, float]] = defaultdict(dict)
    with engine.connect() as connection:

        def select_rows(columns: str, table: str, clauses: str = "", *values: str) -> Any:
            return connection.exec_driver_sql(
                f"SELECT run_uuid, {columns} FROM runs CROSS JOIN {table} USING (run_uuid) "
                f"WHERE experiment_id = ? AND lifecycle_stage = ? {clauses}",
                (int(experiment_id), "deleted" if deleted else "active", *values),
            ).cursor.fetchall()

        # Read the runs first: one that is finished at that point already has all of its rows.
        clauses = "AND key = ? AND value = 'job' ORDER BY start_time, run_uuid"
        runs = select_rows("name, status, artifact_uri", "tags", clauses, KIND_TAG)
        clauses = f"AND (key GLOB ? OR key IN ({','.join('?' * len(VERDICT_TAG_KEYS))}))"
        keys = (f"{RECORD_TAG}*", *VERDICT_TAG_KEYS)
        for run_id, key, value in select_rows("key, value", "tags", clauses, *keys):
            tags[run_id][key] = value
        for run_id, key, value, is_nan in select_rows("key, value, is_nan", "latest_metrics"):
            metrics[run_id][sys.intern(key)] = math.nan if is_nan else value
    for run_id, name, status, uri in runs:
        yield StoredRun(run_id, name, status, tags.pop(run_id, {}), metrics.pop(run_id, {}), uri)


def write_run(engine: Any, experiment: Any, payload: RunPayload) -> str:
    """Write `payload` and return its run id. Files come first, so no run is seen without them."""
    run_id = payload.run_id or uuid.uuid4().hex
    artifact_uri = f"{experiment.artifact_location.rstrip('/')}/{run_id}/artifacts"
    directory = Path(local_file_uri_to_path(artifact_uri))
    try:
        write_files(directory, payload.files)
        with engine.begin() as connection:
            _insert_run(connection, int(experiment.experiment_id), run_id, artifact_uri, payload)
    except Exception:
        shutil.rmtree(directory.parent, ignore_errors=True)
        raise
    return run_id


def _insert_run(
    connection: Any, experiment_id: int, run_id: str, artifact_uri: str, payload: RunPayload
) -> None:
    insert_rows = partial(_insert_rows, connection)
    run = {
        "run_uuid": run_id,
        "experiment_id": experiment_id,
        "name": payload.name,
        "user_id": payload.tags["mlflow.user"],
        "status": payload.status,
        "start_time": payload.start_time,
        "end_time": payload.end_time,
        "artifact_uri": artifact_uri,
        "lifecycle_stage": "active",
        "source_type": "UNKNOWN",
        **dict.fromkeys(("source_name", "source_version", "entry_point_name"), ""),
    }
    insert_rows("runs", ",".join(run), [tuple(run.values())])  # acquires the write lock
    query = "SELECT lifecycle_stage FROM experiments WHERE experiment_id = ?"
    if connection.exec_driver_sql(query, (experiment_id,)).scalar() != "active":
        raise MlflowException("The experiment must be in the 'active' state.")

    tags = {**payload.tags, "mlflow.runName": payload.name}
    for table, values in (("tags", tags), ("params", payload.params)):
        insert_rows(table, "run_uuid,key,value", [(run_id, *item) for item in values.items()])
    points = [
        (run_id, metric.key, metric.timestamp, metric.step, *_encode_metric_value(metric.value))
        for metric in payload.metrics
    ]
    latest_points = list({point[1]: point for point in points}.values())
    for table, rows in (("metrics", points), ("latest_metrics", latest_points)):
        insert_rows(table, "run_uuid,key,timestamp,step,value,is_nan", rows)

    dataset = payload.dataset
    key = (experiment_id, dataset.name, dataset.digest)
    query = "SELECT dataset_uuid FROM datasets WHERE experiment_id = ? AND name = ? AND digest = ?"
    dataset_id = connection.exec_driver_sql(query, key).scalar()
    if not dataset_id:
        dataset_id = uuid.uuid4().hex
        columns = "dataset_uuid,experiment_id,name,digest,dataset_source_type,dataset_source"
        insert_rows("datasets", columns, [(dataset_id, *key, dataset.source_type, dataset.source)])
    link = (uuid.uuid4().hex, "DATASET", dataset_id, "RUN", run_id, 0)
    insert_rows("inputs", INPUT_COLUMNS, [link])


def set_tags(engine: Any, changes: Mapping[str, Mapping[str, str | None]]) -> None:
    """Apply the tag `changes`, by run id, in one transaction. A value of None deletes a tag."""
    rows = [(run_id, *tag) for run_id, tags in changes.items() for tag in tags.items()]
    with engine.begin() as connection:
        query = "DELETE FROM tags WHERE run_uuid = ? AND key = ?"
        connection.exec_driver_sql(query, [row[:2] for row in rows])
        _insert_rows(connection, "tags", "run_uuid,key,value", [row for row in rows if row[2]])


def write_model(engine: Any, experiment_id: str, payload: ModelPayload) -> None:
    """Insert the logged model `payload`, whose files already exist, in one transaction."""
    model = {
        "name": payload.name,
        "artifact_location": payload.artifact_uri,
        "creation_timestamp_ms": payload.creation_time,
        "last_updated_timestamp_ms": payload.creation_time,
        "status": LoggedModelStatus.READY.to_int(),
        "lifecycle_stage": "active",
        "source_run_id": payload.run_id,
    }
    scores = [(key, *_encode_metric_value(value)) for key, value in payload.metrics.items()]
    tables: dict[str, tuple[str, Any]] = {
        "logged_models": (",".join(model), [model.values()]),
        "logged_model_tags": ("tag_key,tag_value", payload.tags.items()),
        "logged_model_params": ("param_key,param_value", payload.params.items()),
        "logged_model_metrics": (
            "metric_name,metric_value,metric_timestamp_ms,metric_step,run_id",
            [
                (key, None if is_nan else value, payload.creation_time, 0, payload.run_id)
                for key, value, is_nan in scores
            ],
        ),
    }
    link = (uuid.uuid4().hex, "RUN_OUTPUT", payload.run_id, "MODEL_OUTPUT", payload.model_id, 0)
    with engine.begin() as connection:
        for table, (columns, rows) in tables.items():
            rows = [(payload.model_id, int(experiment_id), *row) for row in rows]
            _insert_rows(connection, table, f"model_id,experiment_id,{columns}", rows)
        _insert_rows(connection, "inputs", INPUT_COLUMNS, [link])


def find_models_in_run_directories(engine: Any, experiment_id: str) -> list[tuple[str, str]]:
    """Return the id and run id of each winner in `experiment_id` that has no separate files."""
    query = (
        "SELECT model_id, source_run_id FROM logged_models JOIN logged_model_tags USING (model_id) "
        "WHERE logged_models.experiment_id = ? AND tag_key = ? AND tag_value = 'winner' "
        "AND NOT instr(artifact_location, model_id)"
    )
    with engine.connect() as connection:
        return connection.exec_driver_sql(query, (int(experiment_id), KIND_TAG)).cursor.fetchall()


def set_model_location(engine: Any, model_id: str, artifact_uri: str) -> None:
    query = "UPDATE logged_models SET artifact_location = ? WHERE model_id = ?"
    with engine.begin() as connection:
        connection.exec_driver_sql(query, (artifact_uri, model_id))


def has_targets_link(engine: Any, experiment_id: str) -> bool:
    """Return whether `link_targets` is in effect for `experiment_id`. A restore undoes it."""
    query = "SELECT 1 FROM logged_models WHERE experiment_id = ? AND last_updated_timestamp_ms = ?"
    with engine.connect() as connection:
        rows = connection.exec_driver_sql(query, (int(experiment_id), DISTANT_FUTURE_MS))
        return rows.first() is not None


def link_targets(engine: Any, experiment_id: str, targets_uri: str) -> None:
    """Make `mlflow gc` delete the directory `targets_uri` when it purges `experiment_id`.

    It deletes only the files of runs and logged models. A logged model that is marked as deleted
    in the distant future is hidden from every search, and is purged only with its experiment.
    """
    row = {
        "model_id": f"m-{uuid.uuid5(uuid.NAMESPACE_OID, experiment_id).hex}",
        "experiment_id": int(experiment_id),
        "name": "held-out targets (not a model)",
        "artifact_location": targets_uri,
        "creation_timestamp_ms": 0,
        "last_updated_timestamp_ms": DISTANT_FUTURE_MS,
        "status": LoggedModelStatus.READY.to_int(),
        "lifecycle_stage": "deleted",
    }
    placeholders = ",".join("?" for _ in row)
    query = f"REPLACE INTO logged_models ({','.join(row)}) VALUES ({placeholders})"
    with engine.begin() as connection:
        connection.exec_driver_sql(query, tuple(row.values()))


def delete_model(engine: Any, model_id: str) -> None:
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM inputs WHERE destination_id = ?", (model_id,))
        for table in LOGGED_MODEL_TABLES:
            connection.exec_driver_sql(f"DELETE FROM {table} WHERE model_id = ?", (model_id,))


def _insert_rows(connection: Any, table: str, columns: str, rows: list[tuple[Any, ...]]) -> None:
    placeholders = ",".join("?" for _ in columns.split(","))
    if rows:
        connection.exec_driver_sql(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", rows)


def _encode_metric_value(value: float) -> tuple[float, bool]:
    """Encode `value` as MLflow does: NaN as a flag, and infinity as the largest float."""
    if math.isnan(value):
        return 0.0, True
    return max(-sys.float_info.max, min(float(value), sys.float_info.max)), False
