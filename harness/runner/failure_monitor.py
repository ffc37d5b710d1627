"""Decides when failures make the rest of a sweep pointless."""

from harness.core.job import Job
from harness.core.run import Run, Status
from harness.jobs.registry import get_job_kind

MIN_IDENTICAL_FAILURES = 8


class FailureMonitor:
    """With `fail_fast`, any failure stops the sweep; otherwise only identical initial ones do."""

    def __init__(self, fail_fast: bool) -> None:
        self.has_success = False
        self._fail_fast = fail_fast
        self._errors: set[str | None] = set()
        self._failure_count = 0
        self._started_pairs: set[tuple[str, str]] = set()  # (dataset, algorithm)
        self._failed_pairs: set[tuple[str, str]] = set()

    def record_start(self, job: Job) -> None:
        self._started_pairs.add((job.dataset, job.algorithm))

    def record_run(self, job: Job, run: Run) -> str | None:
        """Record the new `run` of `job`, and return the reason to stop the sweep, if any."""
        is_initial = not self.has_success and len(self._errors) <= 1
        if run.status is not Status.FAILED:
            self.has_success = True
            return get_job_kind(job).find_stop_reason(job, run) if is_initial else None
        if self._fail_fast:
            return "a job failed, and --fail-fast is set"
        self._errors.add(run.error)
        self._failure_count += 1
        self._failed_pairs.add((job.dataset, job.algorithm))
        if self.has_success or len(self._errors) > 1:
            return None
        # One broken algorithm must not stop the others.
        are_all_broken = self._started_pairs <= self._failed_pairs
        if are_all_broken and self._failure_count >= MIN_IDENTICAL_FAILURES:
            return "the first jobs all failed in the same way"
        return None
