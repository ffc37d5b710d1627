"""Pairs predictions on new rows with their targets, excluding the models' training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role, Task
from harness.core.errors import InputError
from harness.core.predictions import Predictions
from harness.data.new_targets import NewColumnParser
from harness.data.options import format_names, match_name
from harness.fitting.learner import pad_missing_classes
from harness.inference.prediction import InferenceResult
from harness.inference.selected_model import SelectedModel
from harness.metrics.inputs import MetricInputs
from harness.metrics.scoring import build_metric_inputs
from harness.utils.formatting import format_count


@dataclass(frozen=True, eq=False)
class LabelledRows:
    dataset: Dataset  # the scored rows, in time order if there is a time column
    metric_inputs: list[MetricInputs]  # one for each model
    training_row_count: int | None  # None if a model has no training summary
    unlabelled_row_count: int
    notes: list[str]
    parser: NewColumnParser

    def get_column(self, name: str) -> pd.Series:
        """Return the column `name` of the scored rows, whether or not it is a feature."""
        name = self.parser.resolve_name(name, "to score by")
        if name in self.dataset.features:
            return self.dataset.features[name]
        return self.parser.parse_column(name).take(self.dataset.source_rows)


def build_labelled_rows(
    models: Sequence[SelectedModel], results: Sequence[InferenceResult], options: Mapping[str, Any]
) -> LabelledRows:
    """Select the labelled rows of `results` that none of `models` was trained on.

    The table is parsed with the first model's dataset options, overridden by `options`.
    """
    result = results[0]
    card = result.card
    parser = NewColumnParser(result.table, {**card.dataset, **options})
    target = options.get("target", card.target)
    if target is None:
        raise InputError(
            "The model does not record its target. Add dataset.target=COLUMN.",
            code="unknown-model-target",
        )
    target = parser.resolve_name(target, "with the true values; name another with dataset.target")
    is_training_row, notes = _find_training_rows(models, results)

    training = models[0].training
    classes: tuple[Any, ...] = ()
    if model_classes := _merge_classes(results):
        y, classes = parser.parse_classes(target, model_classes)
        has_target = y >= 0
    else:
        y = parser.parse_numbers(target, training.target_missing_options if training else {})
        has_target = ~np.isnan(y)
    rows = np.flatnonzero(has_target & ~is_training_row)
    unlabelled_count = int((~has_target).sum())
    if not len(rows):
        raise InputError(
            f"{result.table.source} has no new labelled rows: of its "
            f"{format_count(len(y), 'row')}, {is_training_row.sum():,} are training rows and "
            f"{unlabelled_count:,} have no value for '{target}'.",
            code="no-new-labelled-rows",
        )
    if unseen_classes := classes[len(model_classes) :]:
        notes.append(
            f"The class {format_names(unseen_classes)} was not in the training data, so its rows "
            "are misclassified."
        )

    cells = result.table.cells
    roles = {"weight": card.dataset.get("weight"), **(training.roles if training else {})}
    role_columns = {role: match_name(name, cells.columns) for role, name in roles.items() if name}
    if roles["weight"] and not role_columns["weight"]:
        notes.append(f"The rows are unweighted, since the column '{roles['weight']}' is missing.")
    if time_column := role_columns.get(Role.TIME):
        rows = rows[np.argsort(parser.parse_times(time_column)[rows], kind="stable")]
    groups = None
    if group_column := role_columns.get(Role.GROUPS):
        groups = pd.factorize(cells[group_column], use_na_sentinel=False)[0][rows]
    non_features = cells.drop(columns=[*result.features.columns, target], errors="ignore")
    dataset = Dataset(
        name=result.table.source,
        task=Task(card.task),
        columns=(),
        features=result.features.take(rows).reset_index(drop=True),
        non_features=non_features.take(rows).reset_index(drop=True).apply(_convert_if_numeric),
        source_rows=rows,
        digest="",
        target=target,
        y=y[rows],
        classes=classes,
        positive_index=_get_positive_index(card.positive, classes),
        groups=groups,
        weight=_parse_weights(parser, role_columns.get(Role.WEIGHT), rows),
    )
    predictions = [_encode_predictions(result, rows, classes) for result in results]
    return LabelledRows(
        dataset,
        [
            replace(build_metric_inputs(dataset, model_predictions), is_series=bool(time_column))
            for model_predictions in predictions
        ],
        int(is_training_row.sum()) if all(model.training for model in models) else None,
        unlabelled_count,
        notes,
        parser,
    )


def _merge_classes(results: Sequence[InferenceResult]) -> tuple[Any, ...]:
    """Return the union of the class labels of `results`, which is empty for regression."""
    classes = tuple(dict.fromkeys(label for result in results for label in result.labels))
    if len(results[0].labels) == 2 and len(classes) > 2:
        raise InputError(
            f"The models have different classes: {format_names(classes)}.",
            code="incomparable-models",
        )
    return classes


def _find_training_rows(
    models: Sequence[SelectedModel], results: Sequence[InferenceResult]
) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the rows in `results` that any of `models` was trained on, and notes."""
    is_training_row = np.zeros(len(results[0].features), bool)
    notes = []
    for model, result in zip(models, results, strict=True):
        if model.training is None:
            notes.append(
                f"{model.name} has no training summary, like all models of version 0.1. Training "
                "rows in this file are scored too, and drift is not checked."
            )
            continue
        mask, chance_match_count = model.training.row_filter.find_training_rows(
            result.features, result.table.cells
        )
        is_training_row |= mask
        if chance_match_count:
            notes.append(
                f"Kept {format_count(chance_match_count, 'row')} with the features of a training "
                "row, since duplicates are that frequent in this table."
            )
    return is_training_row, list(dict.fromkeys(notes))


def _parse_weights(parser: NewColumnParser, name: str | None, rows: np.ndarray) -> Any:
    if not name:
        return None
    weights = parser.parse_numbers(name)[rows]
    if not ((weights >= 0).all() and weights.any()):
        raise InputError(
            f"The weights in '{name}' must be numbers of 0 or more, not all 0.",
            code="invalid-weights",
        )
    return weights


def _get_positive_index(label: Any, classes: tuple[Any, ...]) -> int | None:
    if len(classes) != 2:
        return None
    return classes.index(label) if label in classes else 1


def _convert_if_numeric(column: pd.Series) -> pd.Series:
    """Convert a text `column` to numbers if every value parses. Custom metrics may read it."""
    if column.dtype.kind != "O":
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _encode_predictions(
    result: InferenceResult, rows: np.ndarray, classes: tuple[Any, ...]
) -> Predictions:
    """Return the outputs of `result` on `rows`, with each label as its index in `classes`."""
    outputs = result.outputs.take(rows)
    row_indices = np.arange(len(rows))
    if not classes:
        return Predictions(row_indices, outputs.values.astype(float).ravel())
    class_indices = np.array([classes.index(label) for label in result.labels])
    probabilities = outputs.probabilities
    decisions = outputs.decisions
    if decisions is not None and decisions.ndim == 2 and decisions.shape[1] != len(class_indices):
        decisions = None  # one-vs-one scores have no column per class
    if len(classes) > 2:
        probabilities = pad_missing_classes(probabilities, class_indices, len(classes), 0.0)
        decisions = pad_missing_classes(decisions, class_indices, len(classes), np.finfo(float).min)
    values = class_indices[pd.Index(result.labels).get_indexer(outputs.values)]
    return Predictions(row_indices, values, probabilities, decisions)
