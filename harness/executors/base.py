"""The base of all executors: one thread for each worker sends it chunks from a common queue."""

import pickle
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from harness.core.errors import HarnessError
from harness.core.job import UserModule
from harness.executors import shared_data
from harness.executors.protocol import (
    MetricMessage,
    Reply,
    Request,
    Worker,
    WorkerCrashError,
    WorkerInterruptedError,
    WorkerLostError,
    format_exception,
)
from harness.executors.scratch import ScratchDirectory
from harness.executors.task_queue import QueuedTask, TaskQueue
from harness.executors.tasks import (
    MetricsReported,
    TaskFinished,
    TaskStarted,
    WorkerEvent,
    WorkerTask,
)

MAX_LOST_WORKERS = 3  # for one task
JOIN_TIMEOUT_SECONDS = 0.5
# A round trip to a worker acquires the GIL about a dozen times. While the caller computes, each
# acquisition waits for Python's switch interval, 5 ms by default, and the worker is idle.
SWITCH_INTERVAL_SECONDS = 0.0005


class Executor(ABC):
    """Runs tasks on `worker_count` workers. Call its methods from one thread, and close it."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._queue = TaskQueue()
        self._scratch = ScratchDirectory()
        self._data_file_names: dict[str, str] = {}
        self._data_errors: dict[str, str] = {}
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None
        self._previous_switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._previous_switch_interval, SWITCH_INTERVAL_SECONDS))

    @abstractmethod
    def upload_modules(
        self, modules: Mapping[str, UserModule], versions: Mapping[str, str]
    ) -> None:
        """Send the user's `modules` to the workers, which must have the library `versions`."""

    @abstractmethod
    def _add_workers(self) -> None:
        """Start more workers if the queue needs them."""

    @abstractmethod
    def _close_workers(self) -> None: ...

    def broadcast_data(self, key: str, value: Any) -> None:
        """Make a snapshot of `value` the argument of later tasks whose `data_key` is `key`."""
        self._data_errors.pop(key, None)
        try:
            path = self._scratch.make_unique_path()
            shared_data.write_value(value, path)
        except OSError as error:
            raise HarnessError(
                f"Cannot write the data for the workers: {error}. "
                "Set TMPDIR to a directory with more free space.",
                code="scratch-not-writable",
            ) from error
        except Exception as error:
            self._data_errors[key] = f"its data could not be pickled: {format_exception(error)}"
        else:
            self._data_file_names[key] = path.name

    def map_data(self, key: str) -> Any:
        """Return the value broadcast as `key`, or None if it could not be pickled.

        Its large arrays share the workers' memory, so the caller can free the original.
        """
        if key in self._data_errors:
            return None
        return shared_data.map_value(self._scratch.path / self._data_file_names[key])

    def submit(self, task: WorkerTask) -> None:
        """Queue `task` without blocking."""
        if error := self._data_errors.get(task.data_key):
            self._queue.add_reply(task, Reply(error=error))
            return
        self._queue.add_task(QueuedTask(task, self._data_file_names[task.data_key]))
        self._add_workers()

    def cancel(self, tasks: Iterable[WorkerTask], grace_seconds: float = 0) -> None:
        """Drop the unfinished ones of `tasks`, and kill those that outlast `grace_seconds`.

        A task that ends by itself is not reported, and its worker keeps its imports and caches.
        """
        if running := self._queue.cancel_tasks(tasks):
            # Always in another thread, since an unresponsive Dask worker would block the caller.
            timer = threading.Timer(grace_seconds, _interrupt_workers, [running])
            timer.daemon = True
            timer.start()

    def poll_event(self, timeout: float) -> WorkerEvent | None:
        """Return the next event, or None if there is none within `timeout` seconds."""
        notification = self._queue.pop_notification(timeout)
        if notification is None and self._failure is not None:
            raise self._failure
        if isinstance(notification, tuple):
            return _unpickle_reply(*notification)
        return notification

    def release(self) -> None:
        """Close the executor, and offer its idle local workers to the next one in this process."""
        self.close()

    def close(self) -> None:
        """Kill the workers and remove the temporary files."""
        self._queue.close()
        self._close_workers()
        deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._scratch.remove()
        if sys.getswitchinterval() < self._previous_switch_interval:
            sys.setswitchinterval(self._previous_switch_interval)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_worker_thread(self, worker: Worker) -> None:
        thread = threading.Thread(target=self._drive_worker, args=(worker,), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _drive_worker(self, worker: Worker) -> None:
        cache_key = None
        try:
            while self._queue.wait_for_task():
                # Start before claiming, since a ready worker may take the task in the meantime.
                # A start that fails here fails again in `run_chunk`, where it is reported.
                with suppress(WorkerCrashError, WorkerInterruptedError):
                    worker.start()
                if chunk := self._queue.claim_chunk(worker, self.worker_count, cache_key):
                    cache_key = chunk[-1].task.cache_key
                    self._run_chunk(worker, chunk)
        except WorkerLostError:
            pass
        except Exception as error:  # otherwise the caller would wait indefinitely
            self._failure = error

    def _run_chunk(self, worker: Worker, chunk: list[QueuedTask]) -> None:
        """Run `chunk` on `worker`. After a crash, each task is retried in a chunk of its own."""
        requests: dict[QueuedTask, Request] = {}
        replies: dict[QueuedTask, Reply] = {}
        for queued in chunk:
            try:
                requests[queued] = _build_request(queued)
            except Exception as error:
                reason = f"it could not be pickled for a worker: {format_exception(error)}"
                replies[queued] = Reply(error=reason)
        try:
            replies |= self._exchange_messages(worker, requests)
        except WorkerInterruptedError:
            pass
        except WorkerCrashError as crash:
            if culprit := _isolate_tasks(list(requests)):
                replies[culprit] = Reply(error=str(crash))
        except WorkerLostError:
            if culprit := _isolate_tasks(list(requests)):
                culprit.lost_worker_count += 1
                if culprit.lost_worker_count >= MAX_LOST_WORKERS:
                    reason = f"{MAX_LOST_WORKERS} workers in a row died while running it"
                    replies[culprit] = Reply(error=reason)
            raise
        finally:
            self._queue.finish_chunk(chunk, replies)

    def _exchange_messages(
        self, worker: Worker, requests: dict[QueuedTask, Request]
    ) -> dict[QueuedTask, Reply]:
        """Send `requests` to `worker`, publish its metrics, and return its replies."""
        if not requests:
            return {}
        tasks = [queued.task for queued in requests]
        for task in tasks:
            self._queue.add_event(TaskStarted(task))
        messages = worker.run_chunk(list(requests.values()))
        while isinstance(message := next(messages), MetricMessage):
            self._queue.add_event(MetricsReported(tasks[message.request_index], message.points))
        return dict(zip(requests, message, strict=False))


def _interrupt_workers(cancelled: list[QueuedTask]) -> None:
    for worker in {queued.worker for queued in cancelled}:
        if worker is not None:
            worker.interrupt()


def _build_request(queued: QueuedTask) -> Request:
    task = queued.task
    pickled_call = shared_data.pickle_value(task.call)
    return Request(pickled_call, queued.data_file_name, task.imports, task.resources)


def _isolate_tasks(suspects: list[QueuedTask]) -> QueuedTask | None:
    """Keep each of `suspects` out of later chunks. Return the one at fault, if that is known."""
    for queued in suspects:
        queued.is_isolated = True
    return suspects[0] if len(suspects) == 1 else None


def _unpickle_reply(task: WorkerTask, reply: Reply) -> TaskFinished:
    if reply.error is not None:
        return TaskFinished(task, error=reply.error)
    try:
        return TaskFinished(task, pickle.loads(reply.pickled_value))
    except Exception as error:
        reason = f"its result could not be unpickled: {format_exception(error)}"
        return TaskFinished(task, error=reason)
