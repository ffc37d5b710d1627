"""The interface of a post-sweep step, and the state that the steps share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from harness.analysis.results import Ranking
from harness.core.job import Job
from harness.core.run import Run
from harness.jobs.sweep_plan import SweepPlan
from harness.runner.job_evaluator import JobEvaluator
from harness.runner.scheduler import Scheduler
from harness.runner.search_runner import SearchRunner
from harness.search.budget import Budget

if TYPE_CHECKING:
    from harness.tracking.store import Store


class PostSweepStep(Protocol):
    # If true, the step runs before the ranking, so that its runs are ranked. Otherwise it runs
    # afterwards, reads `SweepContext.rankings`, and amends existing runs.
    adds_jobs: bool = False

    def run(self, context: SweepContext) -> None:
        """Submit work items to the scheduler of `context`, and wait for them."""


@dataclass(eq=False)
class SweepContext:
    plan: SweepPlan
    runner: SearchRunner
    budget: Budget
    rankings: Sequence[Ranking] = ()
    updated_runs: dict[str, Run] = field(default_factory=dict)  # by run id

    @property
    def runs(self) -> dict[Job, Run]:
        return self.runner.runs

    @property
    def scheduler(self) -> Scheduler:
        return self.runner.scheduler

    @property
    def store(self) -> Store:
        return self.scheduler.run_logger.writer.store

    def update_run(self, run: Run) -> None:
        """Replace the in-memory record of `run`, which may belong to an earlier sweep."""
        self.updated_runs[run.run_id] = run
        for job, previous_run in self.runs.items():
            if previous_run.run_id == run.run_id:
                self.runs[job] = run

    def evaluate_jobs(
        self,
        parts_by_job: Mapping[Job, Sequence[int]],
        on_results: Callable[[Job, list[Any]], None],
        is_expired: Callable[[], bool],
        known_results: Mapping[Job, dict[int, Any]] | None = None,
    ) -> bool:
        """Compute `parts_by_job` without logging runs, and return whether all jobs completed.

        `on_results` receives each job with its part results, which include its `known_results`.
        The remaining jobs are cancelled once `is_expired` returns true.
        """

        def handle_completed_jobs(jobs: list[Job]) -> None:
            for job in jobs:
                on_results(job, list(evaluator.results.pop(job).values()))

        evaluator = JobEvaluator(self.scheduler, handle_completed_jobs)
        evaluator.results.update(known_results or {})
        evaluator.submit(parts_by_job)
        return self.scheduler.run(is_expired)
