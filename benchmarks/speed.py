"""Times harness beside its peers: whole processes, on all cores, with a fresh store.

python -m benchmarks.speed [ROW ...]

A mixed grid takes another number of rows as in `mixed:600`.
"""

import json
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.mixed import TABLES, time_mixed_grid
from benchmarks.timing import (
    HARNESS,
    PYTHON,
    SMALL_JOBS,
    create_work_directory,
    make_table,
    measure_process,
    print_header,
    print_row,
    read_metric_values,
)

PEERS = Path(__file__).parent.resolve() / "peers"
IMPORT = (*PYTHON, "-c", "import mlflow, sklearn")
REPEATS = 3  # the median, for the rows that take seconds


def compare_with_peer(
    workload: str,
    arguments: Sequence[object],
    peer: Sequence[object],
    target: float,
    metric: str = "val_accuracy",
    tolerance: float = 1e-9,
) -> None:
    with create_work_directory() as directory:
        seconds = measure_process(directory, *HARNESS, "run", *arguments).seconds
        scores = read_metric_values(directory, metric)
    with create_work_directory() as directory:
        peer_result = measure_process(directory, *PYTHON, PEERS / str(peer[0]), *peer[1:])
        peer_scores = (
            read_metric_values(directory, metric)
            if (directory / "mlruns").exists()
            else json.loads(peer_result.output)
        )
    difference = np.abs(np.sort(scores) - np.sort(peer_scores)).max()
    if difference > tolerance:
        raise SystemExit(f"{workload}: the scores differ from the peer's by up to {difference}")
    ratio = peer_result.seconds / seconds
    if target > 1:
        print_result(
            workload,
            seconds,
            peer_result.seconds,
            f"{ratio:.1f} times as fast",
            f"{target:g}",
            ratio >= target,
        )
    else:
        report_time_limit(workload, seconds, peer_result.seconds, 1 / target)


def report_time_limit(workload: str, seconds: float, peer_result: float, limit: float) -> None:
    ratio = seconds / peer_result
    print_result(
        workload,
        seconds,
        peer_result,
        f"{ratio:.2f} times its time",
        f"at most {limit:g}",
        ratio <= limit,
    )


def print_result(
    workload: str, seconds: float, peer_result: float, ratio: str, target: str, is_met: bool
) -> None:
    print_row(
        workload,
        f"{seconds:.2f} s",
        f"{peer_result:.2f} s",
        ratio,
        target,
        "met" if is_met else "MISSED",
    )


def measure_median_seconds(directory: Path, *command: object) -> float:
    return statistics.median(measure_process(directory, *command).seconds for _ in range(REPEATS))


def time_small_jobs(seeds: int, target: float) -> None:
    grid = [*SMALL_JOBS[:2], "value=range(1,21)", f"split_seed=range({seeds})"]
    arguments = [*SMALL_JOBS, *([f"split.seed=range({seeds})"] if seeds > 1 else [])]
    compare_with_peer(
        f"{120 * seeds:,} small jobs", arguments, ["hydra_mlflow.py", "-m", *grid], target
    )


def time_churn() -> None:
    file = Path(os.environ["HARNESS_DATA"], "Telco-Customer-Churn.csv").resolve()
    arguments = ["--data", file, "--target", "Churn", "algorithm=logistic", "artifacts=none"]
    arguments.append("algorithm.C=logspace(-3,3,60)")
    # The solver stops within its tolerance, where the last bits of the input can move a row.
    compare_with_peer(
        "churn, 60 values of C", arguments, ["grid_search.py", "churn", file], 3, tolerance=1e-3
    )


def time_forests() -> None:
    arguments = ["dataset=digits", "algorithm=random_forest", "artifacts=none"]
    arguments += ["algorithm.n_estimators=range(50,401,50)", "algorithm.max_depth=6,12"]
    compare_with_peer("digits, 16 forests", arguments, ["grid_search.py", "digits"], 2.5)


def time_keras() -> None:
    arguments = ["algorithm=keras_mlp", "split=holdout", "algorithm.epochs=200"]
    arguments += [
        "algorithm.layers=[10,10],[16],[32,16]",
        "algorithm.learning_rate=0.001,0.003,0.01,0.03",
    ]
    # The two draw other starting weights; the tests show equal training from equal ones.
    compare_with_peer(
        "12 Keras jobs", arguments, ["keras_fit.py"], 5, "test_accuracy", tolerance=0.15
    )


def time_heavy_jobs() -> None:
    with create_work_directory() as data:
        file = data / "large.parquet"
        make_table(200_000, 50).to_parquet(file)
        arguments = ["--data", file, "--target", "y", "algorithm=tree", "preprocess=raw"]
        arguments.append("algorithm.max_depth=range(1,9)")
        compare_with_peer(
            "8 heavy jobs on 200,000 x 50", arguments, ["bare_fits.py", file], 1 / 1.1
        )


def time_reused_sweep() -> None:
    with create_work_directory() as directory:
        measure_process(directory, *HARNESS, "run", *SMALL_JOBS)
        seconds = measure_median_seconds(directory, *HARNESS, "run", *SMALL_JOBS)
        report_time_limit(
            "the finished 120 jobs again", seconds, measure_median_seconds(directory, *IMPORT), 2
        )


def time_dry_run() -> None:
    datasets = "iris,wine,breast_cancer,digits,moons,circles,classification,random_labels"
    datasets += ",scaled_blobs,signal_in_noise"
    algorithms = (
        "dummy,logistic,logistic_gd,knn,svm,naive_bayes,tree,random_forest,gradient_boosting,mlp"
    )
    sweep = [f"dataset={datasets}", f"algorithm={algorithms}", "seed=range(100)"]
    with create_work_directory() as directory:
        seconds = measure_median_seconds(directory, *HARNESS, "run", "--dry-run", *sweep)
        report_time_limit(
            "--dry-run of 10,000 jobs", seconds, measure_median_seconds(directory, *IMPORT), 3
        )


def time_help() -> None:
    with create_work_directory() as directory:
        for verb in ("--help", "list"):
            seconds = measure_median_seconds(directory, *HARNESS, verb)
            verdict = "met" if seconds < 0.5 else "MISSED"
            print_row(f"harness {verb}", f"{seconds:.2f} s", "", "", "under 0.5 s", verdict)


ROWS: dict[str, Callable[..., None]] = {
    "small": lambda: time_small_jobs(1, 5),
    "many": lambda: time_small_jobs(10, 10),
    "churn": time_churn,
    "forests": time_forests,
    "keras": time_keras,
    **{name: partial(time_mixed_grid, name) for name in TABLES},
    "heavy": time_heavy_jobs,
    "again": time_reused_sweep,
    "dry-run": time_dry_run,
    "instant": time_help,
}

if __name__ == "__main__":
    print_header("work", "harness", "peer", "ratio", "target", "")
    for row in sys.argv[1:] or ROWS:
        name, *sizes = row.split(":")
        ROWS[name](*map(int, sizes))
