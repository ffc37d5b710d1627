"""Locates a table's header and its first data row among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise, zip_longest
from statistics import median
from typing import NamedTuple

from harness.core.errors import InputError
from harness.data.options import DatasetOptions
from harness.estimators.preprocessing.value_parsing import (
    MISSING_MARKERS,
    fold_label,
    normalize_width,
)

type Row = Sequence[str]

HEAD_ROWS = 200
MAX_HEADER_ROWS = 3
MIN_BODY_ROWS = 20  # to recognize a second header row by its values
MAX_NUMBER_CHARACTERS = 400
NUMBER_PATTERN = re.compile(
    r"[-+\u2212($€£¥ ]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%$€£ ]*|\d{1,4}([-/])\d\d?\2\d+"
)
# Survey tools write these in the row below the questions.
SURVEY_MARKER_PATTERN = re.compile(r'Response|Open-Ended Response|\{"ImportId":.*')
NON_VALUES = frozenset((*MISSING_MARKERS, "inf", "-inf", "infinity", "-infinity"))


class Layout(NamedTuple):
    data_start: int  # index of the first data row
    names: Row  # empty if there is no header
    notes: list[str]


def find_layout(
    rows: Sequence[Row],
    line_numbers: Sequence[int],
    options: DatasetOptions,
    expected_names: Collection[str],
) -> Layout:
    """Find the header in `rows`, which start on `line_numbers`, by `expected_names` or its cells.

    `options.header` overrides the detection.
    """
    if isinstance(options.header, bool | None):
        top, has_header = _find_first_row(rows, options.header, expected_names)
    elif options.header in line_numbers:
        top = line_numbers.index(options.header)
        has_header = True
    else:
        raise InputError(
            f"dataset.header: no row starts on line {options.header}.", code="invalid-value"
        )
    data_start = top + int(has_header)
    if options.header is None and _is_second_header_row(rows, top, expected_names):
        data_start = top + 1
        top -= 1

    names: Row = ()
    notes = []
    if data_start > top:
        names = rows[top]
        data_start = max(data_start, top + _count_header_rows(rows[top:]))
    if data_start > top + 1:
        names = _merge_header_rows(rows[top], rows[top + 1])
        notes.append(f"The header takes {data_start - top} rows, from line {line_numbers[top]}.")
    if title_count := sum(map(any, rows[:top])):
        notes.append(
            f"Skipped {title_count} line(s) above the table. To name the header's line, set "
            "dataset.header."
        )
    return Layout(data_start, names, notes)


def is_number_like(cell: str) -> bool:
    """Return whether `cell` is a number in any locale, an amount of money or a numeric date."""
    return len(cell) <= MAX_NUMBER_CHARACTERS and bool(
        NUMBER_PATTERN.fullmatch(normalize_width(cell))
    )


def is_word(cell: str) -> bool:
    return cell.lower() not in NON_VALUES and not is_number_like(cell)


def count_filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Return the indices of the columns of `rows` that mostly hold numbers or dates."""
    return [index for index in range(max(map(len, rows))) if _is_numeric_column(rows, index)]


def _is_numeric_column(rows: Sequence[Row], index: int) -> bool:
    values = _get_column_values(rows, index)
    return 5 * sum(map(is_number_like, values)) > 3 * len(values)


def _get_column_values(rows: Sequence[Row], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index].lower() not in NON_VALUES]


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("# ", "##", "// ", "sep="))


def _find_first_row(
    rows: Sequence[Row], has_header: bool | None, expected_names: Collection[str]
) -> tuple[int, bool]:
    """Return the index of the table's first row in `rows`, and whether that row is a header."""
    cell_counts = list(map(count_filled_cells, rows))
    nonempty_rows = list(filter(any, rows))
    body = nonempty_rows[len(nonempty_rows) // 2 :][:30]
    median_count = int(median(map(count_filled_cells, body)))
    numeric_indices = find_numeric_columns(body)
    candidates = [index for index, count in enumerate(cell_counts) if 2 * count > median_count]
    candidates = [index for index in candidates if not _is_comment(rows[index])] or candidates
    first = next(
        (index for index in candidates if _is_data_row(rows[index], numeric_indices)), candidates[0]
    )

    def rank_header(index: int) -> tuple[int, int]:
        """Prefer more words within the table's width, then a row after an empty one."""
        is_name = list(map(is_word, rows[index]))
        width = len(body[0])
        return sum(is_name[:width]) - 2 * sum(is_name[width:]), cell_counts[:index].count(0)

    if candidates[0] < first:
        header_index = max((index for index in candidates if index < first), key=rank_header)
        return header_index, has_header is not False
    if not numeric_indices:
        first = next((i for i in candidates if cell_counts[i] + 1 >= median_count), first)
    elif first and _is_comment(rows[first - 1]) and cell_counts[first - 1] >= median_count > 1:
        return first - 1, True
    if has_header is None:
        has_header = _is_header(rows[first], rows[first + 1 :], numeric_indices, expected_names)
    while not has_header and first and _is_data_row(rows[first - 1], numeric_indices):
        first -= 1
    return first, has_header


def _is_data_row(row: Row, numeric_indices: list[int]) -> bool:
    cells = [row[index] for index in numeric_indices if index < len(row)]
    return any(map(is_number_like, cells)) and not any(map(is_word, cells))


def _is_header(
    row: Row, body: Sequence[Row], numeric_indices: list[int], expected_names: Collection[str]
) -> bool:
    """Return whether `row`, whose types match those of `body`, is a header nevertheless."""
    words = {index: cell for index, cell in enumerate(row) if is_word(cell)}
    unique_words = [
        word
        for index, word in words.items()
        if not any(word in other[index : index + 1] for other in body)
    ]
    if any(word in expected_names for word in unique_words):
        return True
    if not numeric_indices:
        return 2 * len(unique_words) >= len(words)
    return (
        len(unique_words) == len(words)
        and _has_consecutive_integers(row)
        and not any(map(_has_consecutive_integers, body[:3]))
    )


def _has_consecutive_integers(row: Row) -> bool:
    """Return whether the numbers in `row` increase by 1, like years or an array's column labels."""
    numbers = list(filter(is_number_like, row))
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return False
    return all(right - left == 1 for left, right in pairwise(map(int, numbers)))


def _is_second_header_row(rows: Sequence[Row], index: int, expected_names: Collection[str]) -> bool:
    """Return whether `rows` has a survey's choices at `index`, below a sparser row of questions."""
    if index == 0 or count_filled_cells(rows[index - 1]) < 2:
        return False
    names = set(expected_names)
    if names.isdisjoint(rows[index]) and not names.isdisjoint(rows[index - 1]):
        return True
    return any(map(SURVEY_MARKER_PATTERN.fullmatch, rows[index]))


def _count_header_rows(rows: Sequence[Row]) -> int:
    """Count the header rows at the start of `rows`. The first row is one of them."""
    body = rows[MAX_HEADER_ROWS:]
    for count in range(min(MAX_HEADER_ROWS, len(rows)), 1, -1):
        for index, cell in enumerate(rows[count - 1]):
            if SURVEY_MARKER_PATTERN.fullmatch(cell) and cell not in _get_column_values(
                body, index
            ):
                return count
    count = 1
    if len(body) >= MIN_BODY_ROWS:
        while (
            count < MAX_HEADER_ROWS and rows[count] != rows[0] and _is_subheader(rows[count], body)
        ):
            count += 1
    return count


def _is_subheader(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has only words, and several that cannot be values of `body`."""
    if _is_comment(row) or any(map(is_number_like, row)):
        return False
    mismatch_count = 0
    for index, cell in enumerate(row):
        if not is_word(cell):
            continue
        counts = Counter(_get_column_values(body, index))
        if cell in counts and len(counts) > 1:
            return False
        is_categorical = len(counts) > 1 and min(counts.values()) > 2
        is_unseen = fold_label(cell) not in map(fold_label, counts)
        mismatch_count += is_unseen and (is_categorical or _is_numeric_column(body, index))
    return mismatch_count > 1


def _merge_header_rows(questions: Row, choices: Row) -> Row:
    """Name columns by `questions`. One that spans several columns gets their `choices` appended."""
    columns = [*zip_longest(questions, choices, fillvalue=""), ("", "")]
    names = []
    question = ""
    for (name, choice), (next_name, next_choice) in pairwise(columns):
        question = name or question
        is_spanning = not name or (next_choice and not next_name)
        names.append(f"{question}: {choice}".removeprefix(": ") if is_spanning and choice else name)
    return names
