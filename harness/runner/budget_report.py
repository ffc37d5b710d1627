"""Applies a sweep's budget to its searches, and reports what the budget left unfinished."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from harness.core.job import Job
from harness.core.run import Run, Status
from harness.jobs.sweep_plan import SweepPlan
from harness.search.budget import Budget
from harness.utils.console_logging import get_logger
from harness.utils.formatting import format_count, format_list

logger = get_logger(__name__)


def create_expiry_check(
    budget: Budget, plan: SweepPlan, runs: Mapping[Job, Run]
) -> Callable[[], bool]:
    """Return a predicate for whether the searches of `plan` have spent `budget`.

    Data without a fallback job, as in clustering, must first have an entry in `runs`.
    """
    required_keys = {job.data_key for job in plan.example_jobs}
    required_keys -= {job.data_key for job in plan.plan.fallbacks}
    return lambda: (
        budget.remaining_fit_seconds <= 0 and required_keys <= {job.data_key for job in runs}
    )


def mark_expired_runs(plan: SweepPlan, runs: dict[Job, Run]) -> None:
    """Set `expired_budget` in `runs` on the data where `plan` finished nothing but the dummy."""
    ended_identities = {job.identity for job, run in runs.items() if not run.is_stopped_by_budget}
    expired_keys = {
        job.data_key for job in plan.example_jobs if job.identity not in ended_identities
    }
    for job, run in runs.items():
        if job.complexity_rank and run.status is Status.FINISHED:
            expired_keys.discard(job.data_key)
    for job, run in runs.items():
        if job.data_key in expired_keys:
            runs[job] = replace(run, expired_budget_seconds=plan.options.budget)


def report_unfinished_jobs(plan: SweepPlan, runs: Mapping[Job, Run]) -> None:
    """Log the jobs and trials of `plan` that have no result in `runs`."""
    ended_identities = {job.identity for job, run in runs.items() if not run.is_stopped_by_budget}
    names = [job.name for job in plan.jobs if job.identity not in ended_identities]
    portfolio_algorithms = {candidate.job.algorithm for candidate in plan.plan.candidates}
    trials = [job for job in runs if job.is_trial and job.algorithm not in portfolio_algorithms]
    phrases = []
    if names:
        phrases.append(f"{format_count(len(names), 'job')} ({format_list(names, 3)})")
    if plan.trials > len(trials):
        phrases.append(format_count(plan.trials - len(trials), "trial"))
    if phrases:
        logger.info(
            "The budget of %g s left %s undone. "
            "Run it again with a larger budget, or none, to resume.",
            plan.options.budget,
            format_list(phrases),
        )
