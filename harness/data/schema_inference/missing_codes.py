"""Detects the codes that stand for a missing value, such as -999, and the range of real values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Finding, Role, Task
from harness.core.errors import InputError
from harness.data.io.raw import RawTable
from harness.data.options import DatasetOptions, format_names, format_shell_override
from harness.data.schema_inference.roles import ColumnSelection
from harness.data.schema_inference.type_inference import ColumnTypes, has_fractions
from harness.estimators.preprocessing.dates import convert_dates
from harness.estimators.preprocessing.missing_codes import (
    DAY_CODES,
    FILL_VALUE,
    NUMBER_CODES,
    is_missing_code,
    is_out_of_range,
    to_day_numbers,
)
from harness.estimators.preprocessing.value_parsing import (
    ParseOptions,
    convert_numbers,
    normalize_label,
)

REPDIGITS = np.array([int(digit * length) for digit in "678" for length in range(2, 7)])
NEAR_NINES = np.array([10**length - offset for length in range(2, 7) for offset in (2, 3)])
# Surveys distinguish "refused" from "not asked" by such codes. They count only beside another code.
SECONDARY_CODES = np.r_[-8:-1, REPDIGITS, -REPDIGITS, NEAR_NINES, -NEAR_NINES]
# These are often real values, so they need more evidence than `NUMBER_CODES`.
WEAK_CODES = np.concatenate(
    [
        [-1, -9, -100, -200, -500, -1_000, -10_000, -100_000],
        REPDIGITS[REPDIGITS > 700],
        -REPDIGITS[REPDIGITS > 700],
    ]
)
CANDIDATE_CODES = np.unique(np.r_[NUMBER_CODES, WEAK_CODES, SECONDARY_CODES])
TOTAL_LOSSES = (-1, -100)  # as a fraction and as a percentage
MIN_CONFIRMING_FEATURES = 2
RANGE_MARGIN = 3  # in multiples of the extent of the real values
MIN_DATE_MARGIN_DAYS = 15 * 365


def add_missing_codes(
    table: RawTable,
    cells: pd.DataFrame,
    types: ColumnTypes,
    selection: ColumnSelection,
    options: DatasetOptions,
) -> ColumnTypes:
    """Add the `codes` and `range` options to the `types` of the features and target in `cells`."""
    date_options = {}
    number_options = {}
    for name, column_type in types.items():
        is_target = name == selection.target
        if not (is_target or selection.is_feature_candidate(name)):
            continue
        if column_type.role is Role.DATE:
            dates = convert_dates(cells[name].drop_duplicates(), column_type.parse_options)
            date_options[name] = _infer_date_codes(to_day_numbers(dates))
        elif column_type.role is Role.NUMBER and not (is_target and options.classes):
            values = convert_numbers(cells[name], column_type.parse_options)
            inferred = infer_number_codes(values, is_target)
            if is_target and options.task == Task.CLASSIFICATION:  # 99 may be the class "other"
                inferred = {"codes": [code for code in inferred.get("codes", ()) if code < -1]}
            elif (values >= 1_000).any() and not has_fractions(values):
                inferred["whole"] = True
            number_options[name] = inferred

    feature_codes = [
        code
        for name, inferred in number_options.items()
        if name != selection.target
        for code in inferred.get("codes", ())
    ]
    _propagate_codes(list(number_options.values()))
    target = selection.target
    if target in number_options and options.missing_codes is None:
        y = convert_numbers(cells[target], types[target].parse_options)
        number_options[target] = _restrict_target_codes(
            table,
            pd.Series(y, cells.index, name=target),
            number_options[target],
            feature_codes,
            options,
        )
    updates = date_options | number_options
    return {name: types[name].add_options(updates.get(name, {})) for name in types}


def infer_number_codes(numbers: np.ndarray, is_target: bool) -> dict[str, Any]:
    """Return the `codes` and `range` parse options for `numbers`.

    >>> infer_number_codes(np.array([1.0, 2, 3, -999, 2]), is_target=False)
    {'range': [-0.5, 9.0], 'codes': [-999.0]}
    """
    values = numbers[~np.isnan(numbers)]
    if not len(values):
        return {}
    candidates = CANDIDATE_CODES[
        CANDIDATE_CODES.clip(values.min(), values.max()) == CANDIDATE_CODES
    ]
    is_candidate = np.isin(values, candidates) | (np.abs(values) >= FILL_VALUE)
    codes = []
    if is_candidate.any():
        codes = _confirm_codes(values[is_candidate], values[~is_candidate], is_target)
        values = values[~np.isin(values, codes)]
    low = float(values.min())
    high = float(values.max())
    if low == high:
        return {}
    margin = RANGE_MARGIN * (high - low)
    bounds = [max(low - margin, -0.5) if low >= 0 else low - margin, high + margin]
    return {"range": bounds, "codes": codes} if codes else {"range": bounds}


def _confirm_codes(candidates: np.ndarray, others: np.ndarray, is_target: bool) -> list[float]:
    """Return the values of `candidates` that are codes, judged by their distance from `others`."""
    levels, level_counts = np.unique(others, return_counts=True)
    if len(levels) < 2:
        return []
    extent = np.ptp(levels)
    step = np.median(np.diff(levels))
    min_spike_count = 5 * max(level_counts[levels != 0].max(), 2)
    # Among prices that end in 9, 999 is another price.
    are_prices = np.mean((np.floor(levels) % 10 == 9) | (np.round(levels % 1, 2) == 0.99)) > 0.4

    def is_code(value: float, count: int, distance: float) -> bool:
        is_distant = distance > RANGE_MARGIN * max(extent, step)
        has_wrong_sign = value < 0 <= levels[0] and distance > 3 * step
        is_spike = count >= min_spike_count and abs(value) >= 999
        if abs(value) >= FILL_VALUE:
            return distance > 1e6 * extent
        if value in NUMBER_CODES and value < 0:
            return is_spike or (
                (count > 1 or value <= -999) and (has_wrong_sign or distance > extent)
            )
        if value in NUMBER_CODES:
            is_isolated = (count > 1 and distance > 1.5 * max(extent, 2 * step)) or (
                count == 1 and value >= 999 and is_distant
            )
            # A spike at the maximum that is not isolated is a cap.
            return (is_isolated or (is_spike and value < levels[-1])) and not are_prices
        # A target that is often -1 or -100 is more likely a total loss.
        is_outcome = is_target and count > 0.3 * (len(others) + len(candidates))
        return (
            value in WEAK_CODES and count > 1 and (is_distant or has_wrong_sign) and not is_outcome
        )

    codes = []
    secondary_codes = []
    for value, count in Counter(candidates.tolist()).items():
        distance = max(levels[0] - value, value - levels[-1])
        if is_code(value, count, distance):
            codes.append(value)
        elif distance > extent or value < 0 <= levels[0]:
            secondary_codes.append(value)
    # Small negative numbers that adjoin the real values are real too.
    if levels[0] == 0 and any(-3 * step <= code < 0 for code in secondary_codes):
        secondary_codes = [code for code in secondary_codes if not -10 < code < 0]
        codes = [code for code in codes if not -10 < code < 0]
    return sorted(codes + secondary_codes) if codes else []


def _infer_date_codes(days: np.ndarray) -> dict[str, Any]:
    """Return the `range` of `days` outside which placeholders are missing, and those `codes`."""
    inferred = {}
    levels = np.unique(days[~np.isnan(days) & ~np.isin(days, DAY_CODES)])
    if len(levels) > 1:
        margin = max(MIN_DATE_MARGIN_DAYS, np.ptp(levels) / 4, 3 * np.median(np.diff(levels)))
        inferred["range"] = [float(levels[0] - margin), float(levels[-1] + margin)]
    if codes := np.unique(days[is_missing_code(days, inferred, DAY_CODES)]).tolist():
        inferred["codes"] = codes
    return inferred


def _propagate_codes(column_options: list[dict[str, Any]]) -> None:
    """Add each column's codes to all `column_options` whose range excludes them, for new rows."""
    codes = np.unique([code for options in column_options for code in options.get("codes", ())])
    if not len(codes):
        return
    for options in column_options:
        if new_codes := codes[is_out_of_range(codes, options)].tolist():
            options["codes"] = sorted({*new_codes, *options.get("codes", ())})


def _restrict_target_codes(
    table: RawTable,
    target: pd.Series,
    parse_options: ParseOptions,
    feature_codes: Sequence[float],
    options: DatasetOptions,
) -> dict[str, Any]:
    """Return `parse_options` with only the codes that cannot be real outcomes, in new rows too.

    Raise an `InputError` if `target`, a column of `table`, holds any other detected code.
    `feature_codes` lists the codes of each feature, and `options` are those of the data set.
    """
    codes = set(parse_options.get("codes", ()))
    codes.update(NUMBER_CODES[is_out_of_range(NUMBER_CODES, parse_options)].tolist())
    maximum = target[~target.isin(codes)].max()
    certain_codes = {
        code for code in {*codes, *feature_codes} if _is_certain_code(code, maximum, feature_codes)
    }
    restricted = {**parse_options, "codes": sorted(codes & certain_codes)}
    if "range" in parse_options:  # only a fill value is outside this range
        low, high = parse_options["range"]
        restricted["range"] = [min(low, -FILL_VALUE / 2), max(high, FILL_VALUE / 2)]
    ambiguous = target[target.isin(codes - certain_codes)]
    if ambiguous.empty or options.task == Task.CLUSTERING:
        return restricted
    ambiguous_codes = sorted(set(ambiguous))
    skip_override = format_shell_override("na_values", [*options.na_values, *ambiguous_codes])
    keep_overrides = "dataset.missing_codes=false"
    # That key disables all detection, so the codes that are certain have to be listed.
    if present_codes := certain_codes & {*feature_codes, *target[target.isin(codes)]}:
        na_values = [*options.na_values, *sorted(present_codes)]
        keep_overrides += f" {format_shell_override('na_values', na_values)}"
    raise InputError(
        f"{table.format_location(ambiguous.index[0])}: the target '{target.name}' is "
        f"{' or '.join(map(normalize_label, ambiguous_codes))} in {len(ambiguous):,} row(s), far "
        "from its other values. That could be a real outcome or a code for a missing value. To "
        f"keep those rows, set {keep_overrides}; to skip them, set {skip_override}",
        code="ambiguous-target-value",
    )


def _is_certain_code(code: float, maximum: float, feature_codes: Sequence[float]) -> bool:
    """Return whether `code` cannot be a real outcome beside target values up to `maximum`.

    `feature_codes` lists the codes of each feature.
    """
    return (
        abs(code) >= FILL_VALUE
        or (code in NUMBER_CODES and (code <= -999 or code >= max(9_999, maximum)))
        or (code not in TOTAL_LOSSES and feature_codes.count(code) >= MIN_CONFIRMING_FEATURES)
    )


def report_missing_codes(
    dataset: Dataset, cells: pd.DataFrame, types: ColumnTypes
) -> Iterator[Finding]:
    """Yield one finding on the codes in the raw `cells` of the features and target of `dataset`."""
    cell_counts = {}
    labels = []
    for column in dataset.columns:
        parse_options = dict(types[column.name].parse_options)
        codes = parse_options.pop("codes", None)
        if not codes or not (column.role.is_feature or column.role is Role.TARGET):
            continue
        parse_options.pop("range", None)
        if types[column.name].role is Role.DATE:
            values = to_day_numbers(convert_dates(cells[column.name], parse_options))
            labels += [str(np.datetime64(int(code // 1), "D")) for code in codes if code in values]
        else:
            values = convert_numbers(cells[column.name], parse_options)
            labels += [normalize_label(code) for code in codes if code in values]
        if count := int(np.isin(values, codes).sum()):
            cell_counts[column.name] = count
    if cell_counts:
        labels = list(dict.fromkeys(labels))
        message = (
            f"{', '.join(labels)} {'counts' if len(labels) == 1 else 'count'} as missing: "
            f"{sum(cell_counts.values()):,} cell(s) of {format_names(cell_counts, 4)}, far from "
            "the other values."
        )
        value = {"codes": labels, "cells": cell_counts}
        undo = ("dataset.missing_codes=false",)
        yield Finding("missing-code", dataset.name, message, value, undo=undo)
