"""Applies a selected model to new rows, and ranks the columns that have drifted."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import InconsistentVersionWarning

from harness.config.catalog import Catalog
from harness.config.overrides import Layer, parse_override
from harness.core.dataset import Task
from harness.core.errors import HarnessError, InputError
from harness.core.predictions import Predictions, concatenate_predictions
from harness.data.io.raw import RawTable
from harness.data.new_rows import (
    adapt_column_specs,
    describe_unusual_values,
    drop_target_unit_row,
    read_new_rows,
)
from harness.data.schema_inference.column_types import build_cell_error
from harness.estimators.preprocessing.value_parsing import CellError
from harness.inference.model_card import ModelCard
from harness.inference.selected_model import SelectedModel
from harness.models.interface import ModelInterface
from harness.models.requirements import pin_installed_versions
from harness.monitoring.drift import ColumnSummary, Shift, find_shifts
from harness.tracking.models import StoredModel
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

MAX_BATCH_CELLS = 2_000_000
MIN_BATCH_ROWS = 1_000
MAX_DRIFT_SAMPLE_ROWS = 300
MAX_RANKED_SHIFTS = 20


@dataclass(frozen=True, eq=False)
class InferenceResult:
    card: ModelCard
    table: RawTable
    features: pd.DataFrame
    outputs: Predictions  # `values` holds class labels, not indices
    labels: tuple[Any, ...]  # a classifier's sorted labels
    drift: list[Shift]  # by descending effect on the outputs


def predict_new_rows(
    selected: SelectedModel, data: Any, options: Mapping[str, Any]
) -> InferenceResult:
    """Read `data` with the dataset `options`, and apply the `selected` model to it."""
    model = selected.stored
    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = pd.DataFrame(data)
    _log_version_differences(model)
    with open_model(model) as interface:
        feature_names = [column["name"] for column in interface.columns]
        card = selected.card or _infer_card(interface, model, feature_names)
        task = Task(card.task)
        labels = interface.estimator.classes_.tolist() if task is Task.CLASSIFICATION else ()
        # A file without a header has all the training columns, all but the target, or the features.
        layouts = [model.columns, [name for name in model.columns if name != card.target]]
        table = read_new_rows(
            data, card.dataset, interface.columns, [*layouts, feature_names], options
        )
        table = drop_target_unit_row(table, card.target, labels)
        for message in table.notes:
            logger.info(message)
        features = _parse_features(interface, table, options)
        drift = []
        if selected.training:
            drift = _rank_shifts(interface, task, features, selected.training.columns)
        outputs = _predict_in_batches(interface, task, features)
        return InferenceResult(card, table, features, outputs, tuple(labels), drift)


@contextmanager
def open_model(model: StoredModel) -> Iterator[ModelInterface]:
    """Load `model`, and report any exception within the block as its failure."""
    try:
        # `_log_version_differences` reports each library once.
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            yield model.load()
    except HarnessError:
        raise
    except Exception as error:  # a pickle runs library code and user code
        raise HarnessError(
            f"The model of run {model.run_id} failed: {type(error).__name__}: {error}. It needs "
            f"{', '.join(model.requirements)}. To fit it here: harness run --from {model.run_id}",
            code="model-failed",
        ) from error


def parse_dataset_overrides(overrides: Sequence[str], verb: str) -> dict[str, Any]:
    """Parse `overrides` of the form `dataset.KEY=VALUE`. Errors name the command `verb`."""
    options = {}
    for override in overrides:
        axis = parse_override(override, Layer.COMMAND, Catalog.discover())
        if not axis.key.startswith("dataset.") or len(axis.values) != 1:
            raise InputError(
                f"{verb} takes dataset.KEY=VALUE after its file, not '{override}'.",
                code="invalid-dataset-override",
            )
        options[axis.key.removeprefix("dataset.")] = axis.values[0]
    return options


def _infer_card(
    interface: ModelInterface, model: StoredModel, feature_names: list[str]
) -> ModelCard:
    """Infer the card of a `model` that version 0.1 exported without one."""
    estimator = interface.estimator
    positive_class = None
    if is_classifier(estimator):
        task = Task.CLASSIFICATION
        if (index := interface.get_positive_index()) is not None:
            positive_class = estimator.classes_.tolist()[index]
    elif is_regressor(estimator):
        task = Task.REGRESSION
    else:
        task = Task.DECOMPOSITION if interface.is_decomposition() else Task.CLUSTERING
    candidates = set(model.columns).difference(feature_names, model.id_columns)
    target = candidates.pop() if len(candidates) == 1 and task.is_supervised else None
    return ModelCard(job=model.source, task=task.value, target=target, positive=positive_class)


def _parse_features(
    interface: ModelInterface, table: RawTable, options: Mapping[str, Any]
) -> pd.DataFrame:
    """Parse `table` into the column types of `interface`, and log its unusual values."""
    try:
        specs = adapt_column_specs(table, interface.columns, options)
        features = interface.parse_rows(table.cells, specs)
    except CellError as error:
        raise build_cell_error(table, [error]) from None
    except ValueError as error:  # the model bundles a separate copy of CellError
        if details := interface.describe_cell_error(error):
            raise build_cell_error(table, [CellError(*details)]) from None
        raise
    unseen_categories = interface.find_unseen_categories(features)
    for message in describe_unusual_values(table, features, specs, unseen_categories):
        logger.info(message)
    return features


def _predict_in_batches(
    interface: ModelInterface, task: Task, features: pd.DataFrame
) -> Predictions:
    estimator = interface.estimator
    batch_size = max(MIN_BATCH_ROWS, MAX_BATCH_CELLS // features.shape[1])
    batches = []
    for start in range(0, len(features), batch_size):
        X = features.iloc[start : start + batch_size].reset_index(drop=True)
        rows = start + np.arange(len(X))
        for transformer in interface.transformers:
            X = transformer.transform(X)
        probabilities = decisions = None
        if task is Task.CLASSIFICATION and hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(X.copy())
        elif task is Task.CLASSIFICATION and hasattr(estimator, "decision_function"):
            decisions = estimator.decision_function(X.copy())
        values = np.asarray(estimator.predict(X))
        batches.append(Predictions(rows, values, probabilities, decisions))
    return concatenate_predictions(batches)


def _rank_shifts(
    interface: ModelInterface,
    task: Task,
    features: pd.DataFrame,
    summaries: Mapping[str, ColumnSummary],
) -> list[Shift]:
    """Find the `features` that drifted from `summaries`, sorted by their effect on the outputs.

    The effect of a column is measured with every other drifted column resampled from its training
    distribution, since one extreme column could mask the rest.
    """
    shifts = find_shifts(summaries, features)
    if len(shifts) < 2:
        return shifts
    sample_size = min(len(features), MAX_DRIFT_SAMPLE_ROWS)
    sample = features.sample(sample_size, random_state=0).reset_index(drop=True)
    resampled = sample.copy()
    for shift in shifts:
        resampled[shift.column] = summaries[shift.column].sample_values(sample[shift.column])

    def predict_scores(table: pd.DataFrame) -> np.ndarray:
        outputs = _predict_in_batches(interface, task, table)
        candidates = (outputs.probabilities, outputs.decisions, outputs.values)
        return next(scores for scores in candidates if scores is not None)

    baseline = predict_scores(resampled.copy())

    def compute_effect(shift: Shift) -> float:
        table = resampled.copy()
        table[shift.column] = sample[shift.column]
        scores = predict_scores(table)
        if scores.dtype.kind == "f":
            return float(np.mean(abs(scores - baseline)))
        return float(np.mean(scores != baseline))

    ranked = sorted(shifts[:MAX_RANKED_SHIFTS], key=compute_effect, reverse=True)
    return [*ranked, *shifts[MAX_RANKED_SHIFTS:]]


def _log_version_differences(model: StoredModel) -> None:
    installed_pins = pin_installed_versions(model.requirements)
    for pin, installed_pin in zip(model.requirements, installed_pins, strict=True):
        library, _, version = pin.partition("==")
        if library != "mlflow" and pin != installed_pin:
            logger.info(
                f"The model was fitted with {library} {version}, but "
                f"{installed_pin.partition('==')[2]} is installed."
            )
