"""Parses the targets, weights, groups and times of new rows consistently with a fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import InputError, suggest_choice
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names, match_name
from harness.data.schema_inference.column_types import build_cell_error
from harness.data.schema_inference.labels import find_canonical_labels
from harness.data.schema_inference.type_inference import TypeDetector, build_column_spec
from harness.estimators.preprocessing.table import TableCleaner
from harness.estimators.preprocessing.value_parsing import (
    MISSING_MARKERS,
    CellError,
    convert_categories,
    convert_numbers,
    fold_label,
    normalize_label,
)


class NewColumnParser:
    """Parses the non-feature columns of `table` according to the `dataset` keys in `config`."""

    def __init__(self, table: RawTable, config: Mapping[str, Any]) -> None:
        self.table = table
        self.options = DatasetOptions.from_config(config)
        self._detector = TypeDetector(table, table.cells, self.options)

    def resolve_name(self, query: Any, purpose: str) -> str:
        """Return the column that `query` denotes. `purpose` describes it in the error message."""
        names = self.table.cells.columns.tolist()
        if (name := match_name(query, names)) is not None:
            return name
        raise InputError(
            f"{self.table.source} has no column '{query}' {purpose}. "
            f"{suggest_choice(query, names)}",
            code="unknown-column",
        )

    def parse_column(self, name: str) -> pd.Series:
        """Parse the column `name` as numbers, dates or categories, by its inferred type."""
        column_type = self._detector.detect_type(name, is_lenient=True)
        spec = build_column_spec(name, column_type.role, column_type.parse_options)
        return TableCleaner([spec]).transform(self.table.cells)[name]

    def parse_numbers(self, name: str, code_options: Mapping[str, Any] | None = None) -> np.ndarray:
        """Parse the column `name`. `code_options` hold the missing-value codes from training."""
        try:
            parse_options = self._detector.detect_type(name).parse_options
            return convert_numbers(
                self.table.cells[name], {**parse_options, **(code_options or {})}
            )
        except CellError as error:
            raise build_cell_error(self.table, [error]) from None

    def parse_times(self, name: str) -> np.ndarray:
        return self._detector.detect_type(name, is_lenient=True).to_times(self.table.cells[name])

    def parse_classes(
        self, name: str, model_classes: tuple[Any, ...]
    ) -> tuple[np.ndarray, tuple[Any, ...]]:
        """Encode the column `name`, with -1 for a row that is not scored.

        Also return the classes: `model_classes`, followed by any that the model never saw.
        """
        labels = list(map(str, model_classes))
        parse_options = {**self.options.parse_options, "exact": labels}
        if markers := [label for label in labels if label.lower() in MISSING_MARKERS]:
            parse_options["literal"] = markers[0]  # a class such as "None"
        values = convert_categories(self.table.cells[name], parse_options)
        codes = _match_labels(values.categories, labels)
        new_labels = [label for label, code in codes.items() if code < 0]
        rest_codes = [
            code for code, label in enumerate(labels) if label == f"not {labels[code - 1]}"
        ]
        if self.options.classes and not rest_codes:  # training excluded the other classes too
            new_labels = []
        elif rest_codes and len(labels) == 2:  # one-vs-rest
            codes |= dict.fromkeys(new_labels, rest_codes[0])
            new_labels = []
        elif new_labels and (len(labels) == 2 or values.isin(new_labels).mean() > 0.5):
            raise InputError(
                f"'{name}' holds {format_names(new_labels)}, but the model's classes are "
                f"{format_names(labels)}. Correct those rows, or leave them out with "
                "dataset.na_values.",
                code="unknown-class",
            )
        codes |= {label: code for code, label in enumerate(new_labels, len(labels))}
        return np.array([*codes.values(), -1])[values.codes], (*model_classes, *new_labels)


def _match_labels(values: pd.Index, labels: list[str]) -> dict[str, int]:
    """Map each of `values` to its index in `labels`, or to -1.

    As in training, labels match regardless of case, and 1 matches Yes.
    """
    codes = {normalize_label(label): code for code, label in enumerate(labels)}
    codes |= {label: code for code, label in enumerate(labels)}
    canonical_labels, _ = find_canonical_labels(pd.Series(labels))
    folded_codes = {fold_label(label): code for label, code in codes.items()}
    folded_codes |= {key: codes[label] for key, label in canonical_labels.items()}
    return {value: codes.get(value, folded_codes.get(fold_label(value), -1)) for value in values}
