"""Submits the parts of jobs as work items, and collects the results for each job."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from harness.analysis.settings import group_by
from harness.core.job import Job
from harness.core.run import JobResult
from harness.core.work_item import PartResult, WorkItem
from harness.executors.tasks import TaskFinished
from harness.jobs.registry import get_job_kind
from harness.runner.scheduler import Scheduler


class JobEvaluator:
    """Calls `on_complete` with the jobs that have all their requested parts, or a failed one."""

    def __init__(self, scheduler: Scheduler, on_complete: Callable[[list[Job]], None]) -> None:
        # By job and part. The caller adds stored results, and removes the jobs that have ended.
        self.results: dict[Job, dict[int, PartResult]] = {}
        self._scheduler = scheduler
        self._on_complete = on_complete
        self._pending_parts: dict[Job, set[int]] = {}
        self._submitted_items: defaultdict[Job, list[WorkItem]] = defaultdict(list)
        self._blocked_items: dict[Job, WorkItem] = {}  # they wait for the jobs' other parts

    def submit(self, parts_by_job: Mapping[Job, Sequence[int]]) -> None:
        """Queue the part indices that `parts_by_job` lists for each job."""
        scheduler = self._scheduler
        for job, parts in parts_by_job.items():
            self._pending_parts[job] = set(parts)
            self.results.setdefault(job, {})
        for jobs in group_by(parts_by_job, lambda job: type(job.spec).__name__).values():
            items = get_job_kind(jobs[0]).list_work_items(
                {job: parts_by_job[job] for job in jobs},
                scheduler.job_data,
                scheduler.worker_count,
                scheduler.has_timeout,
            )
            for item in items:
                if self._is_blocked(item):
                    self._blocked_items |= dict.fromkeys(item.jobs, item)
                else:
                    self._submit_item(item)

    def _is_blocked(self, item: WorkItem) -> bool:
        return item.reads_previous_results and any(
            self._pending_parts.get(job, set()).difference(item.parts) for job in item.jobs
        )

    def _submit_item(self, item: WorkItem) -> None:
        """Submit `item` for those of its jobs that have not failed."""
        jobs = tuple(job for job in item.jobs if job in self._pending_parts)
        if not jobs:
            return
        item = replace(item, jobs=jobs)
        if item.reads_previous_results:
            previous_results = {job: list(self.results[job].values()) for job in jobs}
            item = replace(item, previous_results=previous_results)
        for job in jobs:
            self._submitted_items[job].append(item)
        self._scheduler.submit(item, self._handle_outcome)

    def _handle_outcome(self, outcome: TaskFinished) -> None:
        item: WorkItem = outcome.task.label
        if outcome.error is not None and len(item.jobs) > 1:  # find the job that is responsible
            for single_job_item in item.split_by_job():
                self._submit_item(single_job_item)
            return
        failure = JobResult(error=f"The job was lost: {outcome.error}")
        results_by_job = outcome.value or [[PartResult(item.parts[0], result=failure)]]
        completed_jobs = []
        for job, results in zip(item.jobs, results_by_job, strict=True):
            if job not in self._pending_parts:  # another part has failed
                continue
            self.results[job] |= {result.part: result for result in results}
            self._pending_parts[job].difference_update(item.parts)
            if results[-1].has_failed or not self._pending_parts[job]:
                self._finish_job(job)
                completed_jobs.append(job)
        for job in item.jobs:
            self._release_blocked_item(job)
        self._on_complete(completed_jobs)

    def _finish_job(self, job: Job) -> None:
        """Mark `job` as complete, and cancel its items that no other job needs."""
        del self._pending_parts[job]
        for item in self._submitted_items.pop(job):
            if self._pending_parts.keys().isdisjoint(item.jobs):
                self._scheduler.cancel(item)

    def _release_blocked_item(self, job: Job) -> None:
        item = self._blocked_items.get(job)
        if item and not self._is_blocked(item):
            for blocked_job in item.jobs:
                del self._blocked_items[blocked_job]
            self._submit_item(replace(item, is_urgent=True))
