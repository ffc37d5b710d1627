"""Runs the ensemble jobs, once their possible members have finished."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from harness.core.artifact_policy import NO_ARTIFACTS
from harness.core.job import Job
from harness.core.work_item import PartResult
from harness.jobs.cost_model import CostModel
from harness.jobs.ensemble.selection import list_final_members, select_members
from harness.jobs.registry import get_job_kind
from harness.runner.post_sweep.base import PostSweepStep, SweepContext
from harness.search.base import FitRequest
from harness.search.grid import GridSearch
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)


class BlendStep(PostSweepStep):
    adds_jobs = True

    def run(self, context: SweepContext) -> None:
        for job in context.plan.plan.jobs:
            if get_job_kind(job).is_deferred and not context.scheduler.stop_reason:
                _run_blend(context, job)


def _run_blend(context: SweepContext, planned_job: Job) -> None:
    runner = context.runner
    data = context.plan.split_data[planned_job.data_key]
    selection = select_members(planned_job, data, context.runs, runner.load_predictions)
    if selection is None:
        logger.info("%s was left out, as fewer than two other jobs finished.", planned_job.name)
        return
    job, fold_results = selection
    members = list_final_members(job)
    is_expired = context.budget.start_step_timer()
    if not runner.run_cache.find_run(job):
        unfitted_members = [member for member in members if member not in runner.fits]
        seconds = CostModel.estimate_fit_seconds(*map(context.runs.__getitem__, unfitted_members))
        if not fold_results:
            fold_seconds = CostModel.estimate_fit_seconds(*map(context.runs.__getitem__, members))
            seconds += fold_seconds * len(data.splits.folds)
        if not context.budget.has_time_for(seconds):
            return
        if not _fit_members(context, unfitted_members, len(data.splits.folds), is_expired):
            return
    fits = {job.spec.members.index(m): runner.fits[m] for m in members if m in runner.fits}
    request = FitRequest(job.replace_spec(member_fits=fits), known_results=fold_results)
    runner.run_searches([GridSearch([request])], is_expired)


def _fit_members(
    context: SweepContext, members: Iterable[Job], final_part: int, is_expired: Callable[[], bool]
) -> bool:
    """Repeat `final_part` of `members` in parallel, and return whether that beat `is_expired`."""
    policy = replace(NO_ARTIFACTS, retains_fit=True)
    member_by_job = {
        replace(member.replace_spec(threshold=None), artifact_policy=policy): member
        for member in members
    }

    def retain_fit(job: Job, results: list[PartResult]) -> None:
        if fit := results[0].fit:
            context.runner.fits[member_by_job[job]] = fit

    parts_by_job = dict.fromkeys(member_by_job, (final_part,))
    return context.evaluate_jobs(parts_by_job, retain_fit, is_expired)
