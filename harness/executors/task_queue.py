"""The queue between an executor's caller and its workers: chunking and back-pressure."""

import math
import threading
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import islice

from harness.executors.protocol import CHUNK_SECONDS, Reply, Worker
from harness.executors.tasks import MetricsReported, TaskStarted, WorkerTask

# Workers pause at these limits. After Ctrl-C, all unread replies must be logged within a second.
MAX_UNREAD_REPLIES = 32
MAX_UNREAD_BYTES = 256 * 2**20
MAX_CHUNK_SIZE = 8
# For each worker: how far a task may advance in the queue to reuse a worker's cache.
MAX_SKIPPED_TASKS = 32
MAX_SKIPPED_SECONDS = 20


@dataclass(slots=True, eq=False)
class QueuedTask:
    task: WorkerTask
    data_file_name: str
    is_isolated: bool = False  # whether it must run in a chunk of its own, after a crash
    lost_worker_count: int = 0
    worker: Worker | None = None  # while it runs


type Notification = TaskStarted | MetricsReported | tuple[WorkerTask, Reply]


class TaskQueue:
    """Waiting tasks, running chunks and unread notifications. Every method is thread-safe."""

    def __init__(self) -> None:
        self.is_closed = False
        self.memory_limit_bytes = math.inf  # for all the tasks that run at one time
        self._condition = threading.Condition()
        self._unfinished: dict[WorkerTask, QueuedTask] = {}
        self._waiting: deque[QueuedTask] = deque()
        self._chunk_heads: set[QueuedTask] = set()  # the first task of each running chunk
        self._notifications: deque[Notification] = deque()
        self._unread_reply_count = 0
        self._unread_bytes = 0
        self._seconds_by_cost_key: dict[Hashable, float] = {}

    @property
    def unfinished_count(self) -> int:
        return len(self._unfinished)

    @property
    def is_idle(self) -> bool:
        return not (self._unfinished or self._chunk_heads)

    def add_task(self, queued: QueuedTask) -> None:
        with self._condition:
            self._unfinished[queued.task] = queued
            if queued.task.is_urgent:
                self._waiting.appendleft(queued)
            else:
                self._waiting.append(queued)
            if self._waiting[0] is queued:
                self._condition.notify_all()

    def cancel_tasks(self, tasks: Iterable[WorkerTask]) -> list[QueuedTask]:
        """Forget the unfinished ones of `tasks`, and return those that are running."""
        with self._condition:
            cancelled = {self._unfinished.pop(task) for task in tasks if task in self._unfinished}
            self._waiting = deque(queued for queued in self._waiting if queued not in cancelled)
            self._condition.notify_all()
            return [queued for queued in cancelled if queued.worker is not None]

    def wait_for_task(self) -> bool:
        """Block until a task may start. Return False once the queue is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self.is_closed or self._can_start_task())
            return not self.is_closed

    def claim_chunk(
        self, worker: Worker, worker_count: int, cache_key: Hashable = None
    ) -> list[QueuedTask]:
        """Assign the next tasks to `worker`, one of `worker_count`. The list may be empty.

        A task with `cache_key`, which is that of the worker's previous task, has priority.
        """
        with self._condition:
            if self.is_closed or not self._can_start_task():
                return []
            if cached := self._find_cached_task(cache_key, worker_count):
                self._waiting.remove(cached)
                chunk = [cached]
            else:
                chunk = self._pop_chunk(worker_count)
            self._chunk_heads.add(chunk[0])
            for queued in chunk:
                queued.worker = worker
            return chunk

    def finish_chunk(self, chunk: list[QueuedTask], replies: dict[QueuedTask, Reply]) -> None:
        """Record `replies`, and put the other tasks of `chunk` back at the front of the queue."""
        with self._condition:
            self._chunk_heads.discard(chunk[0])
            remaining = []
            for queued in chunk:
                queued.worker = None
                if queued.task not in self._unfinished:  # cancelled
                    continue
                if queued in replies:
                    self.add_reply(queued.task, replies[queued])
                else:
                    remaining.append(queued)
            self._waiting.extendleft(reversed(remaining))
            self._condition.notify_all()

    def add_reply(self, task: WorkerTask, reply: Reply) -> None:
        with self._condition:
            self._unfinished.pop(task, None)
            self._notifications.append((task, reply))
            self._unread_reply_count += 1
            self._unread_bytes += len(reply.pickled_value)
            if reply.seconds is not None:
                previous_seconds = self._seconds_by_cost_key.get(task.cost_key, reply.seconds)
                self._seconds_by_cost_key[task.cost_key] = (previous_seconds + reply.seconds) / 2
            self._condition.notify_all()

    def add_event(self, event: TaskStarted | MetricsReported) -> None:
        with self._condition:
            self._notifications.append(event)
            self._condition.notify_all()

    def pop_notification(self, timeout: float) -> Notification | None:
        """Return the oldest unread notification, or None if none arrives in `timeout` seconds."""
        with self._condition:
            if not self._condition.wait_for(lambda: self._notifications, timeout):
                return None
            notification = self._notifications.popleft()
            if isinstance(notification, tuple):
                if self._is_paused():
                    self._condition.notify_all()
                self._unread_reply_count -= 1
                self._unread_bytes -= len(notification[1].pickled_value)
            return notification

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()

    def _pop_chunk(self, worker_count: int) -> list[QueuedTask]:
        """Pop the oldest task, and those after it that are known to be fast."""
        # Chunks shrink with the queue, so that all workers finish together.
        max_size = min(MAX_CHUNK_SIZE, len(self._waiting) // (2 * worker_count))
        chunk = [self._waiting.popleft()]
        seconds = self._estimate_seconds(chunk[0])
        while len(chunk) < max_size and self._waiting[0].task.cache_key is None:
            seconds += self._estimate_seconds(self._waiting[0])
            if seconds > CHUNK_SECONDS or not self._has_memory_for(self._waiting[0]):
                break
            chunk.append(self._waiting.popleft())
        return chunk

    def _find_cached_task(self, cache_key: Hashable, worker_count: int) -> QueuedTask | None:
        if cache_key is None:
            return None
        skipped_seconds = 0.0
        for queued in islice(self._waiting, MAX_SKIPPED_TASKS * worker_count):
            if queued.task.cache_key == cache_key and self._has_memory_for(queued):
                return queued
            skipped_seconds += self._estimate_seconds(queued)
            if skipped_seconds > MAX_SKIPPED_SECONDS * worker_count:
                break
        return None

    def _estimate_seconds(self, queued: QueuedTask) -> float:
        if queued.is_isolated:
            return math.inf
        return self._seconds_by_cost_key.get(queued.task.cost_key, math.inf)

    def _is_paused(self) -> bool:
        return (
            self._unread_reply_count >= MAX_UNREAD_REPLIES or self._unread_bytes >= MAX_UNREAD_BYTES
        )

    def _has_memory_for(self, queued: QueuedTask) -> bool:
        """Return whether `queued` fits beside the running tasks. With none running, it does."""
        if not self._chunk_heads:
            return True
        total_bytes = sum(each.task.resources.memory_bytes for each in (queued, *self._chunk_heads))
        return total_bytes <= self.memory_limit_bytes

    def _can_start_task(self) -> bool:
        if not self._waiting or self._is_paused():
            return False
        return self._has_memory_for(self._waiting[0])
