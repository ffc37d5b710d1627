"""Sweeps against a real MLflow server on PostgreSQL: with latency, and through an outage.

python -m benchmarks.server

The server runs on this machine, so it takes its share of the same cores.
"""

import os
import threading
from contextlib import closing

import psutil

from benchmarks.timing import (
    HARNESS,
    SMALL_JOBS,
    create_work_directory,
    measure_process,
    print_header,
    print_row,
)
from tests.support.project import Project
from tests.support.server import HOST, TcpProxy, start_mlflow_server
from tests.support.stores import find_store_faults

SWEEPS = {
    "120 small jobs": SMALL_JOBS,
    "24 forests on digits": (
        "dataset=digits",
        "algorithm=random_forest",
        "seed=range(24)",
        "artifacts=all",
    ),
}
OUTAGE_SECONDS = 60


def measure_server_cpu_seconds() -> float:
    """Between sweeps, MLflow and PostgreSQL are this process's only children."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def main() -> None:
    with create_work_directory() as directory, start_mlflow_server(directory) as port:

        def time_sweep(proxy: TcpProxy, *sweep: str) -> float:
            with closing(proxy):
                address = f"MLFLOW_TRACKING_URI=http://{HOST}:{proxy.port}"
                return measure_process(directory, "env", address, *HARNESS, "run", *sweep).seconds

        time_sweep(TcpProxy(port), "algorithm=dummy", "name=warm")
        print_header(
            "sweep",
            "local store",
            "server",
            "server, 50 ms",
            "to local",
            "to server",
            "server's CPU",
        )
        for workload, sweep in SWEEPS.items():
            with create_work_directory() as local_directory:
                local = measure_process(local_directory, *HARNESS, "run", *sweep).seconds
            before = measure_server_cpu_seconds()
            no_latency_seconds, latency_seconds = (
                time_sweep(TcpProxy(port, s), *sweep, f"name={workload} {s}") for s in (0, 0.05)
            )
            times = (f"{seconds:.1f} s" for seconds in (local, no_latency_seconds, latency_seconds))
            print_row(
                workload,
                *times,
                f"{latency_seconds / local:.2f}",
                f"{latency_seconds / no_latency_seconds:.2f}",
                f"{(measure_server_cpu_seconds() - before) / 2:.1f} s",
            )

        proxy = TcpProxy(port, 0.05)
        for delay, is_down in ((8, True), (8 + OUTAGE_SECONDS, False)):
            threading.Timer(delay, setattr, (proxy, "is_down", is_down)).start()
        seconds = time_sweep(proxy, *SMALL_JOBS, "name=outage")
        project = Project(directory)
        project.env["MLFLOW_TRACKING_URI"] = os.environ["MLFLOW_TRACKING_URI"] = (
            f"http://{HOST}:{port}"
        )
        faults = find_store_faults(project.client, project.list_runs("outage"), 120)
        print(
            f"With the server away for {OUTAGE_SECONDS} s: {seconds:.0f} s, {len(faults)} faults",
            *faults,
            sep="\n",
        )


if __name__ == "__main__":
    main()
