"""Read the index of a suite: a CSV file with the name and target of each table."""

import csv
from collections import Counter
from pathlib import Path

from harness.config.request import TableSource
from harness.core.dataset import Task
from harness.core.errors import InputError, suggest_choice

TASK_BY_LABEL = {
    **dict.fromkeys(("binary", "multiclass"), Task.CLASSIFICATION.value),
    **{task.value: task.value for task in Task if task is not Task.DECOMPOSITION},
}


def read_suite(index: Path) -> list[TableSource]:
    """Return the tables in `index`. Paths are relative to it, and unknown columns are ignored."""
    try:
        with index.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            header = [name.strip().lower() for name in reader.fieldnames or ()]
            reader.fieldnames = header
            rows = [{name: row[name].strip() for name in header} for row in reader]
    except (OSError, UnicodeError, csv.Error) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(
            f"Cannot read the suite index {index}: {reason}.", code="unreadable-suite"
        ) from None
    rows = [row for row in rows if any(row.values())]
    if not rows or not {"name", "target"} <= set(header):
        raise _create_error(index, "expected a header with name and target, and a row per table.")
    for name, count in Counter(row["name"] for row in rows).items():
        if count > 1 or not name:
            raise _create_error(index, f"each name must be unique and non-empty, got '{name}'.")
    return [_parse_row(row, index) for row in rows]


def get_suite_name(index: Path) -> str:
    """Return the stem of `index`, or the name of its directory if the stem is "index"."""
    if index.stem == "index":
        return index.resolve().parent.name or "suite"
    return index.stem or "suite"


def _parse_row(row: dict[str, str], index: Path) -> TableSource:
    name = row["name"]
    task = row.get("task", "").lower()
    if task and task not in TASK_BY_LABEL:
        hint = suggest_choice(task, TASK_BY_LABEL)
        raise _create_error(index, f"the task of {name} cannot be '{task}'. {hint}")
    if not row["target"] and task != Task.CLUSTERING:
        raise _create_error(index, f"{name} needs a target, or the task clustering.")
    return TableSource(
        name,
        path=str(index.parent / (row.get("path") or _find_table_file(index, name))),
        target=row["target"] or None,
        task=TASK_BY_LABEL.get(task),
        test=str(index.parent / row["test"]) if row.get("test") else None,
        metric=row.get("metric") or None,
    )


def _find_table_file(index: Path, name: str) -> str:
    """Return the file `name`.* in the directory of `index`, preferring a.csv to a.test.csv."""
    file_names = sorted(
        path.name
        for path in index.parent.iterdir()
        if path.name.startswith(f"{name}.") and path != index
    )
    matches = [file_name for file_name in file_names if get_file_stem(file_name) == name]
    matches = matches or file_names
    if len(matches) != 1:
        raise _create_error(
            index,
            f"{name} needs one file {name}.* in the same directory, found "
            f"{', '.join(matches) or 'none'}. Specify the file in a column named path.",
        )
    return matches[0]


def get_file_stem(path: str | Path) -> str:
    """Return the name of `path` without its extension and any .gz."""
    return Path(Path(path).name.removesuffix(".gz")).stem


def _create_error(index: Path, message: str) -> InputError:
    return InputError(f"{index}: {message}", code="invalid-suite")
