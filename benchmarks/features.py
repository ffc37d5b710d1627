"""Times each feature through the command line and from Python, on a small and a large table.

python -m benchmarks.features [ROWS ...]

The tables have 20 numbers, a small and a large category, a date and free text. Each column of the
result has its own store. Python's calls come from one process, as in a notebook.
"""

import sys
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import harness
from benchmarks.timing import (
    HARNESS,
    create_work_directory,
    make_table,
    measure_process,
    print_header,
    print_row,
    time_call,
)

ROWS = (1_000, 20_000)


class Call(NamedTuple):
    verb: str
    arguments: tuple[str, ...]
    options: dict[str, Any]
    then: Callable[[Any], object] | None = None  # in Python, it stands for the options

    def to_command(self) -> list[str]:
        flags = ([f"--{k}"] if v is True else [f"--{k}", v] for k, v in self.options.items())
        return [self.verb, *self.arguments, *(word for flag in flags for word in flag)]

    def call_api(self) -> None:
        options = {} if self.verb in ("compare", "gc") else {"quiet": True}
        verb = partial(getattr(harness, self.verb), *self.arguments, **options)
        if self.then:
            self.then(verb())
        else:
            verb(**self.options)


def make_sweep_call(name: str, *overrides: str, verb: str = "run", **options: Any) -> Call:
    options = {"data": "old.parquet", "target": "y"} | options
    return Call(verb, (f"name={name}", "dataset.name=table", *overrides), options)


def make_clustering_call(algorithm: str) -> Call:
    return make_sweep_call(algorithm, f"algorithm={algorithm}", "dataset.drop=[note,shop]")


FEATURES = {
    "`auto`": make_sweep_call("auto", "recommend=best"),
    "`budget=15`": make_sweep_call("budget", "budget=15"),
    "`lightgbm`": make_sweep_call("lightgbm", "algorithm=lightgbm"),
    "`logistic`, `tree` and their `blend`": make_sweep_call(
        "blend", "algorithm=logistic,tree,blend"
    ),
    "`search=race`, 8 trees": make_sweep_call(
        "race", "algorithm=tree", "algorithm.max_depth=range(2,10)", "search=race"
    ),
    "`split=nested`": make_sweep_call("nested", "algorithm=logistic", "split=nested"),
    "`calibrate=true`": make_sweep_call("calibrated", "algorithm=logistic", "calibrate=true"),
    "`--test`": make_sweep_call("given", "algorithm=logistic", test="new.parquet"),
    "`gaussian_mixture`": make_clustering_call("gaussian_mixture"),
    "`compare --metric mcc`": Call("compare", ("auto",), {"metric": "mcc"}),
    "`compare --html`": Call("compare", ("auto",), {"html": "report.html"}, lambda c: c.html()),
    "`compare --figures`": Call(
        "compare", ("auto",), {"figures": "pdf"}, lambda c: c.save_figures("pdf")
    ),
    "`show --by`": Call("show", ("auto",), {"by": "region"}),
    "`predict`, with drift": Call("predict", ("auto", "new.parquet"), {}),
    "`evaluate --by`": Call("evaluate", ("auto", "new.parquet"), {"by": "region"}),
    "`evaluate --against`": Call("evaluate", ("auto", "new.parquet"), {"against": "lightgbm"}),
    "`export --probabilities`": Call("export", ("auto",), {"out": "model", "probabilities": True}),
    "`check --update`": make_sweep_call("gate", "algorithm=logistic", verb="check", update=True),
    "`check` on changed data": make_sweep_call(
        "gate", "algorithm=logistic", verb="check", data="all.parquet"
    ),
    "`gc --delete`": Call("gc", (), {"delete": True}),
}


def make_mixed_table(rows: int) -> pd.DataFrame:
    table, random = make_table(rows, 20), np.random.default_rng(0)
    words = np.array([f"w{number:x}ord" for number in range(3000)])
    word_indices = (random.zipf(1.3, (rows, 12)) + table.y.to_numpy()[:, None]) % len(words)
    return table.assign(
        region=random.choice(["north", "south", "east", "west"], rows),
        shop=[f"s{number}" for number in random.integers(rows // 10, size=rows)],
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1500, size=rows), "D"),
        note=[" ".join(row) for row in words[word_indices]],
    )


def write_tables(directory: Path, rows: int) -> None:
    table = make_mixed_table(rows + rows // 4)
    for name, part in {"old": table[:rows], "new": table[rows:], "all": table}.items():
        part.to_parquet(directory / f"{name}.parquet")


def time_features(rows: int, in_python: bool) -> list[float]:
    with create_work_directory() as directory, chdir(directory):
        write_tables(directory, rows)
        harness.run("algorithm=dummy", "name=warm", quiet=True)
        return [
            time_call(
                call.call_api
                if in_python
                else partial(measure_process, directory, *HARNESS, *call.to_command())
            )
            for call in FEATURES.values()
        ]


if __name__ == "__main__":
    columns = {
        f"{rows:,} rows, {'Python' if in_python else 'command'}": time_features(rows, in_python)
        for rows in map(int, sys.argv[1:] or ROWS)
        for in_python in (False, True)
    }
    print_header("", *columns)
    for feature, *times in zip(FEATURES, *columns.values(), strict=True):
        print_row(feature, *(f"{seconds:.1f}" for seconds in times))
