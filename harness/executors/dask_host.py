"""The functions that run inside a Dask worker.

Tasks run in child processes, as they do locally, so a hang or a crash spares the Dask worker.
"""

import hashlib
import platform
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from distributed import get_worker

from harness.core.job import UserModule
from harness.executors.launchers import create_launcher
from harness.executors.protocol import Request, WorkerEnvironment, WorkerLostError, WorkerMessage
from harness.executors.scratch import ScratchDirectory
from harness.executors.worker_process import WorkerProcess

POLL_SECONDS = 0.05
# Inside the package in a wheel, and beside it in a checkout.
CONFIG_DIRECTORIES = ("conf", "experiments")


class _Session:
    """One executor's files and processes on this Dask worker."""

    def __init__(self, preload: tuple[str, ...], timeout: float | None) -> None:
        self.scratch = ScratchDirectory()
        self.timeout = timeout
        self.launcher = create_launcher(preload)
        self.processes: dict[int, WorkerProcess] = defaultdict(lambda: WorkerProcess(self.launcher))


_sessions: dict[str, _Session] = {}
_lock = threading.RLock()


def open_session(
    preload: tuple[str, ...], timeout: float | None
) -> tuple[tuple[str, ...], float | None]:
    """Hold `preload` and `timeout` as the result of a Dask task, whose key names the session.

    Dask drops that result when the client closes or dies, so no process outlives a sweep.
    """
    return preload, timeout


def write_block(session_key: str, file_name: str, offset: int, block: bytes) -> None:
    path = _get_session(session_key).scratch.path / file_name
    with path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(block)


def start_process(session_key: str, slot: int) -> None:
    _get_process(session_key, slot).start()


def run_chunk(
    session_key: str,
    slot: int,
    requests: list[Request],
    modules: tuple[tuple[str, UserModule], ...],
) -> WorkerMessage:
    """Send `requests` and `modules` to process `slot` of `session_key`, and await a message."""
    session = _get_session(session_key)
    environment = WorkerEnvironment(tuple(sys.path), str(Path.cwd()), modules, slot)
    process = _get_process(session_key, slot)
    process.send_chunk(requests, environment, session.timeout, session.scratch.path)
    return process.receive_message()


def receive_message(session_key: str, slot: int) -> WorkerMessage:
    return _get_process(session_key, slot).receive_message()


def interrupt_process(session_key: str, slot: int) -> None:
    with _lock:
        if session := _sessions.get(session_key):
            session.processes[slot].interrupt()


def get_versions(distributions: Iterable[str]) -> dict[str, str | None]:
    """Return the versions of `distributions` and Python, and a digest of harness's source."""
    versions = {name: _get_version(name) for name in distributions}
    return versions | {"python": platform.python_version(), "harness": compute_source_digest()}


def compute_source_digest() -> str:
    package_directory = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package_directory.rglob("*.py")):
        if path.relative_to(package_directory).parts[0] not in CONFIG_DIRECTORIES:
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def _get_session(key: str) -> _Session:
    dask_worker = get_worker()

    def close_when_dropped() -> None:
        while key in dask_worker.data and dask_worker.status.name not in ("closing", "closed"):
            time.sleep(POLL_SECONDS)
        with _lock:
            session = _sessions.pop(key)
        for process in session.processes.values():
            process.close()
        session.launcher.close()
        session.scratch.remove()

    with _lock:
        if key not in _sessions:
            if key not in dask_worker.data:  # closed, or a new Dask worker at an old address
                raise WorkerLostError
            _sessions[key] = _Session(*dask_worker.data[key])
            threading.Thread(target=close_when_dropped, daemon=True).start()
        return _sessions[key]


def _get_process(session_key: str, slot: int) -> WorkerProcess:
    with _lock:
        return _get_session(session_key).processes[slot]


def _get_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
