"""Logs a model's scores on new rows as a run of its experiment, and reads them back."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mlflow.entities import Metric

from harness.core.migrations import EVALUATION_FORMAT, NewerFormatError
from harness.tracking import codec
from harness.tracking.store import Store, get_time_millis

EVALUATION_TAG = "harness.evaluation"
MAX_FIELD_LENGTH = 300


def log_evaluation(
    store: Store, experiment_name: str, row: dict[str, Any], metrics: dict[str, float], report: str
) -> str | None:
    """Log an evaluation as a run, and return its id, or None if `store` denies permission.

    `row` is its entry in the history, and `report` is the full result as JSON.
    """
    row = {
        key: value[:MAX_FIELD_LENGTH] if isinstance(value, str) else value
        for key, value in row.items()
    }
    tags = {
        codec.KIND_TAG: "evaluation",
        EVALUATION_TAG: json.dumps(
            {"format": EVALUATION_FORMAT.version, **row}, ensure_ascii=False
        ),
        "harness.model": row["model"],
        "harness.model_run": row["run_id"],
        codec.VERDICT_TAG: row["state"],
        "mlflow.source.name": "harness",
    }
    batch = [
        Metric(codec.encode_param_key(f"new_{key}"), value, get_time_millis(), 0)
        for key, value in metrics.items()
    ]
    name = f"evaluate {row['job']} on {row['data']}"[: codec.MAX_RUN_NAME_LENGTH]
    with store.warn_if_denied("The result was not logged"):
        if experiment := store.find_experiment(experiment_name):
            experiment_id = experiment.experiment_id
        else:
            experiment_id = store.begin_experiment(experiment_name)
        with store.lock_for_writing():
            info = store.call(store.client.create_run, experiment_id, None, tags, name).info
            store.write_files(info.artifact_uri, {"evaluation.json": report.encode()})
            store.call(store.client.log_batch, info.run_id, batch)
            store.call(store.client.set_terminated, info.run_id)
        return info.run_id
    return None


def read_evaluations(store: Store, experiment_id: str) -> list[dict[str, Any]]:
    """Return the history entries of `experiment_id`, oldest first, each with its `time`."""
    rows = []
    query = f"tags.`{codec.KIND_TAG}` = 'evaluation' and attributes.status = 'FINISHED'"
    for run in store.search_runs(experiment_id, query):
        with suppress(ValueError, LookupError, NewerFormatError):  # a tag can be edited in the UI
            row = json.loads(run.data.tags[EVALUATION_TAG])
            EVALUATION_FORMAT.check_version(row.pop("format"), "The evaluation")
            start_time = datetime.fromtimestamp(run.info.start_time / 1e3, UTC)
            rows.append({**row, "time": start_time.isoformat(timespec="seconds")})
    return rows
