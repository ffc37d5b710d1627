"""`algorithm=auto` under a budget: the portfolio in order of gain per second, then tuning.

Each job first fits one fold, which shows its cost and whether it can win or improve the blend.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.job import Job
from harness.core.predictions import Predictions, concatenate_predictions
from harness.core.run import DropDecision
from harness.jobs.cost_model import CostModel
from harness.jobs.ensemble.selection import fit_weights
from harness.planning.job_factory import SplitData
from harness.planning.planner import PortfolioCandidate
from harness.search.base import FitReport, FitRequest, Search
from harness.search.budget import Budget
from harness.search.pruners import compute_jackknife_scores, should_prune

MIN_RACED_BUDGET_FRACTION = 0.05  # a cheaper job is not worth racing
MIN_ROWS_PER_TRIAL = 25  # more trials would only overfit the folds
MAX_TRIAL_COUNT = 400
MIN_ROWS_FOR_TUNING = 5_000  # with fewer rows, most trials change only the seed
MUTATION_STD = 0.25  # as a fraction of a parameter's range, on a log scale
MIN_FAMILY_WEIGHT = 0.02  # so that a family outside the blend still gets occasional trials
FOLD_OVERHEAD_SECONDS = 0.05
MAX_ROWS_FOR_WEIGHTS = 4_000


@dataclass(eq=False)
class Family:
    """A portfolio candidate, with its job and the trials that derive from it."""

    candidate: PortfolioCandidate
    jobs: list[Job]
    trial_count: int = 0


@dataclass(frozen=True, eq=False)
class FinishedJob:
    signed_score: float
    first_fold: Predictions
    out_of_fold: Predictions  # at most `MAX_ROWS_FOR_WEIGHTS` rows
    predict_seconds: float
    refit_seconds: float  # for use in a blend; 0 if this sweep has fitted it


class PortfolioSearch(Search):
    """Runs `candidates` on `data` within `budget`, so its results depend on the elapsed time.

    It is one of `search_count` searches that share `worker_count` workers.
    """

    is_eager = True

    def __init__(
        self,
        candidates: Sequence[PortfolioCandidate],
        data: SplitData,
        budget: Budget,
        worker_count: int,
        search_count: int = 1,
    ) -> None:
        self.data_key = data.key
        self._data = data
        self._budget = budget
        self._parallelism = worker_count / search_count
        self._cost_model = CostModel(data)
        self._families = [Family(candidate, [candidate.job]) for candidate in candidates]
        self._unstarted_jobs = deque(candidate.job for candidate in candidates)
        self._identities = {candidate.job.identity for candidate in candidates}
        row_count = data.splits.info.train_row_count
        self._remaining_trial_count = min(row_count // MIN_ROWS_PER_TRIAL, MAX_TRIAL_COUNT)
        self._queued_requests: list[FitRequest] = []
        self._open_jobs: set[Job] = set()
        self._part_seconds: dict[Job, float] = {}
        self._uncommitted_seconds = math.inf  # of the budget, once the accepted jobs have ended
        self._finished: dict[Job, FinishedJob] = {}
        self._weights: dict[Job, float] = {}  # in a blend of the finished jobs
        self._are_weights_stale = False

    @property
    def _available_seconds(self) -> float:
        return min(self._uncommitted_seconds, self._budget.remaining_fit_seconds)

    def ask(self) -> Sequence[FitRequest]:
        if requests := self._queued_requests:
            self._queued_requests = []
            return requests
        if self._are_weights_stale:
            self._update_weights()
        if len(self._open_jobs) <= math.ceil(self._parallelism) and (job := self._select_job()):
            self._open_jobs.add(job)
            return [FitRequest(job, folds=(0,))]
        return []

    def tell(self, job: Job, report: FitReport) -> None:
        if report.has_ended:
            self._record_result(job, report)
            return
        self._part_seconds[job] = report.part_seconds
        seconds = self._cost_model.estimate_job_seconds(report.part_seconds) / self._parallelism
        available_seconds = self._available_seconds
        decision = None
        is_mutation = all(job is not family.candidate.job for family in self._families)
        is_too_slow = seconds > available_seconds
        if is_mutation or is_too_slow or seconds > MIN_RACED_BUDGET_FRACTION * self._budget.seconds:
            decision = self._find_drop_decision(job, report.load_predictions()[0], is_too_slow)
        if decision:
            self._open_jobs.discard(job)
        else:
            self._uncommitted_seconds = available_seconds - seconds
        self._queued_requests.append(FitRequest(job, drop_decision=decision))

    def _record_result(self, job: Job, report: FitReport) -> None:
        is_reused = job not in self._part_seconds
        self._part_seconds[job] = report.part_seconds
        self._open_jobs.discard(job)
        if not self._open_jobs:
            self._uncommitted_seconds = math.inf
        if not (math.isfinite(report.score) and job.complexity_rank):
            return
        predictions = report.load_predictions()
        folds = range(len(self._data.splits.folds))
        if all(fold in predictions for fold in folds):
            pooled = concatenate_predictions([predictions[fold] for fold in folds])
            stride = 1 + len(pooled.rows) // MAX_ROWS_FOR_WEIGHTS
            self._finished[job] = FinishedJob(
                signed_score=job.metric.sign * report.score,
                first_fold=predictions[0],
                out_of_fold=pooled.take(np.arange(0, len(pooled.rows), stride)),
                predict_seconds=report.predict_seconds,
                refit_seconds=report.part_seconds if is_reused else 0.0,
            )
            self._are_weights_stale = True

    def _update_weights(self) -> None:
        """Blend the finished jobs, and reserve the time that the final blend will take."""
        jobs = list(self._finished)
        predictions = [result.out_of_fold for result in self._finished.values()]
        blend = fit_weights(jobs, self._data.dataset, predictions)
        self._weights = {jobs[member.member_index]: member.weight for member in blend.members}
        members = [self._finished[job] for job in self._weights]
        seconds = self._cost_model.estimate_blend_seconds([m.predict_seconds for m in members])
        self._budget.reserved_seconds[self] = seconds + sum(m.refit_seconds for m in members)
        self._are_weights_stale = False

    def _find_drop_decision(
        self, job: Job, predictions: Predictions, is_too_slow: bool
    ) -> DropDecision | None:
        """Drop `job` if `is_too_slow`, or if its first fold's `predictions` are of no use."""
        if not self._finished:
            return None  # it may be the only job that can give a model
        leader = max(self._finished, key=self._get_signed_score)
        dataset = self._data.dataset
        scores = compute_jackknife_scores(job.metric, dataset, predictions)
        leader_scores = compute_jackknife_scores(
            job.metric, dataset, self._finished[leader].first_fold
        )
        is_dominated = np.isfinite([scores, leader_scores]).all() and should_prune(
            scores[None],
            leader_scores[None],
            job.metric,
            self._data.splits.info,
            is_subsample=False,
        )
        if not is_too_slow and (not is_dominated or self._is_blend_member(job, predictions)):
            return None
        return DropDecision(
            metric=job.metric.name,
            fold_count=1,
            sample_row_count=None,
            score=float(scores[0]),
            leader_fingerprint=leader.fingerprint,
            leader_name=leader.name,
            leader_score=float(leader_scores[0]),
            is_due_to_budget=is_too_slow,
        )

    def _is_blend_member(self, job: Job, predictions: Predictions) -> bool:
        """Return whether the current blend would give weight to the `predictions` of `job`."""
        members = list(self._weights or self._finished)
        first_folds = [predictions, *(self._finished[member].first_fold for member in members)]
        blend = fit_weights([job, *members], self._data.dataset, first_folds)
        return any(member.member_index == 0 and member.weight for member in blend.members)

    def _select_job(self) -> Job | None:
        max_part_seconds = (
            self._available_seconds * self._parallelism / len(self._data.splits.parts)
        )
        # Later candidates are more expensive, so the median so far is a lower bound on their cost.
        has_time = statistics.median(self._part_seconds.values() or [0]) < max_part_seconds
        if self._unstarted_jobs and (has_time or not self._finished):
            return self._unstarted_jobs.popleft()
        while self._remaining_trial_count and (family := self._select_family(max_part_seconds)):
            self._remaining_trial_count -= 1
            job = self._create_trial(family)
            if job.identity not in self._identities:
                self._identities.add(job.identity)
                family.jobs.append(job)
                return job
        return None

    def _select_family(self, max_part_seconds: float) -> Family | None:
        """Return the family within `max_part_seconds` that has the most blend weight per cost."""
        priorities = {}
        for family in self._families:
            best = max(family.jobs, key=self._get_signed_score)
            is_tunable = family.candidate.ranges and best in self._finished
            if is_tunable and self._part_seconds[best] < max_part_seconds:
                weight = sum(self._weights.get(job, 0) for job in family.jobs) + MIN_FAMILY_WEIGHT
                cost = math.sqrt(self._part_seconds[best] + FOLD_OVERHEAD_SECONDS)
                priorities[family] = weight / (1 + family.trial_count) / cost
        return max(priorities, key=priorities.__getitem__, default=None)

    def _get_signed_score(self, job: Job) -> float:
        return self._finished[job].signed_score if job in self._finished else -math.inf

    def _create_trial(self, family: Family) -> Job:
        """Return a mutation of the best job of `family`, or that job with another seed.

        On a small table most trials change only the seed, since its folds cannot resolve small
        differences between settings.
        """
        family.trial_count += 1
        best = max(family.jobs, key=self._get_signed_score)
        ranges = family.candidate.ranges
        rng = np.random.default_rng([family.trial_count, int(family.candidate.job.identity, 16)])
        is_small = self._data.splits.info.train_row_count < MIN_ROWS_FOR_TUNING
        is_replicate = "random_state" in ranges and (family.trial_count % 3 == 0) != is_small
        values: dict[str, float] = {}
        for name, (low, high) in ranges.items():
            current = best.settings.get(f"algorithm.{name}")
            if name == "random_state":
                values[name] = int(rng.integers(low, high))
            elif current or low == high or not is_replicate:
                factor = 1 if is_replicate else (high / low) ** rng.normal(0, MUTATION_STD)
                value = min(max((current or math.sqrt(low * high)) * factor, low), high)
                values[name] = round(value) if isinstance(low, int) else float(f"{value:.2g}")
        return family.candidate.create_variant(values)
