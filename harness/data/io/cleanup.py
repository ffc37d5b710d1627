"""Removes the rows and columns of a file that are not data, such as totals, titles and units."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.data.io.header import (
    NON_VALUES,
    Row,
    count_filled_cells,
    find_numeric_columns,
    is_number_like,
    is_word,
)
from harness.data.io.raw import RawTable, build_no_rows_error, deduplicate_names
from harness.estimators.preprocessing.value_parsing import parse_numbers

TOTAL_PATTERN = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt)\b\W*", re.I)
MAX_FOOTER_ROWS = 10
MAX_CANDIDATE_ROWS = 1_000  # of repeated headers, and of comments
MAX_SUMMED_COLUMNS = 20


def build_table(
    body: pd.DataFrame, header: Row, line_numbers: np.ndarray, source: str, notes: list[str]
) -> RawTable:
    """Name the columns of `body` by `header`, if it is not empty, and remove what is not data.

    `line_numbers` locate the rows in the file `source`. Each removal is appended to `notes`.
    """
    width = body.shape[1]
    labels = [*header, *[""] * width][:width]
    indices = [
        index
        for index, label in enumerate(labels)
        if label.strip(",; ") or _has_values(body.iloc[:, index])
    ]
    if not indices or body.empty:
        raise build_no_rows_error(source)
    labels = [labels[index] for index in indices]
    if not header:  # an empty column between others keeps its position
        indices = list(range(indices[0], indices[-1] + 1))
        labels = list(map(str, range(len(indices))))
        notes.append(
            "Found no header, so columns go by position from 0. If the first row holds their "
            "names, set dataset.header=true."
        )
    elif len(indices) < width:
        notes.append(f"Left out {width - len(indices)} empty column(s) with no name.")
    if len(indices) < width:
        body = body.iloc[:, indices]

    is_data = np.ones(len(body), bool)
    for description, rows in _find_non_data_rows(body, labels).items():
        if len(rows):
            is_data[rows] = False
            first_line = line_numbers[min(rows)]
            notes.append(f"Left out {len(rows):,} {description}, first on line {first_line}.")
    if not is_data.all():
        body = body[is_data]
    names, name_notes = deduplicate_names(labels)
    return RawTable(
        body.reset_index(drop=True).set_axis(names, axis=1),
        source,
        (*notes, *name_notes),
        line_numbers=line_numbers[is_data],
        margins=(indices[0], width - 1 - indices[-1]),
    )


def _has_values(cells: pd.Series) -> bool:
    return bool(cells.dropna().drop_duplicates().astype("str").str.strip(",; \t").ne("").any())


def _get_row(body: pd.DataFrame, index: int) -> list[str]:
    return ["" if pd.isna(cell) else str(cell).strip() for cell in body.iloc[index]]


def _find_empty_rows(body: pd.DataFrame) -> np.ndarray:
    rows = np.arange(len(body))
    for index in range(body.shape[1]):
        cells = body.iloc[rows, index]
        is_empty = cells.isna()
        if cells.dtype.kind == "O":
            is_empty |= cells.astype("str").str.strip(" \t\x1a").eq("")
        rows = rows[is_empty.to_numpy()]
        if not len(rows):
            break
    return rows


def _find_non_data_rows(body: pd.DataFrame, labels: list[str]) -> dict[str, Sequence[int]]:
    """Return the indices of the non-data rows of `body` by description. `labels` is its header."""
    empty_rows = _find_empty_rows(body).tolist()
    filled_rows = np.setdiff1d(np.arange(len(body)), empty_rows, assume_unique=True)
    non_data_rows: dict[str, Sequence[int]] = {"empty row(s)": empty_rows}
    if len(filled_rows) < 2 or body.shape[1] < 2:
        return non_data_rows
    sample = [_get_row(body, row) for row in filled_rows[len(filled_rows) // 2 :][:5]]
    numeric_indices = find_numeric_columns(sample)

    if body.dtypes.iloc[0].kind == "O":
        first_cells = body.iloc[:, 0].astype("str").str.strip(" \ufeff")
        is_first_label = first_cells.eq(labels[0]) & (not labels[0].isdecimal())
        header_rows = [
            row
            for row in np.flatnonzero(is_first_label)[:MAX_CANDIDATE_ROWS]
            if _get_row(body, row)[1:] == labels[1:]
        ]
        comment_rows = [
            row
            for row in np.flatnonzero(first_cells.str.startswith(("# ", "##")))[:MAX_CANDIDATE_ROWS]
            if _is_remark(_get_row(body, row), numeric_indices)
        ]
        section_rows = _find_section_rows(body, filled_rows, header_rows, numeric_indices)
        non_data_rows |= {
            "repeat(s) of the header": header_rows,
            "comment(s)": comment_rows,
            "section title(s) or subtotal(s)": sorted(section_rows.difference(comment_rows)),
        }

    removed_rows = set[int]().union(*non_data_rows.values())
    first_row = filled_rows[0]
    if first_row not in removed_rows and _is_unit_row(_get_row(body, first_row), numeric_indices):
        non_data_rows["row of units below the header"] = [first_row]
    footer_rows = []
    for row in filled_rows[:0:-1][:MAX_FOOTER_ROWS]:
        if row not in removed_rows:
            if not _is_footer(body, row, numeric_indices):
                break
            footer_rows.append(row)
    return {**non_data_rows, "row(s) of totals or remarks at the end": footer_rows}


def _is_unit_row(row: Row, numeric_indices: list[int]) -> bool:
    """Return whether `row` has units at `numeric_indices`, or only underlines the header."""
    cells = [row[index] for index in numeric_indices]
    if cells and not "".join(row).strip("-="):
        return True
    word_count = sum(map(is_word, cells))
    has_only_units = 0 < word_count == sum(map(is_word, row)) and len(cells) < len(row)
    return not any(map(is_number_like, cells)) and (
        2 * word_count > len(cells) > 1 or has_only_units
    )


def _find_section_rows(
    body: pd.DataFrame,
    filled_rows: np.ndarray,
    header_rows: Sequence[int],
    numeric_indices: list[int],
) -> set[int]:
    """Return the indices of the titles and subtotals between the sections of `body`.

    `filled_rows` are the rows that are not empty, `header_rows` those that repeat the header, and
    `numeric_indices` the columns of numbers or dates.
    """
    single_cell_rows = np.intersect1d(
        _find_empty_rows(body.iloc[:, 1:]), filled_rows, assume_unique=True
    )
    section_rows = set[int]()
    for end in filled_rows.searchsorted(header_rows):
        for row in filled_rows[:end][::-1][:MAX_FOOTER_ROWS]:
            cells = _get_row(body, row)
            is_title = row in single_cell_rows or _is_remark(cells, numeric_indices)
            if not (is_title or TOTAL_PATTERN.fullmatch(cells[0])):
                break
            section_rows.add(row)
    # Without a repeated header, a title must differ in type from the first column's values, or
    # follow an empty row. The first and last rows have separate rules.
    inner_rows = np.setdiff1d(single_cell_rows, filled_rows[[0, -1]], assume_unique=True)
    if 0 not in numeric_indices:
        inner_rows = inner_rows[~np.isin(inner_rows - 1, filled_rows)]
    if body.shape[1] > 2 and 2 * len(inner_rows) < len(filled_rows):
        is_title = body.iloc[inner_rows, 0].astype("str").str.strip().map(is_word).to_numpy(bool)
        section_rows.update(inner_rows[is_title])
    return section_rows


def _is_remark(row: Row, numeric_indices: list[int]) -> bool:
    """Return whether `row` has text in its first few cells, and is otherwise empty."""
    count = count_filled_cells(row)
    has_numbers = any(is_number_like(row[index]) for index in numeric_indices)
    return 2 * count <= len(row) and all(row[:count]) and is_word(row[0]) and not has_numbers


def _is_footer(body: pd.DataFrame, row_index: int, numeric_indices: list[int]) -> bool:
    row = _get_row(body, row_index)
    first_value = next(filter(None, row), "")
    if TOTAL_PATTERN.fullmatch(first_value):
        is_footer = row.index(first_value) in numeric_indices or _is_total(
            body, row_index, numeric_indices
        )
    else:
        is_prose = " " in first_value or 0 in numeric_indices or not re.search(r"\w", first_value)
        is_footer = is_prose and _is_remark(row, numeric_indices)
    return is_footer and bool(body.iloc[:, 0].eq(first_value).sum() <= 1)


def _is_total(body: pd.DataFrame, row_index: int, numeric_indices: list[int]) -> bool:
    """Return whether the row at `row_index` of `body` aggregates the previous rows.

    Otherwise a complete row that is labelled "Total" is data, such as the company of that name.
    """
    for index, cell in enumerate(_get_row(body, row_index)):
        if cell.lower() in NON_VALUES and body.iloc[:row_index, index].notna().mean() > 0.9:
            return True
    mean_indices = set()
    for index in numeric_indices[:MAX_SUMMED_COLUMNS]:
        text = body.iloc[: row_index + 1, index].astype("string")
        text = text.str.replace(r"[^\d.,eE+-]", "", regex=True)
        for decimal in ".,":
            *previous_values, total = parse_numbers(text, {"decimal": decimal})[0]
            values = pd.Series(previous_values).dropna()
            is_sum = total and np.isclose(total, values.sum(), rtol=1e-3)
            if is_sum or (len(values) > 4 and abs(total) > len(values) / 2 * values.abs().max()):
                return True
            if np.isclose(total, values.mean(), rtol=5e-3):
                mean_indices.add(index)
    return len(mean_indices) == len(numeric_indices) > 0
