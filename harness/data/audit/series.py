"""Detects a time series: a time column in which the target is autocorrelated."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Role
from harness.data.audit.panels import find_entities, is_autocorrelated_within_entities
from harness.data.audit.similarity import (
    MAX_SAMPLE_ROWS,
    compute_icc,
    compute_residuals,
    encode_target,
    remove_trend,
    subtract_group_means,
)
from harness.data.schema_inference.roles import split_name
from harness.data.schema_inference.type_inference import ColumnType, ColumnTypes
from harness.estimators.preprocessing.value_parsing import convert_numbers

BIRTH_PATTERN = re.compile(
    r"birth|born|(?<![a-z])dob|bday|geburt|geboorte|naissance|nacim|nasci", re.I
)
TIME_WORDS = {
    *("date", "datetime", "time", "timestamp", "ts", "ds", "dt", "t", "period", "step"),
    *("day", "week", "month", "quarter", "year", "datum", "fecha"),
}
EVENT_WORDS = {
    *("order", "sale", "sales", "sold", "purchase", "transaction", "invoice", "event", "trade"),
    *("observation", "observed", "recorded", "measured", "created", "of", "at"),
}
PERIOD_WORDS = {"year", "yr", "fy", "fyear", "season", "wave", "jahr", "anno", "ano", "annee"}
UNIT_RANGES = {
    "year": (1000, 2200),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (0, 53),
    "day": (1, 31),
}
UNIT_BY_WORD = {
    **{unit: unit for unit in UNIT_RANGES},
    **dict.fromkeys(("yr", "jahr"), "year"),
    **dict.fromkeys(("mo", "mnth", "monat"), "month"),
    "qtr": "quarter",
    "wk": "week",
}
CALENDARS = (("year", "month", "day"), ("year", "week"), ("year", "month"), ("year", "quarter"))
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NUMBERS = {name: number for number, name in enumerate(MONTH_NAMES, 1)}

MIN_ROW_COUNT = 24
MIN_DISTINCT_DATES = 10
MIN_DISTINCT_NUMBERS = 30
MIN_PANEL_PERIODS = 4  # for a test set and two folds
MIN_VALID_FRACTION = 0.95
SHORT_WINDOW_SIZE = 4
LONG_WINDOW_COUNT = 12
SAMPLE_BLOCK_COUNT = 20
TREND_DEGREE = 6
# Intraclass correlations within a window: for the time of observation, and for any other date.
MIN_ICC = 0.03
MIN_DETRENDED_ICC = 0.3


class TimeCandidate(NamedTuple):
    names: tuple[str, ...]
    time: np.ndarray
    orders_rows: bool  # whether it appears to be the time of observation
    requires_panel: bool = False  # whether it is a time only if the table is a panel in it


def find_series(
    dataset: Dataset,
    cells: pd.DataFrame,
    types: ColumnTypes,
    groups: np.ndarray | None,
    entity_codes: list[np.ndarray] | None,
) -> tuple[tuple[str, ...], np.ndarray] | None:
    """Return the time columns of `dataset` and each row's time; a missing time is the earliest.

    `cells` are the raw columns, of `types`. Correlation within `groups` is no evidence.
    `entity_codes` are the candidates for a panel's entity; None disables panel detection.
    """
    if len(cells) < MIN_ROW_COUNT:
        return None
    # A full date comes first, and a year with its month comes before the year.
    candidates = sorted(
        [*_iter_time_columns(dataset, cells, types), *_iter_calendars(dataset, cells, types)],
        key=lambda c: (not c.orders_rows, types[c.names[0]].role is not Role.DATE, -len(c.names)),
    )
    for names, time, orders_rows, requires_panel in candidates:
        entities = None if entity_codes is None else find_entities(dataset, entity_codes, time)
        is_panel = entities is not None
        if requires_panel and not is_panel:
            continue
        if _is_autocorrelated(dataset, time, names[0], groups, orders_rows or is_panel) or (
            entities is not None
            and is_autocorrelated_within_entities(dataset, entities, time, names[0])
        ):
            return names, np.nan_to_num(time, nan=np.nanmin(time))
    return None


def is_sorted(values: np.ndarray) -> bool:
    """Return whether at least 90% of the changes in `values` have the same direction."""
    signs = np.sign(np.diff(values))
    return bool(abs(signs.sum()) >= 0.8 * np.abs(signs).sum())


def _iter_time_columns(
    dataset: Dataset, cells: pd.DataFrame, types: ColumnTypes
) -> Iterator[TimeCandidate]:
    """Yield each column of `dataset` that may be the time, given its `cells` and `types`."""
    for column in dataset.columns:
        name = column.name
        column_type = types[name]
        words = set(split_name(name))
        has_time_name = bool(words & {*TIME_WORDS, "at"}) and words <= TIME_WORDS | EVENT_WORDS
        is_clock = column_type.parse_options.get("date_format", "").startswith(("%H", "%I"))
        is_date = column_type.role is Role.DATE and not is_clock
        is_period = column_type.role is Role.NUMBER and (has_time_name or words & PERIOD_WORDS)
        has_other_role = column.role in (Role.TARGET, Role.GROUPS, Role.WEIGHT)
        if has_other_role or BIRTH_PATTERN.search(name) or not (is_date or is_period):
            continue
        time = column_type.to_times(cells[name])
        valid_times = time[~np.isnan(time)]
        times, counts = np.unique(valid_times, return_counts=True)
        if len(times) < MIN_PANEL_PERIODS or len(valid_times) < MIN_VALID_FRACTION * len(time):
            continue
        steps = np.diff(times)
        is_even = bool((np.abs(steps / np.median(steps) - 1) < 0.11).mean() >= 0.75)
        if is_date:
            is_balanced = is_even and bool(counts.std() < counts.mean() / 9)
            requires_panel = len(times) < MIN_DISTINCT_DATES
            orders_rows = has_time_name or is_sorted(valid_times) or is_balanced
        else:
            is_regular = is_sorted(valid_times) and (is_even or "timestamp" in words)
            orders_rows = has_time_name and is_regular and len(times) >= MIN_DISTINCT_NUMBERS
            requires_panel = not orders_rows
        yield TimeCandidate((name,), time, orders_rows and not requires_panel, requires_panel)


def _iter_calendars(
    dataset: Dataset, cells: pd.DataFrame, types: ColumnTypes
) -> Iterator[TimeCandidate]:
    """Yield each time of `dataset` that spans several columns, such as a year and a month."""
    names_by_event: dict[frozenset[str], dict[str, str]] = defaultdict(dict)
    for column in dataset.columns:
        words = frozenset(split_name(column.name))
        units = words & UNIT_BY_WORD.keys()
        is_eligible = column.role is not Role.TARGET and not BIRTH_PATTERN.search(column.name)
        if len(units) == 1 and is_eligible:
            names_by_event[words - units][UNIT_BY_WORD[min(units)]] = column.name
    for event, name_by_unit in names_by_event.items():
        for calendar in filter(set(name_by_unit).issuperset, CALENDARS):
            names = tuple(name_by_unit[unit] for unit in calendar)
            time = np.zeros(len(cells))
            for unit, name in zip(calendar, names, strict=True):
                low, high = UNIT_RANGES[unit]
                part = _parse_date_part(cells[name], types[name])
                time = time * (high + 1) + np.where((part >= low) & (part <= high), part, np.nan)
            valid_times = time[~np.isnan(time)]
            is_complete = len(valid_times) >= MIN_VALID_FRACTION * len(time)
            if is_complete and len(pd.unique(valid_times)) >= MIN_DISTINCT_DATES:
                orders_rows = event <= TIME_WORDS | EVENT_WORDS or is_sorted(valid_times)
                yield TimeCandidate(names, time, orders_rows)
                break


def _parse_date_part(cells: pd.Series, column_type: ColumnType) -> np.ndarray:
    """Parse `cells` such as 3, "March" or "Q1" as numbers."""
    if column_type.role is Role.NUMBER:
        return convert_numbers(cells, column_type.parse_options)
    text = cells.astype("str").str.strip().str.lower()
    numbers = pd.to_numeric(text.str.lstrip("qw"), errors="coerce")
    return numbers.fillna(text.str[:3].map(MONTH_NUMBERS)).to_numpy(float)


def _is_autocorrelated(
    dataset: Dataset, time: np.ndarray, name: str, groups: np.ndarray | None, orders_rows: bool
) -> bool:
    """Return whether the target of `dataset` is autocorrelated in `time`, the column `name`."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(time)))
    rows = rows[np.argsort(time[rows], kind="stable")]
    if groups is not None:  # a split by group handles the correlation within a group
        rows = rows[~pd.DataFrame({"group": groups[rows], "time": time[rows]}).duplicated()]
    if len(rows) > MAX_SAMPLE_ROWS:
        blocks = np.array_split(rows, SAMPLE_BLOCK_COUNT)
        rows = np.concatenate([block[: MAX_SAMPLE_ROWS // SAMPLE_BLOCK_COUNT] for block in blocks])
    if len(rows) < MIN_ROW_COUNT:
        return False
    residuals = compute_residuals(dataset, rows, name)
    if orders_rows:
        signals = [residuals, encode_target(dataset, rows)]
    else:  # a hire date has a smooth effect through seniority, but only a series fluctuates
        signals = [remove_trend(residuals, TREND_DEGREE)]
    if groups is not None and 2 * len(pd.unique(groups[rows])) <= len(rows):
        signals = [subtract_group_means(groups[rows], signal) for signal in signals]
    min_icc = MIN_ICC if orders_rows else MIN_DETRENDED_ICC
    positions = np.arange(len(rows))
    windowings = (positions // SHORT_WINDOW_SIZE, positions * LONG_WINDOW_COUNT // len(rows))
    return any(
        compute_icc(windows, signal) >= min_icc for signal in signals for windows in windowings
    )
