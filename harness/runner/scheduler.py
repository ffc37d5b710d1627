"""The only loop that waits for workers and for the store."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness.core.errors import HarnessError
from harness.core.work_item import WorkItem
from harness.executors.base import Executor
from harness.executors.tasks import TaskFinished, TaskStarted, WorkerTask
from harness.jobs.registry import get_job_kind
from harness.reporting.progress import ProgressReporter
from harness.runner.run_logger import RunLogger

POLL_SECONDS = 0.05
CANCEL_GRACE_SECONDS = 5  # about the cost of restarting a worker that has imported TensorFlow


class Scheduler:
    """Runs work items on `executor`, while `run_logger` writes finished runs.

    `job_data` maps each `Job.data_key` to its input. `has_timeout` says whether the executor
    limits the duration of an item.
    """

    def __init__(
        self,
        executor: Executor,
        job_data: Mapping[str, Any],
        run_logger: RunLogger,
        progress: ProgressReporter,
        has_timeout: bool = False,
    ) -> None:
        self.job_data = dict(job_data)
        self.run_logger = run_logger
        self.progress = progress
        self.has_timeout = has_timeout
        self.stop_reason: str | None = None  # once set, all work is cancelled for good
        self._executor = executor
        self._shared_keys: set[str] = set()
        self._callbacks: dict[WorkItem, Callable[[TaskFinished], None]] = {}  # of the pending items
        self._tasks: dict[WorkItem, WorkerTask] = {}
        self._start_times: dict[WorkItem, float] = {}  # of the running items, oldest first
        self._is_cancelling = False

    @property
    def worker_count(self) -> int:
        return self._executor.worker_count

    @property
    def accepts_items(self) -> bool:
        return not (self._is_cancelling or self.stop_reason)

    def submit(
        self,
        item: WorkItem,
        on_outcome: Callable[[TaskFinished], None],
        function: Callable[[Any], Any] | None = None,
    ) -> None:
        """Queue `item`, if `accepts_items`. `run` later passes its outcome to `on_outcome`.

        The worker calls `function` on the shared data; by default, the kind's `execute_item`.
        """
        if not self.accepts_items:
            return
        key = item.jobs[0].data_key
        kind = get_job_kind(item.jobs[0])
        if key not in self._shared_keys:
            kind.share_data(key, self.job_data[key], self._executor)
            self._shared_keys.add(key)
        self._callbacks[item] = on_outcome
        self._tasks[item] = WorkerTask(
            call=function or partial(kind.execute_item, item),
            data_key=key,
            cost_key=(item.cost_key, len(item.jobs)),
            imports=item.imports,
            label=item,
            cache_key=item.cache_key,
            is_urgent=item.is_urgent,
            resources=item.resources,
        )
        self._executor.submit(self._tasks[item])

    def cancel(self, item: WorkItem) -> None:
        """Discard the outcome of `item`, and stop it unless it is about to finish."""
        if item in self._tasks:
            self._executor.cancel([self._tasks[item]], CANCEL_GRACE_SECONDS)
            self._remove_item(item)

    def run(self, is_expired: Callable[[], bool] = lambda: False) -> bool:
        """Wait for all items and runs, and return whether no item had to be cancelled.

        Pending items are cancelled once `is_expired` returns true or `stop_reason` is set. After
        SIGINT or SIGTERM they are cancelled too, and `KeyboardInterrupt` is raised when the
        finished jobs have been logged. So is the error of an executor that fails.
        """
        run_logger = self.run_logger
        is_complete = True
        executor_error = None
        with _defer_interrupts() as interrupted:
            while self._callbacks or run_logger.pending_count:
                run_logger.start()
                if interrupted.is_set():
                    run_logger.drop_pending_uploads()
                if self._callbacks and (interrupted.is_set() or self.stop_reason or is_expired()):
                    self._cancel_pending_items()
                    is_complete = False
                elif self._callbacks and not run_logger.is_full:
                    try:
                        self._poll_executor()
                    except HarnessError as error:
                        executor_error = error
                        self._discard_pending_items()
                self._poll_run_logger()
        if executor_error:
            raise executor_error
        if interrupted.is_set():
            raise KeyboardInterrupt
        return is_complete

    def _poll_executor(self) -> None:
        match self._executor.poll_event(POLL_SECONDS):
            case TaskStarted(task) if task.label in self._tasks:
                self._start_times.pop(task.label, None)
                self._start_times[task.label] = time.monotonic()
            case TaskFinished() as outcome:
                self._deliver_outcome(outcome)
        if self._start_times:
            item, start_time = next(iter(self._start_times.items()))
            self.progress.report_running_job(item.jobs[-1].name, time.monotonic() - start_time)

    def _poll_run_logger(self) -> None:
        timeout = 0.0
        if self.run_logger.is_full or (self.run_logger.pending_count and not self._callbacks):
            timeout = POLL_SECONDS
        while self.run_logger.poll_run(timeout):
            self.progress.advance()
            timeout = 0.0

    def _remove_item(self, item: WorkItem) -> Callable[[TaskFinished], None]:
        """Forget the pending `item`, and return its callback."""
        del self._tasks[item]
        self._start_times.pop(item, None)
        return self._callbacks.pop(item)

    def _deliver_outcome(self, outcome: TaskFinished) -> None:
        if outcome.task.label in self._tasks:
            self._remove_item(outcome.task.label)(outcome)

    def _cancel_pending_items(self) -> None:
        """Interrupt the workers, and deliver the results that they had already returned."""
        self._is_cancelling = True
        self._executor.cancel(self._tasks.values())
        while event := self._executor.poll_event(0):
            if isinstance(event, TaskFinished) and event.error is None:
                self._deliver_outcome(event)
        self._is_cancelling = False
        self._discard_pending_items()

    def _discard_pending_items(self) -> None:
        for item in list(self._tasks):
            self._remove_item(item)


@contextmanager
def _defer_interrupts() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second one raises `KeyboardInterrupt`."""
    interrupted = threading.Event()

    def handle_signal(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, handle_signal)
    try:
        yield interrupted
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
