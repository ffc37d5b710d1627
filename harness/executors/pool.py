"""A launcher and its idle workers, which a Python process keeps for its next sweep."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.executors.launchers import create_launcher
from harness.executors.worker_process import WorkerProcess

IDLE_TIMEOUT_SECONDS = 300


class WorkerPool:
    """The source of workers that have imported the modules in `preload`."""

    def __init__(self, preload: tuple[str, ...]) -> None:
        self.launcher = create_launcher(preload)
        self.idle_workers: list[WorkerProcess] = []
        self.lease_count = 0
        self.environment: Any = None  # when its last lease ended
        self.idle_timer: threading.Timer | None = None

    def acquire_worker(self) -> WorkerProcess:
        """Return an idle worker, which has its imports and caches already, or else a new one."""
        with _lock:
            return self.idle_workers.pop() if self.idle_workers else WorkerProcess(self.launcher)


_pools: dict[tuple[str, ...], WorkerPool] = {}
_lock = threading.RLock()


@contextmanager
def lease_pool(preload: tuple[str, ...]) -> Iterator[WorkerPool]:
    """Yield the pool for `preload`. A new one starts to import those modules in the background.

    An idle pool is replaced if the environment variables or the installed libraries have changed.
    """
    with _lock:
        if preload in _pools and _pools[preload].environment != _describe_environment():
            close_idle_pool(preload)
        if preload not in _pools:
            _pools[preload] = WorkerPool(preload)
        pool = _pools[preload]
        pool.lease_count += 1
    try:
        yield pool
    finally:
        with _lock:
            pool.lease_count -= 1
            pool.environment = _describe_environment()
            if pool.idle_timer:
                pool.idle_timer.cancel()
            pool.idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, close_idle_pool, [preload])
            pool.idle_timer.daemon = True
            pool.idle_timer.start()


def close_idle_pool(preload: tuple[str, ...]) -> None:
    """End the processes of the pool for `preload`, unless it is in use."""
    with _lock:
        pool = _pools.get(preload)
        if pool is None or pool.lease_count:
            return
        del _pools[preload]
        if pool.idle_timer:
            pool.idle_timer.cancel()
        for process in pool.idle_workers:
            process.close()
        pool.launcher.close()


@atexit.register
def close_idle_pools() -> None:
    for preload in list(_pools):
        close_idle_pool(preload)


def _describe_environment() -> Any:
    """Return the environment variables, and the last modification times of site-packages."""
    directories = [Path(entry) for entry in sys.path if str(entry).endswith("-packages")]
    return dict(os.environ), [path.stat().st_mtime_ns for path in directories if path.exists()]


if os.name == "posix":
    os.register_at_fork(after_in_child=_pools.clear)
