"""Assigns each column its role: from the config, or else from its name and values."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from harness.core.dataset import Column, Role, Task
from harness.core.errors import InputError
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, Inference, format_names
from harness.data.schema_inference.type_inference import (
    ColumnType,
    ColumnTypes,
    has_fractions,
    take_sample,
)
from harness.estimators.preprocessing.value_parsing import convert_numbers, convert_text

ID_WORDS = {"id", "uuid", "guid", "key", "idx", "index", "rownames", "rowid", "unnamed"}
SERIAL_WORDS = {"no", "nr", "num", "number", "row", "serial", "code", "ref", "account", "phone"}
MEASURE_WORDS = {"year", "years", "age", "x", "size", "dose", "temperature", "distance", "hours"}
UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # no spaces between words
MIN_ROW_COUNT = 10  # to infer that a column is an ID or text
MIN_ALIAS_VALUES = 10  # fewer values could correspond by chance
MAX_IMPUTED_FRACTION = 0.2  # of a category; more would distort its most frequent value


@dataclass(frozen=True)
class ColumnSelection:
    """The columns that each `dataset` key names, resolved to their exact names."""

    target: str | None
    groups: str | None
    time: str | None
    weight: str | None
    features: frozenset[str]
    drop: frozenset[str]
    keep: frozenset[str]
    categorical: frozenset[str]
    angles: frozenset[str]
    text: frozenset[str]

    @classmethod
    def from_options(cls, table: RawTable, options: DatasetOptions) -> Self:
        names: dict[str, Any] = {
            "target": table.target,
            "groups": None,
            "time": None,
            "weight": None,
        }
        for key in names:
            query = getattr(options, key)
            if not isinstance(query, Inference | None):
                names[key] = table.resolve_column(query)
        for key in ("features", "drop", "keep", "categorical", "angles", "text"):
            names[key] = frozenset(map(table.resolve_column, getattr(options, key)))
        return cls(**names)

    def __post_init__(self) -> None:
        target = {self.target} - {None}
        conflicts = {
            "the target and in dataset.features": target & self.features,
            "the target and in dataset.drop": target & self.drop,
            "the target and dataset.groups, .time or .weight": (
                target & {self.groups, self.time, self.weight}
            ),
            "in dataset.features and in dataset.drop": self.features & self.drop,
            "in dataset.categorical and in dataset.angles": self.categorical & self.angles,
            "the target and in dataset.text": target & self.text,
            "in dataset.text and in dataset.drop, .categorical or .angles": (
                self.text & (self.drop | self.categorical | self.angles)
            ),
        }
        for description, names in conflicts.items():
            if names:
                raise InputError(
                    f"{format_names(sorted(map(str, names)))} cannot be both {description}.",
                    code="conflicting-options",
                )

    def get_special_role(self, name: str) -> Role | None:
        return {
            self.weight: Role.WEIGHT,
            self.time: Role.TIME,
            self.groups: Role.GROUPS,
            self.target: Role.TARGET,
        }.get(name)

    def get_exclusion_reason(self, name: str) -> str:
        """Return why the config excludes the column `name` from the features, or ""."""
        if name in self.drop:
            return "in dataset.drop"
        return "not in dataset.features" if self.features and name not in self.features else ""

    def is_feature_candidate(self, name: str) -> bool:
        return not (self.get_special_role(name) or self.get_exclusion_reason(name))

    def is_required(self, name: str) -> bool:
        """Return whether the config makes the column `name` a feature, whatever its values."""
        lists = (self.features, self.keep, self.categorical, self.angles, self.text)
        return any(name in names for names in lists)


def split_name(name: str) -> list[str]:
    """Split the column name `name` into lowercase words.

    >>> split_name("customerID"), split_name("Sample Number")
    (['customer', 'id'], ['sample', 'number'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_id_name(name: str) -> bool:
    words = split_name(name)
    if words[-1:] == ["index"]:  # a price index is a measurement
        return len(words) == 1 or words[0] == "row"
    return bool(words) and (words[-1] in ID_WORDS or words[0] == "id")


def assign_roles(
    table: RawTable, cells: pd.DataFrame, selection: ColumnSelection, types: ColumnTypes, task: Task
) -> tuple[Column, ...]:
    """Assign a role to each column of `cells`. Target values are not used, so nothing leaks."""
    columns = []
    for index, (name, values) in enumerate(cells.items()):
        column_type = types[name]
        role = selection.get_special_role(name)
        exclusion_reason = selection.get_exclusion_reason(name)
        # A time is also a feature, for its season and trend, unless it only numbers the rows.
        if (role and name in selection.features | selection.keep and role is not Role.TARGET) or (
            role is Role.TIME
            and column_type.role in (Role.DATE, Role.NUMBER)
            and not (exclusion_reason or _infer_other_role(values, column_type, index == 0))
        ):
            role = None
        if role is Role.TARGET and not task.is_supervised:
            column = Column(name, Role.DROPPED, "the target, which clustering ignores")
        elif role:
            column = Column(name, role, parse_options=column_type.parse_options)
        elif exclusion_reason:
            column = Column(name, Role.DROPPED, exclusion_reason)
        else:
            column = _infer_column(values, column_type, selection, table.is_curated, index == 0)
        columns.append(column)
    return tuple(columns)


def exclude_id_aliases(
    columns: tuple[Column, ...], cells: pd.DataFrame, selection: ColumnSelection
) -> tuple[Column, ...]:
    """Make each category in `columns` an ID if it corresponds one-to-one to an ID or the groups.

    An example is a host's URL beside its number. The last feature is never excluded.
    """
    id_names = [column.name for column in columns if column.role in (Role.ID, Role.GROUPS)]
    candidates = [
        column
        for column in columns
        if column.role is Role.CATEGORY and not selection.is_required(column.name)
    ]
    if not id_names or not candidates:
        return columns
    id_by_partition = {_encode_partition(cells[name]): name for name in reversed(id_names)}
    id_by_partition.pop(None, None)
    aliases = {
        column.name: replace(column, role=Role.ID, reason=f"an alias of {id_name}")
        for column in candidates
        if (id_name := id_by_partition.get(_encode_partition(cells[column.name])))
    }
    updated = tuple(aliases.get(column.name, column) for column in columns)
    return updated if _has_feature(updated) else columns


def ensure_feature(
    table: RawTable, columns: tuple[Column, ...], selection: ColumnSelection, types: ColumnTypes
) -> tuple[Column, ...]:
    """If `columns` has no feature, make the time one. Without a time, raise an `InputError`."""
    if _has_feature(columns):
        return columns
    columns = tuple(
        replace(column, role=types[column.name].role)
        if column.role is Role.TIME and not selection.get_exclusion_reason(column.name)
        else column
        for column in columns
    )
    if _has_feature(columns):
        return columns
    reasons = "; ".join(
        f"'{column.name}': {column.reason or column.role}" for column in columns[:8]
    )
    raise InputError(
        f"{table.source} has no column to learn from ({reasons}). "
        "Name the ones to use in dataset.features.",
        code="no-features",
    )


def _has_feature(columns: tuple[Column, ...]) -> bool:
    return any(column.role.is_feature for column in columns)


def _encode_partition(cells: pd.Series) -> bytes | None:
    """Return a key that is equal for all `cells` that partition the rows in the same way."""
    codes, values = pd.factorize(cells.astype("string") if cells.dtype == object else cells)
    return codes.astype(np.int32).tobytes() if len(values) >= MIN_ALIAS_VALUES else None


def _infer_column(
    cells: pd.Series,
    column_type: ColumnType,
    selection: ColumnSelection,
    is_curated: bool,
    is_first_column: bool,
) -> Column:
    """Infer the role of `cells`, a column that `selection` allows as a feature."""
    name = cells.name
    parse_options = column_type.parse_options
    text_options = {key: parse_options[key] for key in parse_options.keys() & {"na_values"}}
    blank_options = {"literal": "(blank)", **parse_options}
    if name in selection.text:
        return Column(name, Role.TEXT, parse_options=text_options)
    is_checked = not is_curated and name not in selection.angles
    if is_checked and (inferred := _infer_other_role(cells, column_type, is_first_column)):
        role, reason = inferred
        if reason == "constant":
            fraction = convert_text(cells, parse_options).isna().mean()
            if 0.02 < fraction < 0.98 or (fraction and selection.is_required(name)):
                reason = "one value or none, so a blank is a category"
                return Column(name, Role.CATEGORY, reason, blank_options)
        if role is Role.TEXT and name not in selection.categorical:
            return Column(name, Role.TEXT, parse_options=text_options)
        if not selection.is_required(name):
            return Column(name, role, reason)
    if column_type.role is Role.CATEGORY and "literal" not in parse_options and not is_curated:
        fraction = convert_text(cells, parse_options).isna().mean()
        if fraction > MAX_IMPUTED_FRACTION:
            reason = f"{fraction:.0%} missing, which is a separate category"
            return Column(name, Role.CATEGORY, reason, blank_options)
    role = Role.ANGLE if name in selection.angles else column_type.role
    return Column(name, role, parse_options=parse_options)


def _infer_other_role(
    cells: pd.Series, column_type: ColumnType, is_first_column: bool
) -> tuple[Role, str] | None:
    """Return the role and reason if `cells` are constant, an ID or text, and otherwise None."""
    name = str(cells.name)
    if column_type.role is Role.NUMBER:
        numbers = convert_numbers(cells, column_type.parse_options)
        values = numbers[~np.isnan(numbers)]
        if not len(values) or values.min() == values.max():
            return Role.DROPPED, "constant" if len(values) else "empty"
        reason = _describe_numeric_id(values, name, is_first_column)
        return (Role.ID, reason) if reason else None
    text = convert_text(cells, column_type.parse_options).dropna()
    counts = text.str.normalize("NFC").value_counts()
    if len(counts) < 2:
        return Role.DROPPED, "constant" if len(counts) else "empty"
    if column_type.role is Role.DATE or len(text) < MIN_ROW_COUNT:
        return None
    unique_fraction = (counts == 1).sum() / len(text)
    word_count = take_sample(text, 1_000).str.count(r"\s+").mean() + 1
    is_sparse = 2 * len(text) < len(cells) and unique_fraction > 0
    is_prose = (word_count >= 5 and (len(counts) > 100 or is_sparse)) or (
        unique_fraction > 0.3
        and (word_count >= 3 or text.iloc[:1_000].str.count(UNSPACED_SCRIPTS).mean() >= 8)
    )
    if is_prose and not is_id_name(name):
        return Role.TEXT, ""
    if unique_fraction == 1 or (unique_fraction > 0.5 and len(counts) > MIN_ROW_COUNT):
        return Role.ID, f"{len(counts):,} different values in {len(text):,} rows"
    if len(counts) > 20 and counts.mean() < (50 if is_id_name(name) else 2.5):
        return Role.ID, f"{len(counts):,} values in {len(text):,} rows"
    return None


def _describe_numeric_id(values: np.ndarray, name: str, is_first_column: bool) -> str:
    """Return the evidence that `values`, the column `name`, identify rows, or "" if none."""
    row_count = len(values)
    if row_count < MIN_ROW_COUNT or has_fractions(values):
        return ""
    words = split_name(name)
    has_id_name = is_id_name(name)
    if MEASURE_WORDS.intersection(words) and not has_id_name:
        return ""
    has_serial_name = not SERIAL_WORDS.isdisjoint(words[-1:])
    steps = np.diff(values)
    # A counter that restarts is a measurement, such as the hour of the day.
    is_counter = (steps >= 0).all() and (is_first_column or values[0] <= 1 or len(steps) > 50)
    if (steps == 1).mean() > 0.9 and (has_id_name or has_serial_name or is_counter):
        return "a row number"
    distinct_count = len(pd.unique(values))
    if has_id_name and distinct_count > min(20, 0.9 * row_count):
        return f"{distinct_count:,} values in {row_count:,} rows"
    if distinct_count < row_count:
        return ""
    extent = np.ptp(values) + 1
    if has_serial_name or 30 <= row_count == extent:
        return "a different integer in each row"
    if row_count >= 30 and is_first_column and (steps > 0).all() and extent < 3 * row_count:
        return "a row number with gaps"
    expected_collisions = row_count**2 / (2 * extent)  # if these were measurements
    return (
        "a different integer in each row" if values.min() >= 0 and expected_collisions > 20 else ""
    )
