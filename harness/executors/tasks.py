"""What a caller submits to an executor, and the events that it receives."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.core.work_item import Resources


@dataclass(frozen=True, eq=False)
class WorkerTask:
    """One call to make in a worker process."""

    call: Callable[[Any], Any]  # receives the value that was broadcast as `data_key`
    data_key: str
    cost_key: Hashable  # tasks with equal keys take about the same time
    imports: tuple[str, ...] = ()  # modules to import before the timeout starts
    label: Any = None  # for the caller; never sent to a worker
    cache_key: Hashable = None  # tasks with equal keys are faster in sequence on one worker
    is_urgent: bool = False  # whether it goes to the front of the queue
    resources: Resources = field(default_factory=Resources)


class MetricPoint(NamedTuple):
    name: str
    value: float
    step: int


@dataclass(frozen=True)
class TaskStarted:
    """A worker has received the task. A task that is retried starts more than once."""

    task: WorkerTask


@dataclass(frozen=True)
class MetricsReported:
    """The running task has called `WorkerContext.report_metrics`."""

    task: WorkerTask
    points: Sequence[MetricPoint]


@dataclass(frozen=True, eq=False)
class TaskFinished:
    """The last event of every task that is not cancelled: its return value, or an error."""

    task: WorkerTask
    value: Any = None
    error: str | None = None


type WorkerEvent = TaskStarted | MetricsReported | TaskFinished
