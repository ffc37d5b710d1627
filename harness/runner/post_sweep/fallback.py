"""Fits the dummy on each dataset on which no job finished within the budget."""

from harness.core.run import Status
from harness.runner.post_sweep.base import PostSweepStep, SweepContext
from harness.search.base import FitRequest
from harness.search.grid import GridSearch


class FallbackStep(PostSweepStep):
    adds_jobs = True

    def run(self, context: SweepContext) -> None:
        ended_keys = {
            job.data_key for job, run in context.runs.items() if run.status is not Status.DROPPED
        }
        jobs = [job for job in context.plan.plan.fallbacks if job.data_key not in ended_keys]
        context.runner.run_searches([GridSearch(map(FitRequest, jobs))])
