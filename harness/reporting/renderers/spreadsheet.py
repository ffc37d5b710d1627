"""Renders CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

_FORMULA_PREFIX = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def render_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV without the index, with an apostrophe before any formula.

    >>> print(render_csv(pd.DataFrame({"label": ["=1+1", "-2"], "score": [-0.5, 1.0]})), end="")
    label,score
    '=1+1,-0.5
    -2,1.0
    """
    header = [f"'{name}" if _is_formula(name) else name for name in table.columns]
    escaped = table.set_axis(header, axis="columns")
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            column = table.iloc[:, index].astype(object)
            formulas = {cell: f"'{cell}" for cell in column.unique() if _is_formula(cell)}
            if formulas:
                escaped.isetitem(index, column.mask(column.isin(formulas), column.map(formulas)))
    return escaped.to_csv(index=False, lineterminator="\n")


def _is_formula(cell: Any) -> bool:
    return bool(
        isinstance(cell, str) and _FORMULA_PREFIX.match(cell) and not _NUMBER.fullmatch(cell)
    )
