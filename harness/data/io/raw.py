"""A table as it was read from its source, before type inference."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from harness.core.errors import InputError, suggest_choice
from harness.data.io.limits import check_frame
from harness.data.options import match_name
from harness.estimators.preprocessing.value_parsing import normalize_column_name


@dataclass(frozen=True, eq=False)
class RawTable:
    """Untyped cells with unique string column names, indexed by position among the data rows."""

    cells: pd.DataFrame
    source: str
    notes: tuple[str, ...] = ()
    target: str | None = None  # as declared by the source
    is_curated: bool = False  # bundled, generated or inline: every column is a feature
    categorical: frozenset[str] = frozenset()  # as declared by the source
    separator: str | None = None
    decimal: str = "."  # of the columns that are already parsed as numbers
    line_numbers: Any = None  # of each row in the file
    margins: tuple[int, int] = (0, 0)  # counts of empty columns removed on the left and right
    short_row_lengths: Mapping[int, int] = field(default_factory=dict)  # by row index

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, source: str, notes: tuple[str, ...] = (), **fields: Any
    ) -> Self:
        """Wrap `frame` without modifying it. A named or datetime index becomes a column."""
        check_frame(source, frame)
        has_data_index = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
        has_conflict = any(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=has_conflict or not has_data_index)
        names, name_notes = deduplicate_names(frame.columns)
        return cls(frame.set_axis(names, axis=1), source, (*notes, *name_notes), **fields)

    def format_location(self, row_index: int) -> str:
        if self.line_numbers is None:
            return f"{self.source}, row {row_index}"
        return f"{self.source}, line {self.line_numbers[row_index]}"

    def resolve_column(self, query: Any) -> str:
        """Return the name of the column that has `query` as its name or zero-based position."""
        names = self.cells.columns
        if (name := match_name(query, names)) is not None:
            return name
        if is_position(query):
            if -len(names) <= int(query) < len(names):
                return names[int(query)]
            hint = f"Positions run from 0 to {len(names) - 1}."
        elif names[0] == "0":
            hint = "It has no header, so give a position from 0, or set dataset.header=true."
        else:
            hint = suggest_choice(query, names)
        raise InputError(f"{self.source} has no column '{query}'. {hint}", code="unknown-column")


def is_position(query: Any) -> bool:
    return str(query).removeprefix("-").isdecimal()


def build_no_rows_error(source: str) -> InputError:
    return InputError(f"{source} has no rows of data.", code="no-rows")


def deduplicate_names(labels: Iterable[Any]) -> tuple[list[str], tuple[str, ...]]:
    """Name columns by `labels` as `pandas.read_csv` does. Also return a note on any duplicates."""
    names = [
        normalize_column_name(label) or f"Unnamed: {index}" for index, label in enumerate(labels)
    ]
    used_names = set(names)
    suffixes = Counter[str]()
    new_names = []
    for index in pd.Index(names).duplicated().nonzero()[0]:
        base_name = names[index]
        while names[index] in used_names:
            suffixes[base_name] += 1
            names[index] = f"{base_name}.{suffixes[base_name]}"
        used_names.add(names[index])
        new_names.append(names[index])
    if not new_names:
        return names, ()
    return names, (f"Repeated column names were numbered: {', '.join(new_names[:10])}.",)
