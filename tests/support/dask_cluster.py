"""A real Dask scheduler and workers: separate processes on loopback, each in its own folder."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client

from tests.support.processes import wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """Give `address` to `executor.address`."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.workers = []
        self.client = None

    def start(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self, threads=1, nanny=False, env=None):
        """Start a worker, wait until it has joined, and return its process."""
        before = set(self.client.nthreads())
        options = ["--nthreads", str(threads), "--nanny" if nanny else "--no-nanny"]
        worker = self._start("worker", self.address, *options, env=env)
        wait_until(lambda: set(self.client.nthreads()) - before)
        self.workers.append(worker)
        return worker

    def close(self):
        if self.client is not None:
            self.client.close()
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, role, *arguments, env=None):
        home = tempfile.mkdtemp(prefix=role, dir=self.folder)
        with (Path(home) / "log.txt").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK],
                cwd=home,
                env=os.environ | {"TMPDIR": home} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process


@contextmanager
def dask_cluster(folder, workers=2):
    """A cluster whose files and logs go under `folder`, with single-threaded workers."""
    cluster = DaskCluster(Path(folder))
    try:
        cluster.start()
        for _ in range(workers):
            cluster.add_worker()
        yield cluster
    finally:
        cluster.close()
