"""Finds the reusable run of a job, or the reason why it must run again."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from harness.analysis.settings import group_by
from harness.core.job import Job, Metric
from harness.core.run import Run, Status
from harness.jobs.registry import get_job_kind
from harness.planning.fingerprint_changes import describe_changes


class RunCache:
    """An experiment's previous `runs`. `find_incomplete` returns the ids of those without files."""

    def __init__(
        self,
        runs: Iterable[Run] = (),
        deleted: Iterable[Run] = (),
        find_incomplete: Callable[[Sequence[Run]], set[str]] = lambda runs: set(),
    ) -> None:
        self._find_incomplete = find_incomplete
        self._is_incomplete: dict[str, bool] = {}
        self._runs_by_identity = group_by(
            sorted(runs, key=lambda run: -run.timestamp_ms), lambda run: run.identity
        )
        self._deleted_identities = {run.identity for run in deleted}

    def find_run(self, job: Job) -> Run | None:
        return next((run for run in self._list_intact_runs([job]) if is_reusable(job, run)), None)

    def list_missing_jobs(self, jobs: Sequence[Job], is_race: bool) -> list[Job]:
        """Return those of `jobs` that need a fit. A dropped run counts only if `is_race`."""
        self._list_intact_runs(jobs)  # batches the requests to a server
        return [j for j in jobs if not (self.find_run(j) or (is_race and self.find_dropped_run(j)))]

    def find_dropped_run(self, job: Job) -> Run | None:
        """Return a dropped run of `job`, whose folds can be reused."""
        for run in self._list_intact_runs([job]):
            if run.status is Status.DROPPED and _has_fold_scores(job.metric, run):
                return run
        return None

    def count_rerun_reasons(self, jobs: Iterable[Job]) -> Counter[str]:
        """Count the reasons why those of `jobs` that have a run must run again."""
        return Counter(reason for job in jobs if (reason := self._find_rerun_reason(job)))

    def _list_intact_runs(self, jobs: Sequence[Job]) -> list[Run]:
        """Return the runs with the fingerprints of `jobs` that have their files, newest first."""
        runs = [
            run
            for job in jobs
            for run in self._runs_by_identity.get(job.identity, ())
            if job.fingerprint is not None and run.fingerprint == job.fingerprint
        ]
        if unchecked_runs := [run for run in runs if run.run_id not in self._is_incomplete]:
            incomplete_ids = self._find_incomplete(unchecked_runs)
            self._is_incomplete |= {
                run.run_id: run.run_id in incomplete_ids for run in unchecked_runs
            }
        return [run for run in runs if not self._is_incomplete[run.run_id]]

    def _find_rerun_reason(self, job: Job) -> str | None:
        runs = self._runs_by_identity.get(job.identity)
        if not runs:
            return "its run was deleted" if job.identity in self._deleted_identities else None
        run = runs[0]
        if run.status is Status.FAILED:
            return "it failed last time"
        if job.fingerprint is None:
            return "its code or objects cannot be hashed, so it is never reused"
        if run.fingerprint != job.fingerprint:
            return (
                "; ".join(describe_changes(run.fingerprint_inputs, job.fingerprint_inputs))
                or "a hidden value changed"
            )
        if self._is_incomplete.get(run.run_id):
            return "its run has lost its files"
        if run.is_stopped_by_budget:
            return "the budget stopped it"
        if run.status is Status.DROPPED:
            return "a race dropped it"
        return get_job_kind(job).find_missing_output(job, run) or "--force"


def is_reusable(job: Job, run: Run) -> bool:
    is_same = job.fingerprint is not None and run.fingerprint == job.fingerprint
    return (
        is_same
        and run.status is Status.FINISHED
        and not get_job_kind(job).find_missing_output(job, run)
    )


def _has_fold_scores(metric: Metric, run: Run) -> bool:
    is_scored = run.metric == metric.name or f"val_{metric.name}" in run.fold_scores
    return is_scored and metric.digest is not None and metric.digest in ("", run.metric_digest)
