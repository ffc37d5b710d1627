"""The stored summary of a model's training rows, which all jobs with the same rows use."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role
from harness.core.errors import InputError
from harness.core.migrations import TRAINING_SUMMARY_FORMAT
from harness.core.run import Run
from harness.core.schema import dump_record, load_record, stored_as, stored_record
from harness.monitoring.drift import ColumnSummary
from harness.monitoring.seen_rows import TrainingRowFilter

MAX_SUMMARIZED_ROWS = 20_000
MAX_SUMMARIZED_COLUMNS = 2_000


@stored_record
class TrainingSummary:
    columns: Mapping[str, ColumnSummary] = stored_as("columns")  # the features and the target
    row_filter: TrainingRowFilter = stored_as("seen")
    roles: Mapping[str, str] = stored_as("roles")  # the group and time columns, by role
    # The target's parse options that identify missing-value codes.
    target_missing_options: Mapping[str, Any] = stored_as("target_gaps", default_factory=dict)

    @classmethod
    def from_dataset(cls, dataset: Dataset, rows: np.ndarray) -> TrainingSummary:
        """Summarize `dataset` at the indices `rows`."""

        def get_groups(indices: np.ndarray) -> np.ndarray | None:
            return None if dataset.groups is None else dataset.groups[indices]

        sample = np.random.default_rng(0).permutation(rows)[:MAX_SUMMARIZED_ROWS]
        groups = get_groups(sample)
        table = dataset.features.iloc[sample, :MAX_SUMMARIZED_COLUMNS]
        roles = {column.name: column.role for column in dataset.columns}
        columns = {
            name: ColumnSummary.from_series(table[name], roles[name], groups)
            for name in table.columns
        }
        if dataset.target is not None and dataset.y is not None:
            role = Role.CATEGORY if dataset.classes else Role.NUMBER
            target = build_target_series(dataset.y[sample], dataset.classes)
            columns[dataset.target] = ColumnSummary.from_series(target, role, groups)

        ids = dataset.non_features[[name for name, role in roles.items() if role is Role.ID]]
        key_columns = {role.value: name for name, role in roles.items() if role is Role.GROUPS}
        if dataset.time_columns:
            key_columns[Role.TIME.value] = dataset.time_columns[0]
        options = next((c.parse_options for c in dataset.columns if c.name == dataset.target), {})
        return cls(
            columns,
            TrainingRowFilter.from_rows(dataset.features, ids.take(rows), get_groups(rows), rows),
            key_columns,
            {key: options[key] for key in ("codes", "range") if key in options},
        )

    def to_json(self) -> bytes:
        document = dump_record(self, TRAINING_SUMMARY_FORMAT)
        return json.dumps(document, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, content: bytes) -> TrainingSummary:
        try:
            document = json.loads(content)
            return load_record(
                cls, TRAINING_SUMMARY_FORMAT.upgrade_document(document, "The training summary")
            )
        except ValueError, LookupError, TypeError, AttributeError:
            raise InputError(
                "The summary of this model's training rows is damaged.",
                code="damaged-training-summary",
            ) from None


def get_summary_file_name(run: Run) -> str:
    """Return the name of the training summary of `run` among its experiment's common files."""
    split = run.split_info
    return f"training-{run.data_digest[:16]}-{split.digest[:16]}-{split.train_row_count}.json"


def build_target_series(y: np.ndarray, classes: tuple[object, ...]) -> pd.Series:
    """Return `y` with the dtype of a feature: categorical if there are `classes`, or else float."""
    return pd.Series(pd.Categorical.from_codes(y, pd.Index(map(str, classes))) if classes else y)
