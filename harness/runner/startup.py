"""Starts the workers of a sweep. It must not import NumPy, so that they import in parallel."""

from contextlib import AbstractContextManager
from pathlib import Path

from harness.executors.pool import lease_pool
from harness.jobs import get_preload_modules


def prestart_workers(app: str | Path | None) -> AbstractContextManager[object]:
    """Start importing the local workers' modules in the background. `app` is that of `run`."""
    return lease_pool(get_preload_modules(app))
