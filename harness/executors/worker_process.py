"""The driver's handle on one worker process, which is restarted whenever it dies.

A process pool would fail all its tasks after one death, and could not kill a single worker.
"""

import pickle
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from harness.executors.launchers import Launcher, ProcessHandle
from harness.executors.process_tree import describe_exit_code, kill_process_tree
from harness.executors.protocol import (
    HANDSHAKE,
    Request,
    WorkerCrashError,
    WorkerEnvironment,
    WorkerInterruptedError,
    WorkerLostError,
    WorkerMessage,
    format_exception,
    send_message,
)

CLOSE_TIMEOUT_SECONDS = 0.5


class WorkerProcess:
    """A process from `launcher`. Every method may be called from any thread."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._pipe_lock = threading.RLock()
        self._handle: ProcessHandle | None = None
        self._is_closed = False
        self._is_interrupted = False
        self._timeout: float | None = None
        self._timeout_path: Path | None = None

    @property
    def pid(self) -> int | None:
        return self._handle.process.pid if self._handle else None

    def start(self) -> ProcessHandle:
        """Block until the process is ready for requests."""
        with self._pipe_lock:
            if self._handle and not _is_alive(self._handle.process):
                self._reap()  # it died while idle, which is no task's fault
            if self._handle is None and not self._is_closed:
                self._launch()
            if self._handle is None or self._is_closed:
                self._reap()
                raise WorkerLostError
            return self._handle

    def send_chunk(
        self,
        requests: list[Request],
        environment: WorkerEnvironment,
        timeout: float | None,
        scratch_directory: Path,
    ) -> None:
        """Send `requests`, each to run in `environment` within `timeout` seconds.

        `scratch_directory` holds their data files.
        """
        with self._pipe_lock:
            handle = self.start()
            self._timeout = timeout
            self._timeout_path = scratch_directory / f"timeout-{handle.process.pid}"
            with suppress(OSError):  # it has died, which `receive_message` reports
                chunk = (requests, environment, timeout, self._timeout_path)
                send_message(chunk, handle.request_pipe)
            if self._is_interrupted:
                self._kill()

    def receive_message(self) -> WorkerMessage:
        """Block until the process sends the next message about its chunk."""
        with self._pipe_lock:
            return self._read_pickle()

    def interrupt(self) -> None:
        """Kill the process, so that its current or next chunk raises `WorkerInterruptedError`."""
        self._is_interrupted = True
        self._kill()

    def close(self) -> None:
        """Kill the process and its descendants, and never restart it."""
        self._is_closed = True
        self._kill()
        # The lock is busy for longer only during a launch, whose thread then reaps the process.
        if self._handle and self._pipe_lock.acquire(timeout=CLOSE_TIMEOUT_SECONDS):
            try:
                self._reap()
            finally:
                self._pipe_lock.release()

    def _launch(self) -> None:
        try:
            self._handle = self._launcher.launch_worker()
        except OSError as error:
            reason = f"its process could not start: {format_exception(error)}"
            raise WorkerCrashError(reason) from error
        for line in self._handle.reply_pipe:
            if line.endswith(HANDSHAKE):
                break
        if import_error := self._read_pickle():
            self._reap()
            raise WorkerCrashError(f"its process could not start: {import_error}")

    def _read_pickle(self) -> Any:
        if self._handle is not None:
            with suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(self._handle.reply_pipe)
        exit_code = self._reap()
        if self._is_closed:
            raise WorkerLostError
        if self._is_interrupted:
            self._is_interrupted = False
            raise WorkerInterruptedError
        timeout_path = self._timeout_path
        if timeout_path and timeout_path.exists() and timeout_path.stat().st_size:
            timeout_path.unlink()
            raise WorkerCrashError(f"timed out after {self._timeout:g} s (executor.timeout)")
        raise WorkerCrashError(describe_exit_code(exit_code))

    def _kill(self) -> None:
        if handle := self._handle:
            kill_process_tree(handle.process)

    def _reap(self) -> int | None:
        """Close the pipes, end the process, and return its exit code."""
        handle = self._handle
        if handle is None:
            return None
        self._handle = None
        handle.reply_pipe.close()
        with suppress(OSError):
            handle.request_pipe.close()
        return handle.reap()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
