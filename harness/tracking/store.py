"""Reads and updates the experiments and runs of an MLflow store."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import yaml
from mlflow.entities import Metric, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.utils.time import get_current_time_millis

from harness.core.errors import InputError, suggest_choice
from harness.core.run import Run
from harness.tracking import codec, database, relocation, sqlite_store
from harness.tracking.artifacts import ArtifactDirectory
from harness.tracking.connection import Connection
from harness.tracking.files import CONFIG_FILE, MLMODEL_FILE, MODEL_DIRECTORY, PICKLE_FILE
from harness.tracking.location import StoreLocation
from harness.tracking.retry import (
    DATABASE_ERRORS,
    STORE_ERRORS,
    apply_mlflow_settings,
    is_permission_error,
)
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

TARGETS_DIRECTORY = "targets"
JOB_FILTER = f"tags.`{codec.KIND_TAG}` = 'job'"
SUMMARY_FILTER = f"tags.`{codec.KIND_TAG}` = 'summary'"


@contextmanager
def open_store(location: StoreLocation) -> Iterator[Store]:
    """Open or create the store at `location`. Its errors in this context become `StoreError`."""
    with apply_mlflow_settings(location.is_server), ExitStack() as stack:
        store = Store(location, stack)
        try:
            yield store
        except DATABASE_ERRORS as error:
            raise store.wrap_error(error) from None


def open_existing_store() -> AbstractContextManager[Store]:
    return open_store(StoreLocation.find_existing())


def get_time_millis() -> int:
    return get_current_time_millis()


class Store(Connection):
    """A connection that reads and writes `Run` records."""

    def __init__(self, location: StoreLocation, stack: ExitStack) -> None:
        super().__init__(location, stack)
        self.verdict_tags: dict[str, codec.VerdictTags] = {}  # by run id, as last read or written
        self._artifact_uris: dict[str, str] = {}
        self._reported_corrupt_ids: set[str] = set()

    def find_experiment(self, name: str) -> Any | None:
        """Return the experiment `name`, or None. Raise if it has been deleted."""
        experiment = self.call(self.client.get_experiment_by_name, name)
        if experiment is not None and experiment.lifecycle_stage != "active":
            raise InputError(
                f"The experiment '{name}' was deleted, and MLflow keeps its name. Choose another "
                "with name=, or restore it with: "
                f"mlflow experiments restore -x {experiment.experiment_id}",
                code="deleted-experiment",
            )
        return experiment

    def list_experiments(self) -> list[Any]:
        """List the experiments that a sweep has used."""
        experiments = self.paginate(self.client.search_experiments)
        return [experiment for experiment in experiments if codec.LAST_USED_TAG in experiment.tags]

    def get_experiment(self, name: str | None) -> Any:
        """Return the experiment `name` or, if that is None, the most recently used one."""
        if name is not None and (experiment := self.find_experiment(name)):
            return experiment
        experiments = self.list_experiments()
        if name is not None:
            hint = suggest_choice(name, [experiment.name for experiment in experiments])
            raise InputError(f"There is no experiment '{name}'. {hint}", code="unknown-experiment")
        if not experiments:
            raise InputError(
                f"The store at {self.location.display_name} holds no sweep yet.", code="empty-store"
            )
        return max(experiments, key=lambda experiment: int(experiment.tags[codec.LAST_USED_TAG]))

    def begin_experiment(self, name: str) -> str:
        """Create the experiment `name` if necessary, mark it as last used, and return its id."""
        with self.lock_for_writing():
            if self.location.database:
                database.set_journal_mode(self.location.database)
            experiment_id = self.call(self._find_or_create_experiment, name)
        self.set_experiment_tag(experiment_id, codec.LAST_USED_TAG, str(get_time_millis()))
        return experiment_id

    def _find_or_create_experiment(self, name: str) -> str:
        if experiment := self.find_experiment(name):
            return experiment.experiment_id
        artifact_uri = None
        if self.location.database:
            directory = relocation.generate_artifact_path(self.location.database)
            directory.mkdir(0o777 & ~self.location.umask, parents=True)
            artifact_uri = directory.as_uri()
        tags = {
            "mlflow.experimentKind": "custom_model_development",
            codec.LAST_USED_TAG: str(get_time_millis()),
        }
        try:
            return self.client.create_experiment(name, artifact_uri, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return self.get_experiment(name).experiment_id  # a concurrent sweep created it

    def set_experiment_tag(self, experiment_id: str, key: str, value: str) -> None:
        with self.lock_for_writing():
            self.call(self.client.set_experiment_tag, experiment_id, key, value)

    def search_runs(self, experiment_id: str, query: str, deleted: bool = False) -> Iterator[Any]:
        """Yield the MLflow runs that match `query`, oldest first so that pages stay stable."""
        return self.paginate(
            self.client.search_runs,
            experiment_ids=[experiment_id],
            filter_string=query,
            run_view_type=ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY,
            order_by=["attributes.start_time ASC"],
        )

    def read_runs(self, experiment_id: str, deleted: bool = False) -> list[Run]:
        """Return the completely written job runs of `experiment_id`, either active or `deleted`."""
        if self.direct_engine:
            records = sqlite_store.read_runs(self.direct_engine, experiment_id, deleted)
        else:
            mlflow_runs = self.search_runs(experiment_id, JOB_FILTER, deleted)
            records = map(codec.StoredRun.from_mlflow_run, mlflow_runs)
        runs = []
        for stored in records:
            self._artifact_uris[stored.run_id] = stored.artifact_uri
            self.verdict_tags[stored.run_id] = {
                key: stored.tags[key] for key in codec.VERDICT_TAG_KEYS if key in stored.tags
            }
            try:
                if stored.status in ("FINISHED", "FAILED"):
                    runs.append(codec.decode_run(stored))
            except codec.CorruptRecordError as error:
                if not deleted and stored.run_id not in self._reported_corrupt_ids:
                    self._reported_corrupt_ids.add(stored.run_id)
                    logger.warning(f"One run is skipped. {error}")
        return runs

    def find_run(self, run_id: str) -> Run | None:
        """Return the run `run_id`, or None if that is not an id. Raise if there is no such run."""
        if not re.fullmatch("[0-9a-f]{32}", run_id):
            return None
        try:
            mlflow_run = self._get_mlflow_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise InputError(
                f"There is no run {run_id} in {self.location.display_name}.", code="unknown-run"
            ) from None
        if mlflow_run.info.lifecycle_stage != "active":
            raise InputError(
                f"The run {run_id} was deleted. Restore it in the MLflow UI, or run its job again.",
                code="deleted-run",
            )
        if mlflow_run.data.tags.get(codec.KIND_TAG) != "job" or mlflow_run.info.status == "RUNNING":
            raise InputError(
                f"The run {run_id} is not the finished record of a job.", code="not-a-job-run"
            )
        return codec.decode_run(codec.StoredRun.from_mlflow_run(mlflow_run))

    def get_run_experiment(self, run_id: str) -> Any:
        experiment_id = self._get_mlflow_run(run_id).info.experiment_id
        return self.call(self.client.get_experiment, experiment_id)

    def get_artifact_uri(self, run_id: str) -> str:
        return self._artifact_uris.get(run_id) or self._get_mlflow_run(run_id).info.artifact_uri

    def get_artifacts(self, run_id: str) -> ArtifactDirectory:
        return ArtifactDirectory(self, self.get_artifact_uri(run_id))

    def get_experiment_uri(self, experiment_id: str) -> str:
        return self.call(self.client.get_experiment, experiment_id).artifact_location.rstrip("/")

    def get_targets_uri(self, experiment_id: str) -> str:
        """Return the directory of the targets and folds that the runs of `experiment_id` share."""
        return f"{self.get_experiment_uri(experiment_id)}/{TARGETS_DIRECTORY}"

    def read_files(self, run_id: str, path: str) -> dict[str, bytes]:
        """Return the artifact `path` of `run_id`, or the files below it, by relative path."""
        return self.get_artifacts(run_id).read_files(path)

    def read_file(self, directory_uri: str, name: str) -> bytes | None:
        return ArtifactDirectory(self, directory_uri).read_files(name).get(name)

    def read_artifact(self, run_id: str, name: str) -> bytes | None:
        return self.read_files(run_id, name).get(name)

    def read_config(self, run_id: str) -> dict[str, Any]:
        with suppress(yaml.YAMLError, RecursionError):
            config = yaml.safe_load(self.read_artifact(run_id, CONFIG_FILE) or b"")
            if isinstance(config, dict) and isinstance(config.get("dataset"), dict):
                return config
        raise InputError(
            f"The {CONFIG_FILE} of run {run_id} is missing or invalid. Was the whole store copied?",
            code="missing-run-config",
        )

    def find_incomplete_run_ids(self, runs: Sequence[Run]) -> set[str]:
        """Return the ids of those `runs` whose config or recorded model is missing."""

        def is_complete(run: Run) -> bool:
            paths = []
            if run.has_model:
                paths += [f"{MODEL_DIRECTORY}/{MLMODEL_FILE}", f"{MODEL_DIRECTORY}/{PICKLE_FILE}"]
            # On a server each directory costs a request, so one directory is checked.
            if not (run.has_model and self.location.is_server):
                paths.append(CONFIG_FILE)
            return self.get_artifacts(run.run_id).has_files(paths)

        results = zip(runs, self.map_concurrently(is_complete, runs), strict=True)
        return {run.run_id for run, has_files in results if not has_files}

    def write_files(self, artifact_uri: str, files: Mapping[str, bytes]) -> None:
        ArtifactDirectory(self, artifact_uri).write_files(files)

    def add_files(self, run: Run, artifact_uri: str, files: Mapping[str, bytes]) -> Run:
        """Write `files`, and return `run`: without its model, if the server rejected that."""
        rejected_paths = ArtifactDirectory(self, artifact_uri).write_files(files)
        if f"{MODEL_DIRECTORY}/{PICKLE_FILE}" not in rejected_paths:
            return run
        warning = "ModelWarning: the server rejected its model as too large (HTTP 413)."
        return replace(
            run,
            has_model=False,
            metadata=replace(run.metadata, is_model_too_large=True),
            warnings=tuple(dict.fromkeys((*run.warnings, warning))),
        )

    def update_run(
        self,
        run: Run,
        files: Mapping[str, bytes] | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> Run:
        """Write `files`, then the record `run` and new `metrics`. Return the stored record."""
        metrics = dict(metrics or {})
        if files and "model_bytes" in run.metrics:
            metrics.setdefault("model_bytes", run.metrics["model_bytes"])
        batch = [Metric(key, value, get_time_millis(), 0) for key, value in metrics.items()]
        try:
            if files:
                run = self.add_files(run, self.get_artifact_uri(run.run_id), files)
            tags = [RunTag(key, value) for key, value in codec.encode_tags(run).items()]
            with self.lock_for_writing():
                self.call(self.client.log_batch, run.run_id, batch, tags=tags)
        except STORE_ERRORS as error:
            raise self.wrap_error(error) from None
        return run

    def find_summary_run_id(self, experiment_id: str) -> str | None:
        runs = list(self.search_runs(experiment_id, SUMMARY_FILTER))
        return runs[-1].info.run_id if runs else None

    def log_summary(self, experiment_id: str, files: Mapping[str, bytes]) -> None:
        """Replace the summary run of `experiment_id` with one that has exactly `files`."""
        # The saved view shows only runs that have `RANKED_IN_TAG`.
        tags = {codec.KIND_TAG: "summary", codec.RANKED_IN_TAG: "(summary)"}
        with self.warn_if_denied("No summary run was logged"), self.lock_for_writing():
            # A duplicate from a lost response is deleted with the older summaries.
            info = self.call(self.client.create_run, experiment_id, None, tags, "summary").info
            self.write_files(info.artifact_uri, files)
            self.call(self.client.set_terminated, info.run_id)
            for run in list(self.search_runs(experiment_id, SUMMARY_FILTER)):
                if run.info.run_id != info.run_id and run.info.start_time <= info.start_time:
                    self.delete_run(run)

    @contextmanager
    def warn_if_denied(self, message: str) -> Iterator[None]:
        """Log a permission error as a warning that starts with `message`. Wrap other errors."""
        try:
            yield
        except STORE_ERRORS as error:
            if not is_permission_error(error):
                raise self.wrap_error(error) from None
            cause = self.describe_error(error)
            logger.warning(f"{message} to {self.location.display_name}: {cause}.")

    def delete_run(self, mlflow_run: Any) -> None:
        """Delete `mlflow_run`, or mark it as outdated if the user may edit but not delete."""
        info = mlflow_run.info
        try:
            self.call(self.client.delete_run, info.run_id)
        except MlflowException as error:
            if not is_permission_error(error):
                raise
            tags = [
                RunTag(codec.KIND_TAG, "outdated"),
                RunTag(codec.RANKED_IN_TAG, codec.NOT_RANKED),
                RunTag("mlflow.runName", f"{info.run_name} (outdated)"),
            ]
            self.call(self.client.log_batch, info.run_id, tags=tags)
        if self.location.database:
            ArtifactDirectory(self, info.artifact_uri).delete()

    def _get_mlflow_run(self, run_id: str) -> Any:
        mlflow_run = self.call(self.client.get_run, run_id)
        self._artifact_uris[run_id] = mlflow_run.info.artifact_uri
        return mlflow_run
