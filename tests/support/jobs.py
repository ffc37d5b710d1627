"""Plan and evaluate jobs in the test's own process, with no store and no workers."""

from collections import deque
from types import SimpleNamespace
from unittest.mock import Mock

from harness.api.sweep_request import build_request
from harness.executors.tasks import TaskFinished
from harness.jobs.tabular.evaluation import fit_final
from harness.jobs.tabular.fold_results import aggregate_fold_results
from harness.runner.job_evaluator import JobEvaluator
from harness.runner.scheduler import Scheduler
from harness.runner.sweep import plan_sweep


def open_plan(*overrides, **arguments):
    request, frames, _ = build_request(overrides, **arguments)
    return plan_sweep(request, frames)


def make_plan(*overrides, **arguments):
    with open_plan(*overrides, **arguments) as sweep_plan:
        return sweep_plan


def fit_job(*overrides, **arguments):
    with open_plan(*overrides, **arguments) as sweep_plan:
        (job,) = sweep_plan.jobs
        data = sweep_plan.split_data[job.data_key]
        return fit_final(job, data.dataset, data.splits)


class InlineExecutor:
    """Runs each task in this process when it is polled."""

    worker_count = 1

    def __init__(self):
        self.data = {}
        self.tasks = deque()

    def broadcast_data(self, key, value):
        self.data[key] = value

    def map_data(self, key):
        return None

    def submit(self, task):
        self.tasks.append(task)

    def cancel(self, tasks, grace_seconds=0):
        self.tasks = deque(task for task in self.tasks if task not in tasks)

    def poll_event(self, timeout):
        if not self.tasks:
            return None
        task = self.tasks.popleft()
        return TaskFinished(task, task.call(self.data[task.data_key]))


def create_scheduler(executor, sweep_plan):
    """Return a scheduler for `sweep_plan` that has no store."""
    # Unlike a `Mock`, this raises on an unknown attribute, which would otherwise loop forever.
    run_logger = SimpleNamespace(
        pending_count=0,
        is_full=False,
        start=lambda: None,
        poll_run=lambda timeout: False,
        drop_pending_uploads=lambda: None,
    )
    return Scheduler(executor, sweep_plan.job_data, run_logger, progress=Mock())


def evaluate_jobs(*overrides, **arguments):
    """Return the result of each planned job, computed through the real scheduler."""
    with open_plan(*overrides, **arguments) as sweep_plan:
        scheduler = create_scheduler(InlineExecutor(), sweep_plan)
        evaluator = JobEvaluator(scheduler, on_complete=lambda jobs: None)
        parts = {key: range(len(data.splits.parts)) for key, data in sweep_plan.split_data.items()}
        evaluator.submit({job: parts[job.data_key] for job in sweep_plan.jobs})
        scheduler.run()
    return {
        job: aggregate_fold_results(
            job, sweep_plan.split_data[job.data_key].dataset, evaluator.results[job].values()
        )
        for job in sweep_plan.jobs
    }


def evaluate_job(*overrides, **arguments):
    (job_result,) = evaluate_jobs(*overrides, **arguments).values()
    assert job_result.error is None, job_result.traceback
    return job_result
