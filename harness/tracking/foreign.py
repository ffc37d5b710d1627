"""Reads runs that harness did not write as app runs, without modifying them."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness.core.dataset import APP_SPLIT_INFO, Task
from harness.core.run import AppMetadata, Run, RunMetadata, Status
from harness.metrics.name_inference import add_fold_means, downsample_curve
from harness.tracking import codec
from harness.tracking.store import Store

PARENT_RUN_TAG = "mlflow.parentRunId"
FOLD_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])fold[_ -]?\d+")
PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}


def read_foreign_runs(store: Store, experiment: Any, metric: str) -> list[Run]:
    """Return the finished and failed runs of `experiment`, to be ranked by `metric`.

    A nested run inherits its parent's params. Sibling runs with equal params are folds of one job,
    as are runs whose names contain a fold index.
    """
    mlflow_runs = {run.info.run_id: run for run in store.search_runs(experiment.experiment_id, "")}
    fold_counts = Counter[str]()
    runs = []
    for mlflow_run in sorted(mlflow_runs.values(), key=lambda run: run.info.start_time or 0):
        tags = mlflow_run.data.tags
        if mlflow_run.info.status not in ("FINISHED", "FAILED") or codec.KIND_TAG in tags:
            continue
        params = dict(mlflow_run.data.params)
        if parent := mlflow_runs.get(tags.get(PARENT_RUN_TAG)):
            params = parent.data.params | params
        if parent or FOLD_NAME_PATTERN.search(mlflow_run.info.run_name or ""):
            job_key = repr(sorted(params.items()))
            params.setdefault("fold", str(fold_counts[job_key]))
            fold_counts[job_key] += 1
        runs.append(_build_run(mlflow_run, params, experiment.name, metric))
    return runs


def add_metric_histories(store: Store, run: Run, metrics: list[str]) -> Run:
    """Return `run` with the values by step of `metrics`, which cost one request each."""
    steps = {}
    for key in metrics:
        history = store.call(store.client.get_metric_history, run.run_id, key)
        if len(history) > 1:
            history.sort(key=lambda point: (point.step, point.timestamp))
            steps[key] = downsample_curve([(point.step, point.value) for point in history])
    return replace(
        run, metadata=RunMetadata(app=AppMetadata(run.metric, steps=steps, is_foreign=True))
    )


def _build_run(mlflow_run: Any, params: dict[str, str], experiment: str, metric: str) -> Run:
    info = mlflow_run.info
    settings = {key: _parse_param(text) for key, text in params.items()}
    has_failed = info.status == "FAILED"
    return Run(
        run_id=info.run_id,
        name=info.run_name or info.run_id,
        status=Status.FAILED if has_failed else Status.FINISHED,
        timestamp_ms=info.start_time or 0,
        identity=info.run_id,
        dataset=experiment + (f" dataset={settings['dataset']}" if "dataset" in settings else ""),
        algorithm=experiment,
        task=Task.APP,
        settings=settings,
        swept_keys=(),
        data_digest="",
        target=None,
        split_info=APP_SPLIT_INFO,
        metric=metric,
        metrics=add_fold_means(mlflow_run.data.metrics),
        directions={},
        metadata=RunMetadata(app=AppMetadata(metric, is_foreign=True)),
        error="Its MLflow status is FAILED" if has_failed else None,
    )


def _parse_param(text: str) -> Any:
    """Parse the `text` of a param as JSON or a Python constant, if possible."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return PYTHON_CONSTANTS.get(text, text)
