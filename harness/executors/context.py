"""What a running task can ask of its worker."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from harness.executors.tasks import MetricPoint


@dataclass(frozen=True)
class WorkerContext:
    scratch_directory: Path  # removed when the executor closes, or its process is killed
    report_metrics: Callable[[Sequence[MetricPoint]], None]  # emits a `MetricsReported` event


WORKER_CONTEXT: ContextVar[WorkerContext] = ContextVar("worker_context")


def get_worker_context() -> WorkerContext:
    """Return the context of the running task. Raise `LookupError` outside a task's own thread."""
    return WORKER_CONTEXT.get()
