"""Reads stored held-out predictions, and scores them by a metric that was not logged."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from harness.config.catalog import Catalog
from harness.config.instantiate import ObjectBuilder
from harness.core.errors import InputError
from harness.core.job import Metric
from harness.core.prediction_archive import (
    PREDICTIONS_FILE,
    StoredTargets,
    unpack_predictions,
    unpack_targets,
)
from harness.core.predictions import Predictions, merge_out_of_fold
from harness.core.run import Run, Status
from harness.jobs.tabular.fold_results import compute_fold_means
from harness.metrics.confidence_intervals import compute_intervals
from harness.metrics.scorers import get_response_methods, list_metric_names
from harness.metrics.scoring import build_metric_inputs, compute_score
from harness.planning.metric_selection import select_metric
from harness.planning.user_code import import_from_projects
from harness.tracking.store import Store


class StoredPredictions:
    """The held-out predictions of one experiment's runs."""

    def __init__(self, store: Store, experiment_id: str) -> None:
        self._store = store
        self._targets_uri = store.get_targets_uri(experiment_id)
        self._targets_by_file: dict[str, StoredTargets] = {}

    def read_predictions(self, run: Run) -> tuple[StoredTargets, dict[int, Predictions]] | None:
        """Return the targets of `run` and its predictions by part, or None if either is missing."""
        name = run.metadata.targets_file
        if name is None:
            return None
        if name not in self._targets_by_file:
            if not (content := self._store.read_file(self._targets_uri, name)):
                return None
            self._targets_by_file[name] = unpack_targets(content, run.dataset, run.target)
        targets = self._targets_by_file[name]
        content = self._store.read_artifact(run.run_id, PREDICTIONS_FILE)
        return (targets, unpack_predictions(content, targets.parts)) if content else None


def rescore_runs(store: Store, experiment_id: str, runs: Sequence[Run], name: str) -> list[Run]:
    """Return `runs`, with the metric `name` added to those that lack it and have predictions."""
    catalog = Catalog.discover()
    unscored_runs = [
        run
        for run in runs
        if run.status is Status.FINISHED and f"{run.split_info.ranks_on}_{name}" not in run.metrics
    ]
    if not unscored_runs or name not in (*list_metric_names(), *catalog.list_options("metric")):
        return list(runs)
    reader = StoredPredictions(store, experiment_id)
    get_metric = cache(partial(_build_metric, name, catalog))
    rescored_runs = {}
    with import_from_projects(catalog.project_directories):
        for run in unscored_runs:
            stored = reader.read_predictions(run)
            if stored and (metric := get_metric(stored[0])):
                rescored_runs[run.run_id] = _add_metric(run, metric, *stored)
    return [rescored_runs.get(run.run_id, run) for run in runs]


def _build_metric(name: str, catalog: Catalog, targets: StoredTargets) -> Metric | None:
    metric = select_metric(name, targets.dataset.task, targets.dataset, ObjectBuilder(), catalog)[0]
    if metric and metric.function and "rows" in inspect.signature(metric.function).parameters:
        raise InputError(
            f"The metric {name} reads the table's rows, which runs do not store. "
            f"Run the sweep again with metric={name}.",
            code="metric-needs-rows",
        )
    return metric and replace(metric, name=name)


def _add_metric(
    run: Run, metric: Metric, targets: StoredTargets, predictions: dict[int, Predictions]
) -> Run:
    """Return `run` with `metric` computed from its `predictions` by part, if they support it."""
    if not all(_has_response(metric, part) for part in predictions.values()):
        return run
    dataset = targets.dataset
    test = predictions.pop(run.split_info.fold_count, None)
    folds = list(predictions.values())
    scores = tuple(compute_score(metric, build_metric_inputs(dataset, fold)) for fold in folds)
    fold_scores = {f"val_{metric.name}": scores} if scores else {}
    metrics = compute_fold_means(fold_scores)
    metadata = run.metadata
    if test:
        metrics[f"test_{metric.name}"] = compute_score(metric, build_metric_inputs(dataset, test))
        intervals = compute_intervals([metric], dataset, test, merge_out_of_fold(folds))
        metadata = replace(metadata, intervals={**metadata.intervals, **intervals})
    if targets.is_sample:
        sample_sizes = {f"{run.split_info.ranks_on}_{metric.name}": len(dataset.features)}
        metadata = replace(metadata, sample_sizes={**metadata.sample_sizes, **sample_sizes})
    if not metric.greater_is_better:
        run = replace(run, lower_is_better=(*run.lower_is_better, metric.name))
    return replace(
        run,
        metrics={**run.metrics, **metrics},
        fold_scores={**run.fold_scores, **fold_scores},
        metadata=metadata,
    )


def _has_response(metric: Metric, predictions: Predictions) -> bool:
    """Return whether `predictions` include a type of output that `metric` accepts."""
    outputs = {
        "predict": predictions.values,
        "predict_proba": predictions.probabilities,
        "decision_function": predictions.decisions,
    }
    return any(outputs.get(method) is not None for method in get_response_methods(metric))
