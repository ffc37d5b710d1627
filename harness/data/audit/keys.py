"""Detects keys: columns whose repeating values identify a subject, or an item such as a store.

New data has new subjects, so a subject's rows form a group. It has the same items again, so an
item's code is a category.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from harness.core.dataset import Column, Dataset, Role
from harness.data.audit.similarity import (
    MAX_SAMPLE_ROWS,
    compute_icc,
    compute_residuals,
    encode_target,
    get_feature_names,
)
from harness.data.schema_inference.roles import is_id_name, split_name
from harness.data.schema_inference.type_inference import ColumnType, ColumnTypes, has_fractions
from harness.estimators.preprocessing.value_parsing import convert_categories, convert_numbers

ID_SUFFIX = (
    r"(unique)?"
    r"(id|identifier|uuid|guid|key|code|cd|no|nr|nbr|num|number|name|ref|reference){0,2}"
)
SUBJECT_PATTERN = re.compile(
    r"(id)?(subject|subj|patient|participant|person|individual|user|customer|client|speaker|"
    r"student|pupil|player|athlete|respondent|volunteer|donor|employee|household|animal|mouse|rat)"
    f"{ID_SUFFIX}|pid"
)
ITEM_PATTERN = re.compile(
    r"(id|code)?(store|shop|branch|outlet|warehouse|product|item|article|sku|brand|category|dept|"
    r"department|supplier|vendor|merchant|region|district|city|state|country|zip|postal|location|"
    r"prod|goods|merchandise|material|part|stock|variant|upc|ean|gtin|asin|isbn|barcode|artikel|"
    r"produkt|producto|produit|county|province|town|zipcode|postcode|"
    f"route|movie|film|book|song){ID_SUFFIX}"
)
MIN_GROUP_COUNT = 8  # for a test set and five folds
MIN_KEY_VALUES = 4
HIGH_CARDINALITY = 30
MAX_GROUP_FRACTION = 1 / 3
MAX_UNNAMED_CANDIDATES = 5
MAX_UNNAMED_NUMERIC_POSITION = 30  # a numeric key without a telling name is in the first columns
# Intraclass correlations (ICC) within the values of a key.
MIN_ICC = 0.02
MIN_UNNAMED_TARGET_ICC = 0.2
MIN_FEATURE_ICC = 0.5
CONSTANT_CLASS_ICC = 0.95
CONSTANT_VALUE_ICC = 0.999


class NameKind(IntEnum):
    """What a column's name denotes, by decreasing probability that the column is a group."""

    SUBJECT = 0
    ID = 1
    UNKNOWN = 2
    ITEM = 3


@dataclass(frozen=True, eq=False)
class Key:
    column: Column
    name_kind: NameKind
    codes: np.ndarray  # each row with a missing value has a unique code
    value_count: int
    is_number: bool
    is_code_like: bool  # it has many values, or all of them contain digits

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_unused_as_category(self) -> bool:
        """Whether its inferred role hides its values from the model, or treats them as amounts."""
        if self.column.role is Role.NUMBER:
            return self.name_kind is not NameKind.UNKNOWN and self.value_count >= MIN_GROUP_COUNT
        return self.column.role in (Role.ID, Role.TEXT)

    def sample_rows(self) -> np.ndarray:
        """Return all the rows of a random sample of the values."""
        priorities = np.random.default_rng(0).random(self.codes.max() + 1)[self.codes]
        row_count = len(priorities) * HIGH_CARDINALITY // self.value_count
        row_count = np.clip(row_count, MAX_SAMPLE_ROWS, 10 * MAX_SAMPLE_ROWS)
        return np.argsort(priorities, kind="stable")[:row_count]


def find_keys(dataset: Dataset, cells: pd.DataFrame, types: ColumnTypes) -> Iterator[Key]:
    """Yield the columns of `dataset` whose raw `cells` are repeating labels or integers."""
    for position, column in enumerate(dataset.columns):
        is_number = types[column.name].role is Role.NUMBER
        name_kind = _classify_name(column.name, is_number)
        roles = [Role.ID, Role.CATEGORY, Role.NUMBER]
        if name_kind <= NameKind.ID:
            roles += [Role.DROPPED, Role.TEXT]
        is_unnamed_number = is_number and name_kind is NameKind.UNKNOWN
        if column.role not in roles or (
            is_unnamed_number and position >= MAX_UNNAMED_NUMERIC_POSITION
        ):
            continue
        if key := _build_key(column, name_kind, cells[column.name], types[column.name]):
            yield key


def _build_key(
    column: Column, name_kind: NameKind, cells: pd.Series, column_type: ColumnType
) -> Key | None:
    min_repeated_rows = (0.1 if name_kind is NameKind.SUBJECT else 0.5) * len(cells)
    if column.role is Role.ID and cells.duplicated(keep=False).sum() < min_repeated_rows:
        return None  # avoids parsing a distinct label for each row, which is slow
    is_number = column_type.role is Role.NUMBER
    if is_number:
        numbers = convert_numbers(cells, column_type.parse_options)
        if has_fractions(numbers):
            return None
        codes, values = pd.factorize(numbers, sort=True)
    elif column_type.role is Role.CATEGORY:
        categorical = convert_categories(cells, column_type.parse_options)
        codes = categorical.codes.astype(np.int64)
        values = categorical.categories
    else:
        return None
    sizes = np.bincount(codes[codes >= 0])
    if len(values) < MIN_KEY_VALUES or sizes[sizes > 1].sum() < min_repeated_rows:
        return None
    has_digits = not is_number and bool(values.str.contains(r"\d").all())
    is_code_like = has_digits or len(values) >= HIGH_CARDINALITY
    if column.name.lower() == "subject" and not (is_code_like or is_number):
        name_kind = NameKind.UNKNOWN  # a school subject
    codes = np.where(codes < 0, len(values) + np.cumsum(codes < 0), codes)
    return Key(column, name_kind, codes, len(values), is_number, is_code_like)


def _classify_name(name: str, is_numeric: bool) -> NameKind:
    """Classify the column `name` by its last words.

    If `is_numeric`, the last word is no evidence by itself: `price_per_item` is an amount.
    """
    words = split_name(name)
    endings = ["".join(words), "".join(words[-2:])]
    item_endings = [*endings, "".join(words[-3:])]
    if not is_numeric:
        item_endings += words[-1:]
    if any(map(ITEM_PATTERN.fullmatch, item_endings)):
        return NameKind.ITEM
    if any(map(SUBJECT_PATTERN.fullmatch, endings)):
        return NameKind.SUBJECT
    return NameKind.ID if is_id_name(name) else NameKind.UNKNOWN


def is_related_to_target(key: Key, dataset: Dataset) -> bool:
    """Return whether the target of `dataset`, or its residual, is correlated within `key`."""
    rows = key.sample_rows()
    return (
        compute_icc(key.codes[rows], encode_target(dataset, rows)) >= MIN_ICC
        or compute_icc(key.codes[rows], compute_residuals(dataset, rows, key.name)) >= MIN_ICC
    )


def find_subject(keys: list[Key], dataset: Dataset) -> Key | None:
    """Return the one of `keys` to group `dataset` by. A patient takes precedence over a visit."""
    named = []
    unnamed = []
    for key in keys:
        if np.bincount(key.codes).max() > MAX_GROUP_FRACTION * len(key.codes):
            continue
        if key.name_kind <= NameKind.ID:
            named.append(key)
        elif key.name_kind is NameKind.UNKNOWN and key.is_code_like:
            rows = key.sample_rows()
            if compute_icc(key.codes[rows], encode_target(dataset, rows)) >= MIN_UNNAMED_TARGET_ICC:
                unnamed.append(key)
    unnamed.sort(key=lambda key: (key.is_number, -key.value_count))
    candidates = sorted(
        named + unnamed[:MAX_UNNAMED_CANDIDATES],
        key=lambda key: (key.name_kind, key.value_count, key.is_number),
    )
    return next((key for key in candidates if _is_subject(key, dataset)), None)


def _is_subject(key: Key, dataset: Dataset) -> bool:
    """Return whether `key` identifies subjects. A less specific name requires more evidence."""
    if key.name_kind is not NameKind.SUBJECT and key.value_count < MIN_GROUP_COUNT:
        return False
    if key.name_kind is NameKind.ID and not key.column.role.is_feature:
        return is_related_to_target(key, dataset)
    rows = key.sample_rows()
    codes = key.codes[rows]
    numbers = dataset.features[get_feature_names(dataset, Role.NUMBER, key.name)].iloc[rows]
    if key.name_kind is NameKind.SUBJECT:
        return (
            is_related_to_target(key, dataset)
            or compute_icc(codes, numbers.to_numpy(float)) >= MIN_ICC
        )

    def compute_nominal_icc(values: np.ndarray) -> float:
        """Return the ICC of `values`, or 0 if adjacent keys are correlated too, as ages are."""
        icc = compute_icc(codes, values)
        may_be_quantity = key.is_number and key.name_kind is NameKind.UNKNOWN
        return 0.0 if may_be_quantity and compute_icc(codes // 4, values) > icc / 2 else icc

    target = encode_target(dataset, rows)
    min_icc = CONSTANT_CLASS_ICC if dataset.classes else CONSTANT_VALUE_ICC
    min_value_count = MIN_GROUP_COUNT + 2 * len(dataset.classes)
    if key.value_count >= min_value_count and compute_nominal_icc(target) >= min_icc:
        return True
    continuous = numbers.loc[:, numbers.nunique() >= key.value_count / 2].to_numpy(float)
    return (
        continuous.shape[1] >= 2
        and compute_nominal_icc(continuous) >= MIN_FEATURE_ICC
        and compute_icc(codes, target) > 0
    )
