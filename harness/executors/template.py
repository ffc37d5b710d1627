"""The template process: it imports the libraries once, forks the workers, and cleans up after them.

It never runs a task, so forking it is safe whatever the driver has imported or computed. A process
that is forked after OpenMP or TensorFlow has run would hang.
"""

import os
import signal
import socket
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from harness.executors import worker
from harness.executors.process_tree import adopt_orphans, kill_children
from harness.executors.scratch import remove_abandoned_directories

DRIVER_POLL_SECONDS = 0.2


def serve_forks(driver_pid: int, preload: tuple[str, ...], control_fd: int) -> NoReturn:
    """Import `preload`, then serve the commands on `control_fd` until `driver_pid` ends.

    `("fork", environ)`, followed by two pipe descriptors, returns the pid of a new worker.
    `("reap", pid)` kills a worker with all its descendants, and returns its exit code.
    """
    worker.ignore_stop_signals()
    adopt_orphans()
    worker.preload_modules(preload)  # each worker reports a failure
    control = Connection(control_fd)
    worker_pids: set[int] = set()
    with suppress(EOFError, OSError):
        # A fork of the driver may hold the socket open after the driver's death.
        while os.getppid() == driver_pid:
            if not control.poll(DRIVER_POLL_SECONDS):
                continue
            match control.recv():
                case ("fork", environ):
                    pid = _fork_worker(control, preload, environ)
                    worker_pids.add(pid)
                    control.send(pid)
                case ("reap", pid):
                    os.kill(pid, signal.SIGKILL)
                    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                    worker_pids.remove(pid)
                    kill_children(except_pids=worker_pids)
                    control.send(exit_code)
    kill_children()
    while os.getppid() == driver_pid:  # it may still hold the lock of its scratch directory
        time.sleep(DRIVER_POLL_SECONDS)
    remove_abandoned_directories()
    os._exit(0)


def _fork_worker(control: Connection, preload: tuple[str, ...], environ: dict[str, str]) -> int:
    template_pid = os.getpid()
    with socket.socket(fileno=os.dup(control.fileno())) as channel:
        pipe_fds = socket.recv_fds(channel, 1, 2)[1]
    # The only other threads are those of BLAS, which are idle.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        control.close()
        os.environ.clear()
        os.environ.update(environ)
        worker.reseed_global_generators()
        worker.serve_requests(template_pid, preload, *pipe_fds)
    for descriptor in pipe_fds:
        os.close(descriptor)
    return pid
