"""`harness.evaluate`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.api.arguments import convert_to_names, handle_quiet
from harness.api.results.evaluation import Evaluation, MetricScore, PairedComparison
from harness.config.catalog import Catalog
from harness.config.instantiate import ObjectBuilder
from harness.core.dataset import Dataset, Task
from harness.core.errors import InputError
from harness.core.job import Metric
from harness.inference.labelled_rows import LabelledRows, build_labelled_rows
from harness.inference.model_card import ModelCard
from harness.inference.prediction import InferenceResult, parse_dataset_overrides, predict_new_rows
from harness.inference.run_lookup import RunReference
from harness.inference.selected_model import SelectedModel, select_model
from harness.metrics.confidence_intervals import compute_interval
from harness.metrics.inputs import MetricInputs
from harness.metrics.null_interval import compute_null_interval
from harness.metrics.paired_tests import (
    compute_paired_interval,
    is_worse_than_reference,
    list_companion_metrics,
)
from harness.metrics.registry import (
    METRICS,
    get_default_metric,
    list_logged_metrics,
    resolve_metric_info,
)
from harness.metrics.scoring import can_score, compute_score
from harness.metrics.segments import score_segments
from harness.monitoring.drift import Shift, find_shifts
from harness.monitoring.training_summary import build_target_series
from harness.planning.metric_selection import select_metric
from harness.planning.user_code import import_from_projects
from harness.tracking.evaluations import log_evaluation
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store
from harness.utils.console_logging import get_logger
from harness.utils.formatting import format_count

logger = get_logger(__name__)


@handle_quiet
def evaluate(
    run: RunReference,
    data: Any,
    overrides: Sequence[str] = (),
    *,
    against: RunReference | None = None,
    by: str | Sequence[str] = (),
    metric: str | None = None,
    trained_on: Any = None,
    log: bool = True,
    quiet: bool = False,
) -> Evaluation:
    """Score a stored model on new labelled rows, and compare with its reference scores.

    Args:
        run: A run id, an exported model's directory or `models:/NAME/VERSION`. An experiment name,
            or the result of `run` or `compare`, selects its recommended run.
        data: A file path or a DataFrame that includes the target. Training rows are excluded.
        overrides: Dataset options for reading `data`, such as `["dataset.target=outcome"]`.
        against: A second model, in any form that `run` takes, to compare on the same rows.
        by: Columns whose segments are also scored.
        metric: The primary metric. The default is the one that ranked the model.
        trained_on: The run's training table, if that was a DataFrame or has moved. It is needed
            only for a model that was not stored, or one of version 0.1.
        log: Record the result in the model's experiment, for `history`.
        quiet: Suppress the messages about the model's provenance and unusual values.

    Returns:
        The `metrics` with their `intervals`, the `drift` and the `segments`. Its `exit_code` is 1
        if the model is significantly worse than its reference score or than `against`.

    Raises:
        InputError: If `run` or `against` does not resolve to one supervised model, the two are not
            comparable, or `data` has no new labelled rows that match the model's columns.
        HarnessError: If the model raises an exception.
    """
    options = parse_dataset_overrides(overrides, "evaluate")
    feature_options = {key: value for key, value in options.items() if key != "target"}
    references = [run] if against is None else [run, against]
    models = [select_model(reference, trained_on, rebuild_summary=True) for reference in references]
    results = [predict_new_rows(model, data, feature_options) for model in models]
    _require_comparable_models(models, results)
    rows = build_labelled_rows(models, results, options)
    inputs = rows.metric_inputs[0]
    card = results[0].card
    segment_columns = [rows.get_column(name) for name in convert_to_names(by)]
    catalog = Catalog.discover()
    with import_from_projects(catalog.project_directories):
        primary_metric, notes = _select_primary_metric(metric, card, rows.dataset, catalog)
        if not all(can_score(primary_metric, inputs) for inputs in rows.metric_inputs):
            raise InputError(
                f"A model gives no probabilities for {primary_metric.name}. "
                "Choose another --metric.",
                code="model-without-probabilities",
            )
        evaluation = Evaluation(
            model=models[0].name,
            run_id=models[0].stored.run_id,
            job=card.job,
            data="a DataFrame" if isinstance(data, pd.DataFrame | np.ndarray) else Path(data).name,
            rows=len(inputs.y),
            training_rows=rows.training_row_count,
            unlabelled_rows=rows.unlabelled_row_count,
            metric=primary_metric.name,
            scores=list(_score_metrics(primary_metric, card, rows.dataset, inputs)),
            reference_split=card.reference_split,
            paired_comparison=_compare_models(primary_metric, rows, models),
            segments=[
                segment
                for column in segment_columns
                for segment in score_segments(primary_metric, inputs, column)
            ],
            drift=[*results[0].drift, *_find_target_shifts(models[0], card, rows)],
            notes=[*rows.notes, *notes],
        )
    if log:
        return replace(evaluation, logged_run_id=_log_result(evaluation, card.experiment))
    return evaluation


def _require_comparable_models(
    models: Sequence[SelectedModel], results: Sequence[InferenceResult]
) -> None:
    first = results[0].card
    for model, card in zip(models, (result.card for result in results), strict=True):
        if not Task(card.task).is_supervised:
            raise InputError(
                f"{model.name} is a model of {card.task}, which has no target to be scored on. "
                "harness predict names the columns that have drifted.",
                code="unsupervised-model",
            )
        if card.task != first.task or len({card.target, first.target} - {None, ""}) > 1:
            raise InputError(
                f"The models have different tasks or targets: {first.task} of '{first.target}', "
                f"and {card.task} of '{card.target}'.",
                code="incomparable-models",
            )
    if len({len(result.features) for result in results}) > 1:
        counts = " and ".join(format_count(len(result.features), "row") for result in results)
        raise InputError(
            f"The models read {counts} from this file. Set dataset.header.",
            code="incomparable-models",
        )


def _select_primary_metric(
    requested_name: str | None, card: ModelCard, dataset: Dataset, catalog: Catalog
) -> tuple[Metric, list[str]]:
    """Return the metric `requested_name`, else that of `card`, else the default; and notes."""
    name = requested_name or card.metric
    config = requested_name or card.custom_metric or card.metric
    try:
        metric = select_metric(config, dataset.task, dataset, ObjectBuilder(), catalog)[0]
        if metric is None:
            raise InputError(
                f"The metric '{name}' does not apply to this model.", code="inapplicable-metric"
            )
    except InputError as error:
        if requested_name:
            raise
        metric = get_default_metric(dataset.task, len(dataset.classes))
        return metric, [f"Using {metric.name}, since {name} cannot be computed here. {error}"]
    return replace(metric, name=name or metric.name), []


def _score_metrics(
    primary_metric: Metric, card: ModelCard, dataset: Dataset, inputs: MetricInputs
) -> Iterator[MetricScore]:
    """Yield the score of `primary_metric` on `inputs`, then those of the other logged metrics."""
    extra_names = tuple(name for name in card.reference_scores if name in METRICS)
    *other_metrics, _ = list_logged_metrics(
        replace(primary_metric, extra_metrics=extra_names), dataset.task, len(dataset.classes)
    )
    gated = {primary_metric.name, *list_companion_metrics([resolve_metric_info(primary_metric)])}
    for metric in (primary_metric, *other_metrics):
        if not can_score(metric, inputs):
            continue
        value = compute_score(metric, inputs)
        interval = compute_interval(metric, inputs)
        reference = card.reference_scores.get(metric.name, ())
        is_worse = False
        if reference:
            null_interval = compute_null_interval(
                metric, inputs, interval, reference, card.reference_row_count
            )
            is_worse = is_worse_than_reference(metric, value, null_interval, reference)
        yield MetricScore(metric.name, value, interval, reference, is_worse, metric.name in gated)


def _compare_models(
    metric: Metric, rows: LabelledRows, models: Sequence[SelectedModel]
) -> PairedComparison | None:
    """Test the first of `models` against the second, if there is one, by `metric` on `rows`."""
    if len(models) < 2:
        return None
    inputs, other_inputs = rows.metric_inputs
    interval = compute_paired_interval(metric, inputs, other_inputs)
    verdict = "tied"
    if interval and all(metric.sign * bound > 0 for bound in interval):
        verdict = "better"
    elif interval and all(metric.sign * bound < 0 for bound in interval):
        verdict = "worse"
    other_score = compute_score(metric, other_inputs)
    difference = compute_score(metric, inputs) - other_score
    return PairedComparison(models[1].name, other_score, difference, interval, verdict)


def _find_target_shifts(model: SelectedModel, card: ModelCard, rows: LabelledRows) -> list[Shift]:
    target = build_target_series(rows.metric_inputs[0].y, rows.dataset.classes)
    summaries = model.training.columns if model.training else {}
    return find_shifts(summaries, target.to_frame(card.target))


def _log_result(result: Evaluation, experiment_name: str | None) -> str | None:
    """Log `result` to `experiment_name`, and return the new run's id, or None if that fails."""
    location = StoreLocation.find()
    if location.is_new or experiment_name is None:
        logger.info("The result is not logged: no store here has the model's experiment.")
        return None
    metrics = {name: value for name, value in result.metrics.items() if math.isfinite(value)}
    try:
        with open_store(location) as store:
            document = result.render("json")
            return log_evaluation(store, experiment_name, result.history_row, metrics, document)
    except InputError as error:  # an unusable store must not hide the scores
        logger.info(f"The result is not logged. {error}")
        return None
