"""The rows of `benchmarks.speed` for a mixed grid of 96 jobs, on tables of several shapes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from benchmarks.peers import mixed_search
from benchmarks.timing import (
    HARNESS,
    PYTHON,
    create_work_directory,
    measure_process,
    print_row,
    query_store,
    read_metric_values,
)

_TARGET = 1.5  # times as fast as GridSearchCV
# The scaled features differ in their last bits, which can move a tie or a solver's steps.
_TOLERANCE = 2e-3
BEST_TEST_SCORE_QUERY = """
    SELECT test.value FROM latest_metrics val JOIN latest_metrics test USING (run_uuid)
    WHERE val.key = ? AND test.key = ? ORDER BY val.value DESC LIMIT 1
"""


def make_clusters(rows: int, columns: int, classes: int = 2) -> pd.DataFrame:
    """Several overlapping clusters to a class, so that no straight line does well."""
    informative = min(columns, 8)
    X, y = make_classification(
        rows,
        columns,
        n_informative=informative,
        n_redundant=0,
        n_classes=classes,
        n_clusters_per_class=4,
        weights=[0.7] if classes == 2 else None,
        flip_y=0.03,
        random_state=0,
    )
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def make_categorical_table(rows: int) -> pd.DataFrame:
    table = make_clusters(rows, 24, classes=3)
    for name in table.columns[:6]:
        table[name] = pd.qcut(table[name], 5, labels=list("abcde")).astype(str)
    return table


def make_friedman_table(rows: int) -> pd.DataFrame:
    X, y = make_friedman1(rows, 10, noise=1.0, random_state=0)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@dataclass(frozen=True)
class Table:
    shape: str
    make: Callable[[int], pd.DataFrame]
    rows: int
    metric: str
    race_target: float = 4


TABLES = {
    "mixed": Table("5, two classes", lambda rows: make_clusters(rows, 5), 5_400, "roc_auc"),
    "mixed-long": Table(
        "8, two classes", lambda rows: make_clusters(rows, 8), 20_000, "roc_auc", 8
    ),
    "mixed-wide": Table(
        "24, 6 categorical, three classes", make_categorical_table, 3_000, "balanced_accuracy"
    ),
    "mixed-regression": Table("10, regression", make_friedman_table, 4_000, "r2"),
}


def time_mixed_grid(name: str, rows: int | None = None) -> None:
    """Print a row for each of halving, harness and its race, beside GridSearchCV."""
    table = TABLES[name]
    rows = rows or table.rows
    with create_work_directory() as directory:
        file = directory / "table.parquet"
        table.make(rows).to_parquet(file)
        peer_seconds, peer = _time_peer("grid", file, table.metric)
        runs = {
            "harness": (_time_harness(file, table.metric), _TARGET),
            "harness, search=race": (
                _time_harness(file, table.metric, "search=race"),
                table.race_target,
            ),
            "HalvingGridSearchCV": (_time_peer("halving", file, table.metric), None),
        }
    for tool, ((seconds, scores), target) in runs.items():
        ratio = peer_seconds / seconds
        print_row(
            f"mixed grid on {rows:,} x {table.shape}: {tool}",
            f"{seconds:.1f} s, test {table.metric} {scores['test']:.4f}",
            f"{peer_seconds:.1f} s, {peer['test']:.4f}",
            f"{ratio:.1f} times as fast",
            *((f"{target:g}", "met" if ratio >= target else "MISSED") if target else ("", "")),
        )
    difference = np.abs(np.sort(runs["harness"][0][1]["val"]) - np.sort(peer["val"])).max()
    if difference > _TOLERANCE:
        raise SystemExit(f"{name}: the scores differ from GridSearchCV's by up to {difference}")


def _time_peer(kind: str, file: Path, metric: str) -> tuple[float, dict]:
    measured = measure_process(file.parent, *PYTHON, mixed_search.__file__, kind, file, metric)
    return measured.seconds, json.loads(measured.output)


def _time_harness(file: Path, metric: str, *overrides: str) -> tuple[float, dict]:
    grid = mixed_search.GRID
    command = ["--data", file, "--target", "y", f"algorithm={','.join(grid)}", "artifacts=best"]
    for algorithm, axes in grid.items():
        command += [f"grid.{algorithm}.{k}={','.join(map(str, v))}" for k, v in axes.items()]
    with create_work_directory() as directory:
        seconds = measure_process(directory, *HARNESS, "run", *command, *overrides).seconds
        (test,) = query_store(directory, BEST_TEST_SCORE_QUERY, f"val_{metric}", f"test_{metric}")
        return seconds, {"val": read_metric_values(directory, f"val_{metric}"), "test": test}
