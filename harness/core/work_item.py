"""The unit of work that the scheduler runs, and its result for one job."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from harness.core.job import Job
from harness.core.run import JobResult


@dataclass(frozen=True, eq=False)
class PartResult:
    """The result of one part of a job. A job kind may subclass it."""

    part: int
    _: KW_ONLY
    result: JobResult | None = None  # set by the last part, or by a failure
    seconds: float = 0.0  # wall time of the whole part
    predictions: Any = None  # held-out predictions, if the job kind makes any
    fit: bytes | None = None  # the pickled final fit, if `ArtifactPolicy.retains_fit`

    @property
    def has_failed(self) -> bool:
        return self.result is not None and self.result.error is not None


@dataclass(frozen=True)
class Resources:
    """What one task needs while it runs."""

    cpus: int = 1  # threads for BLAS, OpenMP and TensorFlow
    gpus: int = 0  # 0 leaves the visible devices unchanged
    memory_bytes: int = 0  # an estimate, which delays the task until that much is free


@dataclass(frozen=True, eq=False)
class WorkItem:
    """One call in a worker, on the data of `jobs`."""

    jobs: tuple[Job, ...]  # several only if they share a fit
    parts: tuple[int, ...] = ()  # indices of the parts to run for each job
    # If true, the item waits for the jobs' other parts and receives them in `previous_results`.
    reads_previous_results: bool = False
    previous_results: Mapping[Job, Sequence[Any]] = field(default_factory=dict)
    cost_key: Hashable = field(default_factory=object)  # equal for items of similar duration
    cache_key: Hashable = None  # equal for items that reuse the same cache entry in a worker
    imports: tuple[str, ...] = ()  # modules that the worker imports before it starts the clock
    resources: Resources = field(default_factory=Resources)
    is_urgent: bool = False  # whether it goes to the front of the queue

    def split_by_job(self) -> list[WorkItem]:
        return [replace(self, jobs=(job,)) for job in self.jobs]
