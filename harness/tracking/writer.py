"""Logs each job result as one complete run, exactly once."""

import getpass
import json
import math
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import mlflow
import psutil
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from harness.core.dataset import Dataset
from harness.core.errors import StoreError
from harness.core.job import Job
from harness.core.run import JobResult, LoggedData, Run
from harness.tracking import codec, sqlite_store
from harness.tracking.artifacts import ArtifactDirectory
from harness.tracking.files import DERIVABLE_FILES, build_run_files
from harness.tracking.retry import RETRY_TIMEOUT_SECONDS, STORE_ERRORS
from harness.tracking.store import JOB_FILTER, Store, get_time_millis
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

WRITER_ID_TAG = "harness.writer"
RUNNING_FILTER = "attributes.status = 'RUNNING'"
DENSE_CURVE_STEPS = 500  # a longer curve gets about as many more points, evenly spaced
ORPHAN_TIMEOUT_SECONDS = 8 * RETRY_TIMEOUT_SECONDS
PROCESS_START_TOLERANCE_SECONDS = 2


class RunWriter:
    """Writes runs to the experiment `name`. A run is FINISHED only once all of it is stored.

    `has_looked` is whether the sweep has read the runs that were in `store` before.
    """

    def __init__(self, store: Store, name: str, has_looked: bool) -> None:
        self.store = store
        self.experiment_id = store.begin_experiment(name)
        self._experiment = store.get_experiment(name)
        process = psutil.Process()
        self._writer_id = json.dumps(
            [socket.gethostname(), process.pid, round(process.create_time()), uuid.uuid4().hex[:8]]
        )
        self._tags = {
            WRITER_ID_TAG: self._writer_id,
            "mlflow.source.name": "harness",
            "mlflow.user": _get_user_name(),
        }
        # In a SQLite store this file holds the id of the last writer, to detect concurrent sweeps.
        database = store.location.database
        self._last_writer_path = database and database.with_name(f".{database.name}.writer")
        self._expected_writer_id = self._read_last_writer_id() if has_looked else ""
        self._has_concurrent_writer = False
        if database and store.direct_engine is None:
            logger.warning(
                f"Direct SQLite writes do not support the schema of MLflow {mlflow.__version__}, "
                "so runs go through its client, which takes about 20 ms for each."
            )
        ArtifactDirectory(store, self._experiment.artifact_location).require_client()

    def delete_orphaned_runs(self) -> None:
        """Delete the runs that a killed sweep left partly written."""
        store = self.store
        query = f"{JOB_FILTER} and {RUNNING_FILTER}"
        with store.lock_for_writing():
            for run in list(store.search_runs(self.experiment_id, query)):
                # While this process holds the lock of a SQLite store, no live sweep is writing.
                if store.location.database or _is_orphaned(run):
                    store.call(store.client.set_terminated, run.info.run_id, "KILLED")
                    store.delete_run(run)

    def log_run(
        self,
        run: Run,
        job: Job,
        dataset: Dataset | None,
        result: JobResult,
        is_reusable: Callable[[Run], bool] | None,
    ) -> Run:
        """Log and return `run`, or return a concurrent sweep's run that `is_reusable` accepts."""
        engine = self.store.direct_engine
        try:
            with self.store.lock_for_writing():
                for other_run in self._find_concurrent_runs(run):
                    if is_reusable and is_reusable(other_run):
                        return other_run
                run = replace(run, timestamp_ms=get_time_millis())
                payload = self._build_payload(run, job, dataset, result)
                if engine and self._experiment.artifact_location.startswith("file:"):
                    run_id = sqlite_store.write_run(engine, self._experiment, payload)
                    return replace(run, run_id=run_id)
                return self._write_with_client(run, payload)
        except STORE_ERRORS as error:
            if "must be in the 'active' state" in str(error):
                raise StoreError(
                    f"The experiment '{self._experiment.name}', or a run in it, was deleted during "
                    "the sweep. Restore it or choose another name=, and run the command again.",
                    code="deleted-experiment",
                ) from None
            raise self.store.wrap_error(error) from None

    def _build_payload(
        self, run: Run, job: Job, dataset: Dataset | None, result: JobResult
    ) -> sqlite_store.RunPayload:
        dataset_name = dataset.name if dataset else run.algorithm
        source = json.dumps({"uri": dataset.source if dataset else run.algorithm})
        files = build_run_files(job, dataset, result)
        if job.artifact_policy.is_compact and self.store.location.is_server:
            # Each file costs a request.
            files = {path: files[path] for path in files if path not in DERIVABLE_FILES}
        logged = result.logged or LoggedData("", {}, {}, {})
        tags = {**logged.tags, **codec.encode_tags(run), **codec.get_initial_verdict_tags(run)}
        return sqlite_store.RunPayload(
            name=codec.encode_run_name(run),
            status="FAILED" if run.error else "FINISHED",
            start_time=run.timestamp_ms,
            end_time=run.timestamp_ms + math.ceil(1000 * result.seconds),
            tags=tags | self._tags,
            params={**logged.params, **codec.encode_params(run)},
            metrics=list(_build_metrics(run, result)),
            dataset=MlflowDataset(dataset_name, run.data_digest[:32], "local", source),
            files=files,
            run_id=logged.run_id,
        )

    def _write_with_client(self, run: Run, payload: sqlite_store.RunPayload) -> Run:
        store = self.store
        client = store.client
        create_run = partial(
            client.create_run, self.experiment_id, payload.start_time, payload.tags, payload.name
        )

        def find_created_run() -> Any:
            query = f"tags.`{codec.IDENTITY_TAG}` = '{run.identity}' and {RUNNING_FILTER}"
            for candidate in store.search_runs(self.experiment_id, query):
                if candidate.data.tags.get(WRITER_ID_TAG) == self._writer_id:
                    return candidate
            return None

        info = store.create_once(create_run, find_created_run).info
        stored_run = store.add_files(run, info.artifact_uri, payload.files)
        changed_tags = {} if stored_run is run else codec.encode_tags(stored_run)
        tags = [RunTag(key, value) for key, value in changed_tags.items()]
        params = [Param(key, value) for key, value in payload.params.items()]
        store.call(client.log_batch, info.run_id, payload.metrics, params, tags)
        inputs = [DatasetInput(payload.dataset)]
        try:
            store.call(client.log_inputs, info.run_id, inputs)
        except MlflowException:  # two runs may race to create the dataset
            store.call(client.log_inputs, info.run_id, inputs)
        store.call(client.set_terminated, info.run_id, payload.status, payload.end_time)
        return replace(stored_run, run_id=info.run_id)

    def _find_concurrent_runs(self, run: Run) -> list[Run]:
        """Return the runs with the fingerprint of `run`, if another sweep has been writing."""
        if self._last_writer_path is None:
            return []
        last_writer_id = self._read_last_writer_id()
        if last_writer_id != self._writer_id:
            self._has_concurrent_writer |= last_writer_id != self._expected_writer_id
            self._last_writer_path.write_text(self._writer_id)
            self._expected_writer_id = self._writer_id
        if not self._has_concurrent_writer or run.fingerprint is None:
            return []
        query = f"tags.`{codec.FINGERPRINT_TAG}` = '{run.fingerprint}'"
        query += " and attributes.status = 'FINISHED'"
        runs = []
        for mlflow_run in self.store.search_runs(self.experiment_id, query):
            with suppress(codec.CorruptRecordError):
                runs.append(codec.decode_run(codec.StoredRun.from_mlflow_run(mlflow_run)))
        return runs

    def _read_last_writer_id(self) -> str:
        path = self._last_writer_path
        return path.read_text() if path and path.exists() else ""


def _build_metrics(run: Run, result: JobResult) -> Iterator[Metric]:
    """Yield the metrics of `run`, its fold scores and the curves of `result`, in step order."""
    histories = result.logged.metrics if result.logged else {}
    for key, value in run.metrics.items():
        if key in histories:
            for step, timestamp, logged_value in sorted(histories[key]):
                yield Metric(key, logged_value, timestamp, step)
            if repr(logged_value) != repr(value):  # the app returned a value that it did not log
                yield Metric(key, value, timestamp + 1, step)
        elif key not in result.curves:
            yield Metric(codec.encode_metric_key(key), value, run.timestamp_ms, 0)
    for fold, value in enumerate(run.fold_scores.get(f"val_{run.metric}", ())):
        yield Metric(f"{codec.FOLD_PREFIX}val_{run.metric}", value, run.timestamp_ms, fold)
    for key, curve in result.curves.items():
        stride = max(1, len(curve) // DENSE_CURVE_STEPS)
        for step, value in enumerate(curve):
            if step < DENSE_CURVE_STEPS or step % stride == 0 or step == len(curve) - 1:
                yield Metric(codec.encode_param_key(key), value, run.timestamp_ms, step)


def _is_orphaned(mlflow_run: Any) -> bool:
    """Return whether the writer of `mlflow_run` has timed out, or was a local process that died."""
    if get_time_millis() - mlflow_run.info.start_time > 1000 * ORPHAN_TIMEOUT_SECONDS:
        return True
    host, pid, start_time, _ = json.loads(mlflow_run.data.tags[WRITER_ID_TAG])
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(pid)
        is_pid_reused = abs(process.create_time() - start_time) > PROCESS_START_TOLERANCE_SECONDS
        return is_pid_reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _get_user_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # a container's user may have no name
        return "unknown"
