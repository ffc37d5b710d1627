"""The executor whose workers are processes on this machine."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import loky

from harness.core.job import UserModule
from harness.executors.base import Executor
from harness.executors.options import ExecutorOptions
from harness.executors.pool import lease_pool
from harness.executors.protocol import Request, WorkerEnvironment, WorkerMessage
from harness.executors.scratch import ScratchDirectory
from harness.executors.worker_process import WorkerProcess
from harness.utils.memory import get_available_memory

DRIVER_BYTES = 400 * 2**20
IDLE_WORKER_BYTES = 150 * 2**20
WORKER_BYTES = 2 * IDLE_WORKER_BYTES  # enough for small jobs


@dataclass(frozen=True, eq=False)
class _LocalWorker:
    """A process, with the settings of the executor that it currently serves."""

    process: WorkerProcess
    get_environment: Callable[[], WorkerEnvironment]
    timeout: float | None
    scratch: ScratchDirectory

    def start(self) -> None:
        self.process.start()

    def run_chunk(self, requests: list[Request]) -> Iterator[WorkerMessage]:
        self.process.send_chunk(requests, self.get_environment(), self.timeout, self.scratch.path)
        while True:
            yield self.process.receive_message()

    def interrupt(self) -> None:
        self.process.interrupt()


class LocalExecutor(Executor):
    """Starts workers as tasks arrive, up to `options.workers` or what cores and memory allow."""

    def __init__(self, options: ExecutorOptions, preload: tuple[str, ...]) -> None:
        free_bytes = get_available_memory() - DRIVER_BYTES
        default_count = max(min(loky.cpu_count(), free_bytes // WORKER_BYTES), 1)
        super().__init__(options.workers or default_count)
        if options.workers is None:
            task_bytes = free_bytes - self.worker_count * IDLE_WORKER_BYTES
            self._queue.memory_limit_bytes = max(task_bytes, IDLE_WORKER_BYTES)
        self._timeout = options.timeout
        self._processes: list[WorkerProcess] = []
        self._lease = ExitStack()
        self._pool = self._lease.enter_context(lease_pool(preload))
        self.upload_modules({}, {})

    def upload_modules(
        self, modules: Mapping[str, UserModule], versions: Mapping[str, str]
    ) -> None:
        self._environment = WorkerEnvironment(
            tuple(sys.path), str(Path.cwd()), tuple(modules.items())
        )

    def release(self) -> None:
        if self._queue.is_idle:
            self._pool.idle_workers += self._processes
            self._processes = []
        self.close()

    def _add_workers(self) -> None:
        required_count = min(self.worker_count, self._queue.unfinished_count)
        if len(self._processes) >= required_count or self._queue.is_closed:
            return
        slot = len(self._processes)
        process = self._pool.acquire_worker()
        self._processes.append(process)
        self._start_worker_thread(
            _LocalWorker(
                process, lambda: self._environment._replace(slot=slot), self._timeout, self._scratch
            )
        )

    def _close_workers(self) -> None:
        while self._processes:
            self._processes.pop().close()
        self._lease.close()
