"""Times whole processes, and reads their stores without going through the product."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil
from sklearn.datasets import make_classification

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)

HARNESS = (str(Path(sys.executable).with_name("harness")),)
PYTHON = (sys.executable,)
SMALL_JOBS = (
    "dataset=iris,wine,breast_cancer",
    "algorithm=knn,logistic",
    "grid.knn.n_neighbors=range(1,21)",
    "grid.logistic.C=range(1,21)",
    "artifacts=all",  # as the peers log every model
)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    output: str
    driver_bytes: int = 0  # at their peaks
    all_bytes: int = 0


@contextmanager
def create_work_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def measure_process(directory: Path, *command: object, memory: bool = False) -> Measurement:
    """With `memory`, it also samples the processes' memory, counting shared pages once."""
    driver_bytes = all_bytes = 0
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=directory, stdout=stdout, stderr=stderr
        )
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                driver = psutil.Process(process.pid)
                processes = [driver, *driver.children(recursive=True)]
                driver_bytes = max(driver_bytes, driver.memory_info().rss)
                all_bytes = max(all_bytes, sum(p.memory_full_info().pss for p in processes))
            time.sleep(0.2)
        exit_code = process.wait()
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if exit_code:
            raise SystemExit(f"{command} ended with {exit_code}:\n{stderr.read()[-3000:]}")
        return Measurement(seconds, stdout.read(), driver_bytes, all_bytes)


def time_call(call: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start_time


def query_store(directory: Path, sql: str, *values: object) -> list[float]:
    with closing(sqlite3.connect(directory / "mlruns" / "mlflow.db")) as connection:
        return [row[0] for row in connection.execute(sql, values)]


def read_metric_values(directory: Path, metric: str) -> list[float]:
    return query_store(directory, "SELECT value FROM latest_metrics WHERE key = ?", metric)


def make_table(rows: int, columns: int, classes: int = 2) -> pd.DataFrame:
    X, y = make_classification(
        rows, columns, n_informative=10, n_classes=classes, n_clusters_per_class=1, random_state=0
    )
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))
