"""Start worker processes: by forking a template on Linux, and as new interpreters elsewhere."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from subprocess import DEVNULL, PIPE
from typing import IO, Any, Protocol

import psutil

from harness.executors.protocol import send_message
from harness.executors.resources import THREAD_COUNT_VARIABLES

WORKER_VARIABLES = dict.fromkeys(THREAD_COUNT_VARIABLES, "1") | {
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "MPLBACKEND": "Agg",
}
BOOTSTRAP_CODE = (
    "import pickle, pkgutil, sys; sys.path[:], entry, arguments = pickle.load(sys.stdin.buffer); "
    "pkgutil.resolve_name(entry)(*arguments)"
)
EXIT_TIMEOUT_SECONDS = 0.5


@dataclass(frozen=True)
class ProcessHandle:
    process: psutil.Process
    request_pipe: IO[bytes]
    reply_pipe: IO[bytes]
    reap: Callable[[], int | None]  # ends the process, and returns its exit code


class Launcher(Protocol):
    def launch_worker(self) -> ProcessHandle:
        """Start a process that runs `worker.serve_requests`. Raise `OSError` on failure."""

    def close(self) -> None: ...


def create_launcher(preload: tuple[str, ...]) -> Launcher:
    """Return this platform's launcher of workers that have imported the modules in `preload`."""
    return ForkLauncher(preload) if sys.platform == "linux" else SpawnLauncher(preload)


class SpawnLauncher:
    """Starts a new interpreter for each worker, which imports `preload` itself."""

    def __init__(self, preload: tuple[str, ...]) -> None:
        self._preload = preload

    def launch_worker(self) -> ProcessHandle:
        process = _start_interpreter("worker:serve_requests", (self._preload,), stdout=PIPE)
        return ProcessHandle(process, process.stdin, process.stdout, partial(_reap_child, process))

    def close(self) -> None:
        """Do nothing: this launcher has no process of its own."""


class ForkLauncher:
    """Starts a template process at once, which imports `preload` while the driver plans."""

    def __init__(self, preload: tuple[str, ...]) -> None:
        self._preload = preload
        self._lock = threading.Lock()  # held while a command is in progress
        self._is_closed = False
        self._start_template()

    def launch_worker(self) -> ProcessHandle:
        with self._lock:
            if self._is_closed:
                raise OSError("the launcher is closed")
            if self._template.poll() is not None:
                self._control.close()
                self._start_template()
            input_fd, request_fd = os.pipe()
            reply_fd, output_fd = os.pipe()
            request_pipe = os.fdopen(request_fd, "wb")
            reply_pipe = os.fdopen(reply_fd, "rb")
            try:
                self._control.send(("fork", os.environ | WORKER_VARIABLES))
                with socket.socket(fileno=os.dup(self._control.fileno())) as channel:
                    channel.setblocking(True)
                    socket.send_fds(channel, [b"\0"], [input_fd, output_fd])
                process = psutil.Process(self._control.recv())
            except (EOFError, psutil.Error) as error:
                raise OSError("the template process ended") from error
            finally:
                os.close(input_fd)
                os.close(output_fd)
            reap = partial(self._reap_worker, self._control, process.pid)
            return ProcessHandle(process, request_pipe, reply_pipe, reap)

    def close(self) -> None:
        self._is_closed = True
        with suppress(psutil.NoSuchProcess):
            self._template.kill()
        self._template.wait()
        with self._lock:
            self._control.close()

    def _start_template(self) -> None:
        driver_end, template_end = socket.socketpair()
        with template_end:
            # A default timeout that the user's code has set would make the sockets non-blocking.
            driver_end.setblocking(True)
            template_end.setblocking(True)
            control_fd = template_end.fileno()
            self._template = _start_interpreter(
                "template:serve_forks",
                (self._preload, control_fd),
                stdout=DEVNULL,
                pass_fds=[control_fd],
            )
        self._template.stdin.close()
        self._control = Connection(driver_end.detach())

    def _reap_worker(self, control: Connection, pid: int) -> int | None:
        with self._lock:
            try:
                control.send(("reap", pid))
                return control.recv()
            except EOFError, OSError:  # the template has ended, and so has the worker
                return None
            except KeyboardInterrupt:  # the next command would receive this one's reply
                self._template.kill()
                self._template.wait()
                raise


def _start_interpreter(entry: str, arguments: tuple[Any, ...], **options: Any) -> psutil.Popen:
    """Call `entry` of this package with this pid and `arguments`, in a process with `options`.

    The process has its own session, so that signals to the driver's process group miss it.
    """
    process = psutil.Popen(
        [sys.executable, "-P", "-c", BOOTSTRAP_CODE],  # -P: a user's pickle.py must not break it
        env=os.environ | WORKER_VARIABLES,
        stdin=PIPE,
        stderr=DEVNULL,
        start_new_session=True,
        **options,
    )
    sys_path = [str(directory) for directory in sys.path]
    send_message((sys_path, f"{__package__}.{entry}", (os.getpid(), *arguments)), process.stdin)
    return process


def _reap_child(process: psutil.Popen) -> int | None:
    try:
        return process.wait(EXIT_TIMEOUT_SECONDS)
    except psutil.TimeoutExpired:
        process.kill()
        return process.wait()
    finally:
        with suppress(OSError, AttributeError):  # the group is empty, or this is Windows
            os.killpg(process.pid, signal.SIGKILL)
