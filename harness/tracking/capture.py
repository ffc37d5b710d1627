"""Records an app's MLflow calls in memory, for the driver to write as the single run of its job.

`Recorder` replaces the store behind every tracking URI, so the fluent API, `MlflowClient` and
autologging work unchanged. Calls about anything else, such as another run, go to the real store.
"""

import math
import os
import re
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any

import mlflow
from mlflow import entities
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from mlflow.utils.async_logging.run_operations import RunOperations
from mlflow.utils.time import get_current_time_millis

from harness.core.run import LoggedData
from harness.tracking import mlflow_compat
from harness.tracking.journal import Journal

ARTIFACTS_DIRECTORY = "artifacts"
EXPERIMENT_ID = "999999999"
PARENT_RUN_TAG = "mlflow.parentRunId"
# The job's run sets these itself, and the ids of logged models would be dangling.
DISCARDED_TAG_PATTERN = re.compile(
    r"mlflow\.(runName|user|parentRunId|source\..*|log-model\..*)|harness\..*"
)
FOLD_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])(k?fold|split|seed|cv)[_ =-]?\d")
STAGE_NAME_PATTERN = re.compile(
    r"(?i)pre[_ -]?train|fine[_ -]?tun|warm[_ -]?up|stage|phase|final|refit"
)


@dataclass
class RecordedRun:
    info: Any
    prefix: str  # of a nested run's keys and files
    parent_id: str | None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def add_batch(self, metrics: Iterable[Any], params: Iterable[Any], tags: Iterable[Any]) -> None:
        """Record validated `metrics`, `params` and `tags`."""
        self.params |= {param.key: param.value for param in params}
        self.tags |= {tag.key: str(tag.value) for tag in tags}
        for metric in metrics:
            points = self.metrics[metric.key]
            # MLflow logs a metric again for each model that it belongs to.
            if not (metric.model_id and points and _is_same_point(points[-1], metric)):
                points.append(metric)

    def get_last_values(self) -> dict[str, float]:
        """Return each metric's value at its highest step; among equal steps, the latest."""
        return {
            key: float(max(reversed(points), key=lambda point: point.step).value)
            for key, points in self.metrics.items()
        }


def _aggregate_siblings(named_values: list[tuple[str, float]]) -> float:
    """Reduce `named_values`, one (run name, value) pair for each sibling run, to a score.

    Siblings are folds, so the score is their mean, unless their names mark them as stages.
    """
    values = [value for name, value in named_values if FOLD_NAME_PATTERN.search(name)]
    if not values and any(STAGE_NAME_PATTERN.search(name) for name, _ in named_values):
        return named_values[-1][1]
    values = values or [value for _, value in named_values]
    return sum(values) / len(values)


def _delegate_unknown_ids(method: Callable[..., Any]) -> Callable[..., Any]:
    """Call `method` only if its first argument is a recorded id. Otherwise call the real store."""

    @wraps(method)
    def dispatch(self: Recorder, *args: Any, **kwargs: Any) -> Any:
        key = args[0] if args else kwargs.get("run_id") or kwargs.get("model_id")
        if key not in self._runs:
            self._replay_journal()
        if key in self._runs or key in self._models:
            return method(self, *args, **kwargs)
        return getattr(self.get_real_store(), method.__name__)(*args, **kwargs)

    return dispatch


def _make_async(method: Callable[..., Any]) -> Callable[..., Any]:
    """Give `method` the return type of MLflow's asynchronous calls. It still runs immediately."""

    def call_method(*args: Any, **kwargs: Any) -> Any:
        method(*args, **kwargs)
        return RunOperations([])

    return call_method


class Recorder:
    """An in-memory MLflow store. The methods from `get_experiment_by_name` on are MLflow's."""

    get_real_store: Callable[[], Any]

    def __init__(self, directory: Path, run_id: str) -> None:
        """Write files under `directory`. `run_id` is empty in a child of the job's process."""
        self._artifact_root = directory / ARTIFACTS_DIRECTORY
        self._journal = Journal(directory / "journal.pickle")
        self._run_id = run_id
        self._job_pid = os.getpid() if run_id else None
        self._runs: dict[str, RecordedRun] = {}
        self._models: dict[str, Any] = {}
        self._experiment_name = "Default"
        self.warnings: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.get_real_store(), name)

    def _replay_journal(self) -> None:
        """Add the runs and the batches that the job's other processes logged."""
        for entry in self._journal.read_new_entries():
            if isinstance(entry, RecordedRun):
                self._runs.setdefault(entry.info.run_id, entry)
            else:
                run_id, *batch = entry
                self._runs[run_id].add_batch(*batch)

    def get_logged_data(self) -> LoggedData:
        """Merge all recorded runs. Metric points are (step, time, value), with distinct times."""
        self._replay_journal()
        params: dict[str, str] = {}
        tags: dict[str, str] = {}
        metrics: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
        for run in self._runs.values():
            params |= {run.prefix + key: value for key, value in run.params.items()}
            tags |= {
                run.prefix + key: value
                for key, value in run.tags.items()
                if not DISCARDED_TAG_PATTERN.fullmatch(key)
            }
            for key, history in run.metrics.items():
                points = metrics[run.prefix + key]
                for metric in history:
                    timestamp = max(metric.timestamp, points[-1][1] + 1 if points else 0)
                    points.append((int(metric.step), int(timestamp), float(metric.value)))
        return LoggedData(self._run_id, params, tags, dict(metrics))

    def compute_scores(self) -> dict[str, float]:
        """Return the final value of each metric, and of each nested run's under its prefix."""
        self._replay_journal()
        nested_scores = {
            run.prefix + key: value
            for run in self._runs.values()
            if run.prefix
            for key, value in run.get_last_values().items()
        }
        return self._aggregate_children(None) | nested_scores

    def _aggregate_children(self, parent_id: str | None) -> dict[str, float]:
        """Return one value for each metric of the runs whose parent is `parent_id`."""
        values_by_metric = defaultdict(list)
        for run_id, run in self._runs.items():
            if run.parent_id == parent_id:
                run_values = run.get_last_values()
                # The values of the run itself take precedence, and come first.
                scores = run_values | self._aggregate_children(run_id) | run_values
                for key, value in scores.items():
                    values_by_metric[key].append((run.info.run_name, value))
        return {key: _aggregate_siblings(values) for key, values in values_by_metric.items()}

    def register_model(self, model_uri: str, name: str, *_: Any, **__: Any) -> Any:
        """Skip registration, which would add a version with a temporary `model_uri` per job."""
        self.warnings += (f"ModelWarning: the model was logged, but not registered as '{name}'.",)
        timestamp = get_current_time_millis()
        return entities.model_registry.ModelVersion(name, "0", timestamp, source=model_uri)

    def get_experiment_by_name(self, name: str) -> Any:
        self._experiment_name = name
        return self.get_experiment(EXPERIMENT_ID)

    def get_experiment(self, experiment_id: str | None) -> Any:
        uri = self._artifact_root.as_uri()
        experiment_id = experiment_id or EXPERIMENT_ID
        return entities.Experiment(experiment_id, self._experiment_name, uri, "active")

    def create_experiment(self, *_: Any, **__: Any) -> str:
        return EXPERIMENT_ID

    def create_run(
        self, experiment_id: str, user_id: str, start_time: int, tags: Any, run_name: str | None
    ) -> Any:
        tags = {tag.key: tag.value for tag in tags}
        self._replay_journal()
        is_first_run = os.getpid() == self._job_pid and self._run_id not in self._runs
        run_id = self._run_id if is_first_run else uuid.uuid4().hex
        name = run_name or tags.get("mlflow.runName")
        if not name:
            mlflow_compat.generate_unused_name()
            name = f"run_{len(self._runs)}"
        prefix = ""
        parent_id = None
        if parent := self._runs.get(tags.get(PARENT_RUN_TAG, "")):
            parent_id = parent.info.run_id
            prefix = parent.prefix + re.sub(r"[^\w-]", "_", name)[:60] + "/"
            if any(run.prefix == prefix for run in self._runs.values()):
                prefix = f"{prefix[:-1]}_{len(self._runs)}/"
        directory = self._artifact_root / prefix
        directory.mkdir(parents=True, exist_ok=True)
        state = ("RUNNING", start_time, None, "active", directory.as_uri(), name)
        info = entities.RunInfo(run_id, EXPERIMENT_ID, user_id, *state)
        self._runs[run_id] = RecordedRun(
            info, prefix, parent_id, tags={**tags, "mlflow.runName": name}
        )
        self._journal.append_entry(self._runs[run_id])
        return self.get_run(run_id)

    @_delegate_unknown_ids
    def get_run(self, run_id: str) -> Any:
        run = self._runs[run_id]
        data = entities.RunData(
            [points[-1] for points in run.metrics.values()],
            [entities.Param(*item) for item in run.params.items()],
            [entities.RunTag(*item) for item in run.tags.items()],
        )
        return entities.Run(run.info, data, entities.RunInputs([], []), entities.RunOutputs([]))

    @_delegate_unknown_ids
    def update_run_info(self, run_id: str, *_: Any, **__: Any) -> Any:
        return self._runs[run_id].info  # the job's outcome determines the status

    @_delegate_unknown_ids
    def log_batch(
        self, run_id: str, metrics: Iterable[Any], params: Iterable[Any], tags: Iterable[Any]
    ) -> None:
        run = self._runs[run_id]
        metrics, params, tags = mlflow_compat.validate_batch(metrics, params, tags)
        for param in params:
            if run.params.setdefault(param.key, param.value) != param.value:
                message = f"Changing param values is not allowed: '{param.key}' was logged before."
                raise MlflowException.invalid_parameter_value(message)
        run.add_batch(metrics, params, tags)
        if os.getpid() != self._job_pid:
            self._journal.append_entry((run_id, metrics, params, tags))

    def log_metric(self, run_id: str, metric: Any) -> None:
        self.log_batch(run_id, [metric], [], [])

    def log_param(self, run_id: str, param: Any) -> None:
        self.log_batch(run_id, [], [param], [])

    def set_tag(self, run_id: str, tag: Any) -> None:
        self.log_batch(run_id, [], [], [tag])

    @_delegate_unknown_ids
    def delete_tag(self, run_id: str, key: str) -> None:
        self._runs[run_id].tags.pop(key, None)

    @_delegate_unknown_ids
    def get_metric_history(self, run_id: str, metric_key: str, **_: Any) -> Any:
        return PagedList(list(self._runs[run_id].metrics.get(metric_key, ())), None)

    def create_logged_model(
        self, name: str | None = None, source_run_id: str | None = None, **kwargs: Any
    ) -> Any:
        """Put the model among the artifacts of `source_run_id`, where `runs:/ID/NAME` finds it."""
        if not name:
            mlflow_compat.generate_unused_name()
            name = "model"
        run = self._runs.get(source_run_id or "")
        uri = (self._artifact_root / (run.prefix if run else "") / name).as_uri()
        model_id = f"m-{uuid.uuid4().hex}"
        now = get_current_time_millis()
        details = {key: kwargs.get(key) for key in ("model_type", "tags", "params")}
        self._models[model_id] = entities.LoggedModel(
            EXPERIMENT_ID, model_id, name, uri, now, now, source_run_id=source_run_id, **details
        )
        return self._models[model_id]

    @_delegate_unknown_ids
    def get_logged_model(self, model_id: str, *_: Any, **__: Any) -> Any:
        return self._models[model_id]

    def search_logged_models(self, experiment_ids: list[str], *args: Any, **kwargs: Any) -> Any:
        if EXPERIMENT_ID in experiment_ids:
            return PagedList([], None)
        return self.get_real_store().search_logged_models(experiment_ids, *args, **kwargs)

    def search_runs(self, experiment_ids: list[str], *args: Any, **kwargs: Any) -> Any:
        if EXPERIMENT_ID in experiment_ids:
            return PagedList([], None)
        return self.get_real_store().search_runs(experiment_ids, *args, **kwargs)

    def _ignore_call(self, *_: Any, **__: Any) -> None:
        """Discard data that a job's run does not store."""

    log_batch_async = _make_async(log_batch)
    log_metric_async = _make_async(log_metric)
    log_param_async = _make_async(log_param)
    set_tag_async = _make_async(set_tag)
    finalize_logged_model = get_logged_model
    log_inputs = log_outputs = record_logged_model = set_experiment_tag = _ignore_call
    log_logged_model_params = set_logged_model_tags = _ignore_call
    flush_async_logging = shut_down_async_logging = end_async_logging = _ignore_call


def _is_same_point(first: Any, second: Any) -> bool:
    is_equal = first.value == second.value or (math.isnan(first.value) and math.isnan(second.value))
    return is_equal and (first.step, first.timestamp) == (second.step, second.timestamp)


def capture_logging(directory: Path, run_id: str) -> Recorder:
    """Redirect this process's MLflow calls to a `Recorder` of `directory` and `run_id`."""
    for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
        os.environ.pop(name, None)
    recorder = Recorder(directory, run_id)
    recorder.get_real_store = mlflow_compat.replace_stores(recorder, recorder.register_model)
    return recorder


def warm_up_mlflow() -> None:
    """Log a discarded run, so that MLflow's lazy imports happen once and not in every job."""
    with tempfile.TemporaryDirectory() as directory:
        capture_logging(Path(directory), "")
        with mlflow.start_run(log_system_metrics=False):
            mlflow.log_params({"a": 1})
            mlflow.log_metric("a", 1)
            mlflow.log_text("a", "a.txt")
    mlflow_compat.clear_last_active_run()
