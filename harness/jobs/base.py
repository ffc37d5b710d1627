"""The interface between a kind of job and the rest of a sweep."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from harness.core.job import Job
from harness.core.run import DropDecision, JobResult, Run
from harness.core.work_item import PartResult, WorkItem

if TYPE_CHECKING:
    from harness.config.request import Request
    from harness.executors.base import Executor
    from harness.gate.limits import Limits
    from harness.jobs.sweep_plan import SweepPlan


class JobKind[SpecT, DataT](Protocol):
    """The behaviour of the jobs whose spec is a `SpecT`. Implementations hold no state.

    `DataT` is the input that jobs with one `data_key` share. A job consists of one or more
    numbered parts, such as folds, which work items compute.
    """

    is_deferred: bool = False  # whether a post-sweep step runs the job, in place of a search

    def plan_jobs(
        self, request: Request, frames: Mapping[str, Any]
    ) -> AbstractContextManager[SweepPlan]:
        """Expand `request` into jobs, which are valid until the context exits. Write nothing.

        `frames` holds in-memory tables by name.
        """

    def plan_check(
        self, request: Request, frames: Mapping[str, Any]
    ) -> AbstractContextManager[tuple[SweepPlan, Limits]]:
        """Plan `request` for `harness check`, so that every job is scored, and parse its limits."""

    def validate_check_limits(self, plan: SweepPlan, runs: Sequence[Run]) -> None:
        """Raise if the limits of `plan` do not apply to `runs`, where planning could not tell."""
        return

    def count_parts(self, data: DataT) -> int:
        """Return the number of parts of a job on `data`."""

    def share_data(self, key: str, data: DataT, executor: Executor) -> None:
        """Send the workers of `executor` what `execute_item` needs of `data`, under `key`."""

    def list_work_items(
        self,
        parts_by_job: Mapping[Job[SpecT], Sequence[int]],
        job_data: Mapping[str, DataT],
        worker_count: int,
        has_timeout: bool,
    ) -> list[WorkItem]:
        """Return work items that cover `parts_by_job`, in submission order for `worker_count`.

        `has_timeout` means that each item has the time limit of a whole job.
        """

    @staticmethod
    def execute_item(item: WorkItem, shared: Any) -> Sequence[Sequence[PartResult]]:
        """In a worker, return the part results of each job of `item`, given the `shared` data."""

    def aggregate_results(
        self,
        job: Job[SpecT],
        data: DataT,
        results: Sequence[Any],
        dropped: DropDecision | None = None,
    ) -> JobResult:
        """Combine the part `results` of `job`. With `dropped`, the last parts are missing."""

    def complete_run(self, job: Job[SpecT], data: DataT, result: JobResult, run: Run) -> Run:
        """Return the new `run` of `job` with the fields that depend on `data` and `result`."""

    def get_score(self, job: Job[SpecT], run: Run) -> float:
        """Return the value of `run` that a search optimises, in the direction of `job.metric`."""

    def list_seed_keys(self, job: Job[SpecT]) -> list[str]:
        """Return the settings of `job` whose values are replicates, which a search averages."""

    def get_search_seed(self, job: Job[SpecT]) -> int:
        """Return the seed for a sampler that searches around `job`."""
        return 0

    def apply_ranking(self, job: Job[SpecT], run: Run) -> Run:
        """Return `run` with any ranking options of `job.spec` applied."""
        return run

    def find_missing_output(self, job: Job[SpecT], run: Run) -> str | None:
        """Return why `run` cannot be reused for `job` despite an equal fingerprint, or None."""
        return None

    def find_stop_reason(self, job: Job[SpecT], run: Run) -> str | None:
        """Return why the sweep must stop after `run` of `job`, its first success, or None."""
        return None

    def restore_job(self, job: Job[SpecT], run: Run) -> Job[SpecT] | None:
        """Return `job` with the choices that `run` recorded, or None if they do not apply."""
        return job

    def needs_training(self, job: Job[SpecT]) -> bool:
        """Return whether building the model of a finished `job` requires a new fit."""
        return True
