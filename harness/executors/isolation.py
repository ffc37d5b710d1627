"""Run a call in a child of the worker, so that whatever it leaks, changes or starts ends with it.

On Linux the child is a fork, so it inherits the worker's imports.
"""

import atexit
import math
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.executors import process_tree
from harness.executors.protocol import WorkerCrashError
from harness.executors.worker import reseed_global_generators

POLL_SECONDS = 0.05
RETAINED_OUTPUT_BYTES = 2**19  # from the start of the output, and as many from its end
MAX_SPOOLED_BYTES = 8 * 2**20
OMISSION_MARKER = b"\n[...]\n"


class OutputSpool:
    """A file at `path` that a process appends to, whose middle is discarded as it grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._discarded_tail = b""
        path.touch()

    def enforce_limit(self) -> None:
        if self.path.stat().st_size > MAX_SPOOLED_BYTES:
            self._discarded_tail = self._read_tail()
            os.truncate(self.path, RETAINED_OUTPUT_BYTES)

    def read_output(self) -> bytes:
        """Return the output, without its middle if it is long."""
        if not self._discarded_tail and self.path.stat().st_size <= 2 * RETAINED_OUTPUT_BYTES:
            return self.path.read_bytes()
        with self.path.open("rb") as file:
            return file.read(RETAINED_OUTPUT_BYTES) + OMISSION_MARKER + self._read_tail()

    def _read_tail(self) -> bytes:
        with self.path.open("rb") as file:
            end_offset = file.seek(0, os.SEEK_END)
            file.seek(max(end_offset - RETAINED_OUTPUT_BYTES, RETAINED_OUTPUT_BYTES))
            tail = self._discarded_tail + file.read(RETAINED_OUTPUT_BYTES)
        return tail[-RETAINED_OUTPUT_BYTES:]


def run_isolated[T](call: Callable[[], T], spool: OutputSpool, timeout: float | None) -> T:
    """Return the value of `call`, made in a child process whose output goes to `spool`.

    Raises:
        WorkerCrashError: If the process dies, or runs for more than `timeout` seconds.
    """
    result_path = spool.path.with_suffix(".pickle")
    process_tree.adopt_orphans()
    previous_child_pids = process_tree.list_child_pids()
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    arguments = (call, spool.path, result_path, os.getpid())
    process = context.Process(target=_run_child, args=arguments)  # type: ignore[attr-defined]
    process.start()
    deadline = time.monotonic() + (timeout or math.inf)
    # A single `join` would also wait for the children of a process that has crashed.
    while process.is_alive() and time.monotonic() < deadline:
        process.join(POLL_SECONDS)
        spool.enforce_limit()
    has_timed_out = process.is_alive()
    with suppress(OSError, AttributeError):  # the group is empty, or this is Windows
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
    process_tree.kill_children(except_pids=previous_child_pids)
    if result_path.exists():
        return pickle.loads(result_path.read_bytes())
    if has_timed_out:
        raise WorkerCrashError(f"timed out after {timeout:g} s (executor.timeout)")
    raise WorkerCrashError(process_tree.describe_exit_code(process.exitcode))


def _run_child(
    call: Callable[[], object], output_path: Path, result_path: Path, parent_pid: int
) -> None:
    if os.name == "posix":
        os.setsid()
    process_tree.exit_with_parent(parent_pid)
    _redirect_output(output_path)
    multiprocessing.set_start_method(None, force=True)  # the call may choose its own
    reseed_global_generators()
    atexit._clear()  # the worker's handlers
    partial_path = result_path.with_suffix(".partial")
    partial_path.write_bytes(pickle.dumps(call()))
    partial_path.replace(result_path)
    atexit._run_exitfuncs()  # a logger may write its files only now
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)  # a thread that the call left running must not block the worker


def _redirect_output(path: Path) -> None:
    """Append stdout and stderr to `path`, line by line so that a crash loses none of it."""
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdout = os.fdopen(1, "w", 1, "utf-8", "backslashreplace", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
