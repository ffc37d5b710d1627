"""The main loop of a worker process."""

import faulthandler
import gc
import importlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, NoReturn

from harness.executors import shared_data
from harness.executors.context import WORKER_CONTEXT, WorkerContext
from harness.executors.process_tree import exit_with_parent
from harness.executors.protocol import (
    CHUNK_SECONDS,
    HANDSHAKE,
    MetricMessage,
    Reply,
    Request,
    WorkerEnvironment,
    format_exception,
    send_message,
)
from harness.executors.resources import restrict_process
from harness.executors.tasks import MetricPoint
from harness.executors.user_imports import install_user_modules

MAX_CHUNK_BYTES = 16 * 2**20
MAX_CACHED_DATA_FILES = 4


def serve_requests(
    parent_pid: int, preload: tuple[str, ...], input_fd: int = 0, output_fd: int = 1
) -> NoReturn:
    """Import `preload`, then answer the chunks on `input_fd` through `output_fd` until it closes.

    The process ends with `parent_pid`.
    """
    try:
        request_pipe = os.fdopen(os.dup(input_fd), "rb")
        reply_pipe = os.fdopen(os.dup(output_fd), "wb")
        _detach_streams(reply_pipe, {0, 1, 2, input_fd, output_fd})
        ignore_stop_signals()
        exit_with_parent(parent_pid)
        reply_pipe.write(HANDSHAKE)
        send_message(preload_modules(preload), reply_pipe)
        runner = _ChunkRunner(reply_pipe)
        while True:
            send_message(runner.run_chunk(*pickle.load(request_pipe)), reply_pipe)
    finally:
        os._exit(1)  # a forked worker must never return into its parent's code


def _detach_streams(reply_pipe: IO[bytes], descriptors: set[int]) -> None:
    """Point `descriptors` at the null device, and also `reply_pipe` in forks of this process."""
    null_fd = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null_fd, descriptor)
    if os.name == "posix":  # otherwise the pipe would stay open after a crash
        os.register_at_fork(after_in_child=lambda: os.dup2(null_fd, reply_pipe.fileno()))


def ignore_stop_signals() -> None:
    """Leave SIGINT and SIGTERM to the driver. Child processes still end on SIGTERM."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        signal.signal(signal.SIGTERM, lambda *_: None)  # children would inherit SIG_IGN
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM])
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def preload_modules(modules: tuple[str, ...]) -> str | None:
    """Import `modules`, and return the error if one fails."""
    gc.disable()  # imports create many objects and no garbage
    try:
        for module in modules:
            importlib.import_module(module)
    except Exception as error:
        return format_exception(error)
    finally:
        gc.freeze()  # otherwise a collection would copy every page that forks share
        gc.enable()
    return None


def reseed_global_generators() -> None:
    """Reseed the generators that a fork would share with its siblings. Python reseeds `random`."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


class _ChunkRunner:
    """Runs requests, and holds the state that a worker keeps between them."""

    def __init__(self, reply_pipe: IO[bytes]) -> None:
        self._reply_pipe = reply_pipe
        self._environment: WorkerEnvironment | None = None
        self._dont_write_bytecode = sys.dont_write_bytecode
        self._map_data = lru_cache(maxsize=MAX_CACHED_DATA_FILES)(shared_data.map_value)
        self._open_timeout_file = lru_cache(maxsize=1)(partial(Path.open, mode="wb"))

    def run_chunk(
        self,
        requests: list[Request],
        environment: WorkerEnvironment,
        timeout: float | None,
        timeout_path: Path,
    ) -> list[Reply]:
        """Reply to `requests` in `environment` until the chunk proves slow or large.

        A request that exceeds `timeout` writes to `timeout_path` and ends the process.
        """
        if environment != self._environment:
            sys.path[:] = environment.sys_path
            os.chdir(environment.working_directory)
            install_user_modules(dict(environment.user_modules))
            self._environment = environment
        replies = []
        reply_bytes = 0
        deadline = time.monotonic() + 2 * CHUNK_SECONDS
        for index, request in enumerate(requests):
            restrict_process(request.resources.cpus, request.resources.gpus, environment.slot)
            report_metrics = partial(self._send_metrics, index)
            WORKER_CONTEXT.set(WorkerContext(timeout_path.parent, report_metrics))
            replies.append(self._run_request(request, timeout, timeout_path))
            reply_bytes += len(replies[-1].pickled_value)
            if reply_bytes > MAX_CHUNK_BYTES or time.monotonic() > deadline:
                break
        return replies

    def _send_metrics(self, request_index: int, points: Sequence[MetricPoint]) -> None:
        send_message(MetricMessage(request_index, points), self._reply_pipe)

    def _run_request(self, request: Request, timeout: float | None, timeout_path: Path) -> Reply:
        error_prefix = "a module that it needs could not be imported:"
        try:
            sys.dont_write_bytecode = self._dont_write_bytecode
            for module in request.imports:
                importlib.import_module(module)
            sys.dont_write_bytecode = True
            error_prefix = "its data could not be unpickled in the worker:"
            data = self._map_data(timeout_path.with_name(request.data_file_name))
            error_prefix = "it could not be unpickled in the worker:"
            call = pickle.loads(request.pickled_call)
            error_prefix = "it raised"
            start_time = time.perf_counter()
            if timeout is not None:
                # This watchdog is a C thread, so it fires even while native code holds the GIL.
                timeout_file = self._open_timeout_file(timeout_path)
                faulthandler.dump_traceback_later(timeout, exit=True, file=timeout_file)
            try:
                value = call(data)
            finally:
                faulthandler.cancel_dump_traceback_later()
            error_prefix = "its result could not be pickled:"
            return Reply(shared_data.pickle_value(value), seconds=time.perf_counter() - start_time)
        except BaseException as error:  # including sys.exit() in the user's code
            return Reply(error=f"{error_prefix} {format_exception(error)}")
