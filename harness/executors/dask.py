"""The executor whose workers are processes on a Dask cluster."""

import asyncio
import logging
import threading
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import loky
from distributed import Client, LocalCluster, Security, rpc
from distributed.versions import VersionMismatchWarning

from harness.core.errors import HarnessError, InputError
from harness.core.job import UserModule
from harness.executors import dask_host
from harness.executors.base import Executor
from harness.executors.dask_node import DaskNode, RemoteWorker
from harness.executors.options import ExecutorOptions
from harness.executors.protocol import format_exception

CONNECT_TIMEOUT_SECONDS = 4
POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)


class DaskExecutor(Executor):
    """Uses each thread of each Dask worker at `options.address` as one of its workers."""

    def __init__(self, options: ExecutorOptions, preload: tuple[str, ...]) -> None:
        with ExitStack() as stack:
            self._address = options.address or (
                stack.enter_context(_start_local_cluster(options.workers)).scheduler_address
            )
            self._client = _connect_client(self._address)
            stack.callback(self._client.close)
            thread_count = sum(self._client.nthreads().values())
            self._connections = stack.pop_all()
        super().__init__(max(1, min(thread_count, options.workers or thread_count)))
        self._options = options
        self._preload = preload
        self._nodes: dict[str, DaskNode] = {}
        self._rejections: dict[str, str | None] = {}  # by address; None for a compatible worker
        self._membership_lock = threading.Lock()
        self._versions: Mapping[str, str] = {}
        self._modules: tuple[tuple[str, UserModule], ...] = ()
        self._logged_warnings: set[str] = set()
        self._closed_event = threading.Event()
        self._watcher = threading.Thread(target=self._watch_cluster, daemon=True)

    def upload_modules(
        self, modules: Mapping[str, UserModule], versions: Mapping[str, str]
    ) -> None:
        with self._membership_lock:
            self._versions = dict(versions)
            self._rejections = self._check_versions(list(self._client.nthreads()))
            if rejection := next(filter(None, self._rejections.values()), None):
                raise InputError(rejection, code="worker-version-mismatch")
        self._modules = tuple(modules.items())

    def _add_workers(self) -> None:
        if self._watcher.ident is None:
            self._watcher.start()

    def _close_workers(self) -> None:
        self._closed_event.set()
        for node in list(self._nodes.values()):
            node.is_lost = True
        self._connections.close()  # each session then kills its processes

    def _watch_cluster(self) -> None:
        try:
            while not self._closed_event.is_set():
                with self._membership_lock:
                    self._update_nodes(self._client.nthreads())
                self._closed_event.wait(POLL_SECONDS)
        except Exception as error:
            if self._closed_event.is_set():  # `close` interrupted the request
                return
            self._failure = HarnessError(
                f"Lost the Dask scheduler at {self._address} ({format_exception(error)}). "
                "Restart it and repeat the command.",
                code="dask-scheduler-lost",
            )

    def _update_nodes(self, thread_counts: dict[str, int]) -> None:
        """Drop the Dask workers that are absent from `thread_counts`, and add the new ones."""
        for address in list(self._rejections):
            node = self._nodes.get(address)
            if address not in thread_counts or (node and node.is_lost):
                del self._rejections[address]
                if node:
                    self._nodes.pop(address).is_lost = True
        new_addresses = [address for address in thread_counts if address not in self._rejections]
        self._rejections |= self._check_versions(new_addresses)
        for address, rejection in self._rejections.items():
            if rejection is None and address not in self._nodes:
                self._add_node(address, thread_counts[address])
        if self._queue.unfinished_count:
            self._report_rejections()

    def _add_node(self, address: str, thread_count: int) -> None:
        used_slot_count = sum(node.slot_count for node in self._nodes.values())
        slot_count = thread_count
        if self._options.workers:
            slot_count = min(slot_count, self._options.workers - used_slot_count)
        if not slot_count:
            return
        node = DaskNode(self._client, address, slot_count, self._preload, self._options.timeout)
        self._nodes[address] = node
        self.worker_count = used_slot_count + slot_count
        for slot in range(slot_count):
            worker = RemoteWorker(node, slot, self._scratch, lambda: self._modules)
            self._start_worker_thread(worker)

    def _report_rejections(self) -> None:
        rejections = [rejection for rejection in self._rejections.values() if rejection]
        if rejections and not self._nodes:
            self._failure = InputError(rejections[0], code="worker-version-mismatch")
            return
        messages = {f"{rejection} Until then it receives no jobs." for rejection in rejections}
        if not self._nodes:
            messages.add(f"Waiting for workers to join the Dask scheduler at {self._address}.")
        for message in messages - self._logged_warnings:
            logger.warning(message)
        self._logged_warnings = messages

    def _check_versions(self, addresses: list[str]) -> dict[str, str | None]:
        """Return, for each of `addresses` that responds, the reason to reject it or None."""
        if not addresses:
            return {}
        responses = self._client.run(
            dask_host.get_versions, list(self._versions), workers=addresses, on_error="return"
        )
        expected_versions = {**self._versions, "harness": dask_host.compute_source_digest()}
        return {
            address: _describe_rejection(address, response, expected_versions)
            for address, response in responses.items()
            if not isinstance(response, OSError)  # it has just left
        }


def _describe_rejection(
    address: str, response: Mapping[str, str | None] | Exception, expected: Mapping[str, str]
) -> str | None:
    if isinstance(response, Exception):
        problems = [f"cannot load this version of harness ({format_exception(response)})"]
    else:
        mismatches = (_describe_mismatch(name, response[name], expected[name]) for name in expected)
        problems = list(filter(None, mismatches))
    if not problems:
        return None
    return (
        f"The Dask worker {address} {', and '.join(problems)}. "
        "Install the driver's versions there, and restart it."
    )


def _describe_mismatch(name: str, actual: str | None, expected: str) -> str | None:
    if actual is None:
        return f"lacks {name} {expected}"
    if actual == expected or (name == "python" and actual.startswith(f"{expected}.")):
        return None
    if name == "harness":
        return "has other harness code than this machine"
    return f"has {name} {actual}, not {expected}"


def _start_local_cluster(worker_count: int | None) -> LocalCluster:
    """Start one Dask worker in this process, with a thread for each of `worker_count` children."""
    return LocalCluster(
        n_workers=1,
        threads_per_worker=worker_count or loky.cpu_count(),
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        # Dask serves health checks even with no dashboard.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _connect_client(address: str) -> Client:
    try:
        # Client waits indefinitely on a port that accepts and never responds, so probe it first.
        # The probe needs a thread, because a notebook's own thread already runs an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _check_scheduler(address)).result()
        # `upload_modules` checks the relevant versions, with a shorter message.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except Exception as error:
        raise InputError(
            f"No Dask scheduler responds at {address} ({format_exception(error)}). "
            "Start one with `dask scheduler`, or correct executor.address.",
            code="dask-scheduler-unreachable",
        ) from None


async def _check_scheduler(address: str) -> None:
    connection_args = Security().get_connection_args("client")
    async with rpc(address, connection_args=connection_args) as scheduler:
        await asyncio.wait_for(scheduler.ncores(), CONNECT_TIMEOUT_SECONDS)
