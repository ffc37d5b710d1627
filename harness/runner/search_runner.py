"""Drives searches: serves each request from the run cache or the scheduler, and logs the runs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import takewhile
from statistics import fmean
from typing import Any

from harness.core.dataset import SAMPLE_PART
from harness.core.job import Job
from harness.core.predictions import Predictions
from harness.core.run import DropDecision, JobResult, Run, Status
from harness.core.work_item import PartResult
from harness.jobs.registry import get_job_kind
from harness.jobs.tabular.fold_results import collect_predictions
from harness.runner.failure_monitor import FailureMonitor
from harness.runner.job_evaluator import JobEvaluator
from harness.runner.provenance import Provenance
from harness.runner.run_cache import RunCache
from harness.runner.scheduler import Scheduler
from harness.search.base import FitReport, FitRequest, Search

MAX_RETAINED_FIT_BYTES = 2**30


class SearchRunner:
    """Turns the requests of searches into runs. `redact` removes secrets from each result."""

    def __init__(
        self,
        scheduler: Scheduler,
        run_cache: RunCache,
        provenance: Provenance,
        redact: Callable[[JobResult], JobResult],
        fail_fast: bool,
    ) -> None:
        self.scheduler = scheduler
        self.run_cache = run_cache
        self.redact = redact
        self.runs = scheduler.run_logger.runs  # logged or reused, by job
        self.reused_count = 0
        self.fits: dict[Job, bytes] = {}  # see `ArtifactPolicy.retains_fit`
        self._fit_bytes = 0
        self._provenance = provenance
        self._failure_monitor = FailureMonitor(fail_fast)
        self._evaluator = JobEvaluator(scheduler, self._handle_completed_jobs)
        self._open_requests: dict[Job, tuple[Search, FitRequest]] = {}  # they wait for the workers
        self._open_request_counts: Counter[Search] = Counter()

    def run_searches(
        self, searches: Sequence[Search], is_expired: Callable[[], bool] = lambda: False
    ) -> None:
        """Run `searches` until they end, or until `is_expired` returns true."""
        self._ask_searches(searches)
        if not self.scheduler.run(is_expired) and not self.scheduler.stop_reason:
            self._log_expired_jobs()
            self.scheduler.run()

    def apply_sweep_options(self) -> None:
        """Give every run, including a reused one, the ranking options of this sweep."""
        for job, run in self.runs.items():
            self.runs[job] = self._provenance.apply_sweep_options(job, run)

    def load_folds(self, job: Job, run: Run) -> dict[int, Any]:
        """Return the fold results that `run` of `job` has stored, by fold index."""
        return self.scheduler.run_logger.load_folds(run, self.scheduler.job_data[job.data_key])

    def load_predictions(self, job: Job, run: Run) -> dict[int, Predictions]:
        """Return the held-out predictions that `run` of `job` has stored, by fold index."""
        return collect_predictions(self.load_folds(job, run).values())

    def _ask_searches(self, searches: Iterable[Search]) -> None:
        """Ask each of `searches` for requests until it has to wait for a worker, or ends."""
        parts_by_job = {}
        for search in searches:
            while search.is_eager or not self._open_request_counts[search]:
                if not (requests := search.ask()):
                    break
                for request in requests:
                    if parts := self._start_request(search, request):
                        parts_by_job[request.job] = parts
        self._evaluator.submit(parts_by_job)

    def _start_request(self, search: Search, request: FitRequest) -> list[int]:
        """Return the parts that `request` needs from workers. If there are none, complete it."""
        job = request.job
        if self._complete_from_cache(search, request):
            return []
        if job not in self._evaluator.results:
            dropped_run = self.run_cache.find_dropped_run(job)
            known_results = (
                self.load_folds(job, dropped_run) if dropped_run else request.known_results
            )
            self._evaluator.results[job] = dict(known_results)
        results = self._evaluator.results[job]
        all_parts = range(self._count_parts(job))
        parts = all_parts if request.folds is None else request.folds
        # A job that a previous budget stopped after its last fold is completed, not dropped.
        if request.drop_decision and (
            request.drop_decision.is_due_to_budget or not results.keys() >= set(all_parts[:-1])
        ):
            parts = ()
        missing_parts = [part for part in parts if part not in results]
        if missing_parts:
            self._open_requests[job] = search, request
            self._open_request_counts[search] += 1
            self._failure_monitor.record_start(job)
        else:
            self._complete_request(search, request)
        return missing_parts

    def _complete_from_cache(self, search: Search, request: FitRequest) -> bool:
        """Complete `request` of `search` from a stored run, and return whether one applied."""
        job = request.job
        if run := self.run_cache.find_run(job):
            self._reuse_run(job, run)
            search.tell(job, self._build_stored_report(job, run))
            return True
        if not (run := self.run_cache.find_dropped_run(job)):
            return False
        if request.drop_decision and request.drop_decision == run.metadata.drop_decision:
            self._reuse_run(job, run)
            return True
        if request.folds is not None and not request.folds:
            search.tell(job, self._build_stored_report(job, run))
            return True
        return False

    def _handle_completed_jobs(self, jobs: Sequence[Job]) -> None:
        searches = []
        for job in jobs:
            search, request = self._open_requests.pop(job)
            self._open_request_counts[search] -= 1
            self._complete_request(search, request)
            searches.append(search)
        if searches and self.scheduler.accepts_items:
            self._ask_searches(searches)

    def _complete_request(self, search: Search, request: FitRequest) -> None:
        """Tell `search` the scores of `request`, and log the run if the job has ended."""
        job = request.job
        all_results = list(self._evaluator.results[job].values())
        get_predictions = partial(collect_predictions, all_results)
        # A fit on a sample may fail for lack of rows, which is no failure of the job.
        results = [result for result in all_results if result.part != SAMPLE_PART]
        seconds = min((result.seconds for result in results), default=0.0)
        if request.folds is not None and not any(result.has_failed for result in results):
            search.tell(job, FitReport(math.nan, False, get_predictions, part_seconds=seconds))
            return
        del self._evaluator.results[job]
        is_complete = len(results) == self._count_parts(job)
        run = self._log_run(job, results, None if is_complete else request.drop_decision)
        if not request.drop_decision:
            self._retain_fit(job, results)
            score = get_job_kind(job).get_score(job, run)
            predict_seconds = run.metrics.get("predict_seconds", 0)
            search.tell(
                job, FitReport(score, True, get_predictions, None, seconds, predict_seconds)
            )

    def _retain_fit(self, job: Job, results: Sequence[PartResult]) -> None:
        for result in results:
            if result.fit and self._fit_bytes + len(result.fit) <= MAX_RETAINED_FIT_BYTES:
                self.fits[job] = result.fit
                self._fit_bytes += len(result.fit)

    def _log_expired_jobs(self) -> None:
        """Log the leading folds of an eager search's open jobs, for a later sweep to resume."""
        for job, (search, _) in self._open_requests.items():
            results: dict[int, Any] = self._evaluator.results.pop(job)
            fold_indices = takewhile(results.__contains__, range(self._count_parts(job) - 1))
            folds = [results[index] for index in fold_indices]
            if search.is_eager and folds:
                metric = job.metric.name
                score = fmean(fold.held_out.get(metric, math.nan) for fold in folds)
                dropped = DropDecision(
                    metric, len(folds), None, score, None, "", score, is_due_to_budget=True
                )
                self._log_run(job, folds, dropped)
        self._open_requests.clear()

    def _reuse_run(self, job: Job, run: Run) -> None:
        if job in self.runs:
            return
        self.runs[job] = run
        self.reused_count += 1
        self._failure_monitor.has_success = True
        if job.is_trial:  # the progress total includes every trial
            self.scheduler.progress.advance()

    def _build_stored_report(self, job: Job, run: Run) -> FitReport:
        return FitReport(
            score=get_job_kind(job).get_score(job, run),
            has_ended=run.status is not Status.DROPPED,
            load_predictions=partial(self.load_predictions, job, run),
            drop_decision=run.metadata.drop_decision,
            part_seconds=run.metrics.get("fit_seconds", 0),
            predict_seconds=run.metrics.get("predict_seconds", 0),
        )

    def _count_parts(self, job: Job) -> int:
        return get_job_kind(job).count_parts(self.scheduler.job_data[job.data_key])

    def _log_run(
        self, job: Job, results: Sequence[PartResult], dropped: DropDecision | None
    ) -> Run:
        scheduler = self.scheduler
        data = scheduler.job_data[job.data_key]
        result = self.redact(get_job_kind(job).aggregate_results(job, data, results, dropped))
        run = self._provenance.build_run(job, data, result)
        scheduler.run_logger.submit(run, job, result)
        if run.status is Status.FAILED:
            scheduler.progress.report_failure(run)
        stop_reason = self._failure_monitor.record_run(job, run)
        scheduler.stop_reason = scheduler.stop_reason or stop_reason
        return run
