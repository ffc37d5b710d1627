"""The driver's handle on one Dask worker."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker

from harness.core.job import UserModule
from harness.executors import dask_host
from harness.executors.protocol import (
    Request,
    WorkerCrashError,
    WorkerInterruptedError,
    WorkerLostError,
    WorkerMessage,
    format_exception,
)
from harness.executors.scratch import ScratchDirectory

BLOCK_BYTES = 8 * 2**20  # the scheduler relays each block, and warns from 10 MB
POLL_SECONDS = 0.2
FETCH_TIMEOUT_SECONDS = 20


class DaskNode:
    """A session of `dask_host` with `slot_count` processes, on the Dask worker at `address`."""

    def __init__(
        self,
        client: Client,
        address: str,
        slot_count: int,
        preload: tuple[str, ...],
        timeout: float | None,
    ) -> None:
        self.slot_count = slot_count
        self.is_lost = False
        self._client = client
        self._address = address
        self._upload_lock = threading.Lock()
        self._uploaded_paths: set[Path] = set()
        self._session = self._submit_call(dask_host.open_session, preload, timeout)
        self._is_session_open = False

    def call_host(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` of `dask_host` remotely, with the session's key and `arguments`."""
        try:
            if not self._is_session_open:
                self._await_result(self._session)
                self._is_session_open = True
            return self._await_result(self._submit_call(function, self._session.key, *arguments))
        except WorkerCrashError, WorkerInterruptedError:
            raise
        except Exception as error:
            has_left = isinstance(error, WorkerLostError | KilledWorker | CancelledError)
            if has_left or self._client.status != "running":
                self.is_lost = True
                raise WorkerLostError from None
            reason = f"Dask failed on {self._address}: {format_exception(error)}"
            raise WorkerCrashError(reason) from None

    def upload_file(self, path: Path) -> None:
        """Copy `path` to the session's scratch directory, once for all its slots."""
        with self._upload_lock:
            if path in self._uploaded_paths:
                return
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size, BLOCK_BYTES):
                    self.call_host(dask_host.write_block, path.name, offset, file.read(BLOCK_BYTES))
            self._uploaded_paths.add(path)

    def interrupt_slot(self, slot: int) -> None:
        # Not a Dask task, since every thread may be busy.
        with suppress(Exception):  # the Dask worker has left, or the client has closed
            call = partial(dask_host.interrupt_process, self._session.key, slot)
            self._client.run(call, workers=[self._address], on_error="ignore")

    def _submit_call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Bound, because Dask would search plain arguments for keys and tasks.
        call = partial(function, *arguments)
        return self._client.submit(call, workers=[self._address], pure=False)

    def _await_result(self, future: Any) -> Any:
        # A task that is pinned to a dead worker does not fail: it waits for that worker to return.
        is_done = threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while not self.is_lost:
            try:
                # A `result` that times out cancels a fetch that other threads share.
                if is_done.wait(POLL_SECONDS):
                    return future.result(FETCH_TIMEOUT_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    raise
        raise WorkerLostError


@dataclass(frozen=True, eq=False)
class RemoteWorker:
    """One thread of a Dask worker, and the process that it drives."""

    node: DaskNode
    slot: int
    driver_scratch: ScratchDirectory
    get_modules: Callable[[], tuple[tuple[str, UserModule], ...]]

    def start(self) -> None:
        self.node.call_host(dask_host.start_process, self.slot)

    def run_chunk(self, requests: list[Request]) -> Iterator[WorkerMessage]:
        for file_name in {request.data_file_name for request in requests}:
            self.node.upload_file(self.driver_scratch.path / file_name)
        yield self.node.call_host(dask_host.run_chunk, self.slot, requests, self.get_modules())
        while True:
            yield self.node.call_host(dask_host.receive_message, self.slot)

    def interrupt(self) -> None:
        self.node.interrupt_slot(self.slot)
