"""Kills a sweep at random moments, completes it, and looks for anything lost or doubled.

python -m benchmarks.kills [KILLS]

Each store starts new, and its sweep is killed twice, or until it gets to its end.
"""

import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.timing import (
    HARNESS,
    SMALL_JOBS,
    create_work_directory,
    measure_process,
    query_store,
)
from tests.support.processes import is_alive
from tests.support.project import Project
from tests.support.stores import find_store_faults

SWEEP, JOBS = (*HARNESS, "run", *SMALL_JOBS), 120
FINISHED = "SELECT run_uuid FROM runs WHERE status = 'FINISHED'"


def start_process(directory: Path, *command: str) -> subprocess.Popen[bytes]:
    null_device = subprocess.DEVNULL
    return subprocess.Popen(command, cwd=directory, stdout=null_device, stderr=null_device)


def measure_interruptions(sweep_seconds: float) -> None:
    """In a sweep whose workers outrun the store, so that finished results are always waiting."""
    exit_delays = []
    for step in range(1, 11):
        with create_work_directory() as directory:
            sweep = start_process(directory, *SWEEP, "split.seed=range(10)")
            time.sleep(step / 5 * sweep_seconds)
            signal_time = time.perf_counter()
            sweep.send_signal(signal.SIGINT if step % 2 else signal.SIGTERM)
            if sweep.wait() != 130:
                raise SystemExit(f"An interrupted sweep ended with {sweep.returncode}")
            exit_delays.append(time.perf_counter() - signal_time)
    print(
        f"Ctrl-C or SIGTERM at {len(exit_delays)} moments: exit 130 within {max(exit_delays):.2f} s"
    )


def kill_sweep(directory: Path, seconds: float) -> list[int] | None:
    """Kill a sweep after `seconds`. Return the surviving pids (None if it ended)."""
    sweep = start_process(directory, *SWEEP)
    try:
        if sweep.wait(seconds):
            raise SystemExit(f"A sweep ended by itself with {sweep.returncode}")
        return None
    except subprocess.TimeoutExpired:
        workers = [worker.pid for worker in psutil.Process(sweep.pid).children(recursive=True)]
    sweep.kill()
    sweep.wait()
    deadline = time.monotonic() + 2
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return list(filter(is_alive, workers))


def describe_progress(directory: Path) -> str:
    if (directory / "mlruns" / "mlflow.db").exists():
        finished_count = len(query_store(directory, FINISHED))
        return "among the jobs" if finished_count < JOBS else "after the last job"
    return "while the database was made" if (directory / "mlruns").exists() else "before any store"


def check_kills(kills: int, sweep_seconds: float) -> None:
    generator, moments, faults = random.Random(0), Counter[str](), list[str]()
    while moments.total() < kills:
        with create_work_directory() as directory:
            finished: set[float] = set()
            for _ in range(min(2, kills - moments.total())):
                if (
                    alive := kill_sweep(directory, generator.uniform(0.1, 1) * sweep_seconds)
                ) is None:
                    break
                faults += [f"the worker {pid} lives on" for pid in alive]
                moments[describe_progress(directory)] += 1
                if (directory / "mlruns" / "mlflow.db").exists():
                    finished |= set(query_store(directory, FINISHED))
            measure_process(directory, *SWEEP)
            runs = Project(directory).list_runs()
            faults += find_store_faults(Project(directory).client, runs, JOBS)
            faults += [f"{lost} is lost" for lost in finished - {run.info.run_id for run in runs}]
    print(f"{kills} kills:", ", ".join(f"{count} {when}" for when, count in moments.items()))
    print(f"{len(faults)} faults after the same command again", *faults, sep="\n")


if __name__ == "__main__":
    with create_work_directory() as scratch:
        sweep_seconds = measure_process(scratch, *SWEEP).seconds
    measure_interruptions(sweep_seconds)
    check_kills(int(sys.argv[1]) if sys.argv[1:] else 50, sweep_seconds)
