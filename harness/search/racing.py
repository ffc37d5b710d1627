"""Racing: fits the jobs of another search fold by fold, and drops those that cannot win."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.analysis.results import compute_mean
from harness.analysis.settings import group_by, is_seed
from harness.core.dataset import SAMPLE_PART
from harness.core.job import Job
from harness.core.run import DropDecision
from harness.jobs.tabular.automatic_threshold import may_be_rescored
from harness.planning.job_factory import SplitData
from harness.search.base import FitReport, FitRequest, Search
from harness.search.pruners import compute_jackknife_scores, should_prune


@dataclass(eq=False)
class Candidate:
    """One configuration, with a job for each seed. They are ranked and raced together."""

    jobs: Sequence[Job]
    jackknife_scores: dict[int, np.ndarray] = field(default_factory=dict)  # by fold

    @property
    def job(self) -> Job:
        return self.jobs[0]


class RacingSearch(Search):
    """Races the jobs that `search` requests on `data`.

    With `by_algorithm`, a job competes only within its algorithm, whose best job then finishes.
    """

    def __init__(self, search: Search, data: SplitData, by_algorithm: bool) -> None:
        self.data_key = data.key
        self._search = search
        self._data = data
        self._by_algorithm = by_algorithm
        self._reports: dict[Job, FitReport] = {}
        self._jobs_by_fingerprint: dict[str | None, Job] = {}
        self._best_finished: dict[str, Candidate] = {}  # by algorithm
        self._rounds = self._iter_all_rounds()

    def ask(self) -> Sequence[FitRequest]:
        return next(filter(None, self._rounds), ())

    def tell(self, job: Job, report: FitReport) -> None:
        self._reports[job] = report

    def _iter_all_rounds(self) -> Iterator[list[FitRequest]]:
        while jobs := [request.job for request in self._search.ask()]:
            self._jobs_by_fingerprint |= {job.fingerprint: job for job in jobs}
            yield [FitRequest(job, folds=()) for job in jobs]
            yield from self._iter_rounds(
                list(map(Candidate, group_by(jobs, _get_config_key).values()))
            )
            for job in jobs:
                self._search.tell(job, self._reports[job])

    def _iter_rounds(self, candidates: list[Candidate]) -> Iterator[list[FitRequest]]:
        """Yield the requests of each round of a race between `candidates`."""
        splits = self._data.splits
        losers = {c: decision for c in candidates if (decision := self._find_stored_decision(c))}
        active = [candidate for candidate in candidates if candidate not in losers]
        # The last fold is fitted with the final model, so a job that reaches it is ranked.
        stages = [list(range(count)) for count in range(1, len(splits.folds))]
        if splits.sample:
            stages.insert(0, [SAMPLE_PART])
        for folds in stages:
            active = self._remove_ended(active)
            competitors = [c for group in self._group_competitors(active, folds) for c in group]
            yield self._build_requests(losers, competitors, folds)
            active = self._remove_ended(active)
            losers = {}
            for group in self._group_competitors(active, folds):
                losers |= self._find_losers(group, folds)
            active = [candidate for candidate in active if candidate not in losers]
        yield self._build_requests(losers, active, None)
        self._remove_ended(active)

    def _build_requests(
        self,
        losers: dict[Candidate, DropDecision],
        candidates: list[Candidate],
        folds: list[int] | None,
    ) -> list[FitRequest]:
        """Return the requests that drop `losers`, and that fit `folds` of `candidates`."""
        requests = []
        for candidate, decision in losers.items():
            for job in self._list_open_jobs(candidate):
                requests.append(FitRequest(job, drop_decision=decision))
                self._reports[job] = FitReport(math.nan, has_ended=True, drop_decision=decision)
        return requests + [
            FitRequest(j, folds) for c in candidates for j in self._list_open_jobs(c)
        ]

    def _group_competitors(
        self, active: list[Candidate], folds: list[int]
    ) -> list[list[Candidate]]:
        """Return the groups in which `active` candidates compete on `folds`.

        The dummy is in none of them, since the verdict always needs its score.
        """
        # A subsample penalises algorithms unequally, and finished jobs have no fit on it.
        is_subsample = folds == [SAMPLE_PART]
        candidates = active if is_subsample else [*self._best_finished.values(), *active]
        groups = [[candidate for candidate in candidates if candidate.job.complexity_rank]]
        if self._by_algorithm or is_subsample:
            groups = list(group_by(groups[0], lambda candidate: candidate.job.algorithm).values())
        return [group for group in groups if len(group) > 1]

    def _find_losers(
        self, group: list[Candidate], folds: list[int]
    ) -> dict[Candidate, DropDecision]:
        samples = {c: np.array([self._get_jackknife_scores(c, f) for f in folds]) for c in group}
        means = {c: float(x[:, 0].mean()) for c, x in samples.items() if np.isfinite(x).all()}
        if len(means) < 2:
            return {}
        metric = group[0].job.metric
        splits = self._data.splits
        leader = max(means, key=lambda c: (metric.sign * means[c], -c.job.complexity_rank))
        sample = splits.sample if folds == [SAMPLE_PART] else None
        return {
            candidate: DropDecision(
                metric=metric.name,
                fold_count=0 if sample else len(folds),
                sample_row_count=len(sample.train) if sample else None,
                score=score,
                leader_fingerprint=leader.job.fingerprint,
                leader_name=leader.job.name,
                leader_score=means[leader],
            )
            for candidate, score in means.items()
            if candidate is not leader
            and self._list_open_jobs(candidate)
            and should_prune(samples[candidate], samples[leader], metric, splits.info, bool(sample))
        }

    def _get_jackknife_scores(self, candidate: Candidate, fold: int) -> np.ndarray:
        """Return the jackknife scores of `candidate` on `fold`, averaged over its seeds."""
        if fold not in candidate.jackknife_scores:
            dataset = self._data.dataset
            seed_scores = []
            for job in candidate.jobs:
                predictions = self._reports[job].load_predictions().get(fold)
                if predictions and may_be_rescored(job, dataset, predictions):
                    predictions = None
                seed_scores.append(compute_jackknife_scores(job.metric, dataset, predictions))
            candidate.jackknife_scores[fold] = np.mean(seed_scores, axis=0)
        return candidate.jackknife_scores[fold]

    def _find_stored_decision(self, candidate: Candidate) -> DropDecision | None:
        """Return a previous race's decision to drop `candidate`, if its leader competes again."""
        decisions = [self._reports[job].drop_decision for job in self._list_open_jobs(candidate)]
        decision = next(iter(decisions), None)
        if decision is None or any(other != decision for other in decisions):
            return None
        job = candidate.job
        leader = self._jobs_by_fingerprint.get(decision.leader_fingerprint)
        is_competitor = leader and (leader.algorithm == job.algorithm or not self._by_algorithm)
        if is_competitor and not decision.is_due_to_budget and decision.metric == job.metric.name:
            return decision
        return None

    def _remove_ended(self, candidates: list[Candidate]) -> list[Candidate]:
        """Return the open `candidates`, and record the best finished one of each algorithm."""
        open_candidates = []
        for candidate in candidates:
            best = self._best_finished.get(candidate.job.algorithm)
            if self._list_open_jobs(candidate):
                open_candidates.append(candidate)
            elif self._get_signed_score(candidate) > self._get_signed_score(best):
                self._best_finished[candidate.job.algorithm] = candidate
        return open_candidates

    def _get_signed_score(self, candidate: Candidate | None) -> float:
        if candidate is None:
            return -math.inf
        scores = [self._reports[job].score for job in candidate.jobs]
        return candidate.job.metric.sign * compute_mean(scores)

    def _list_open_jobs(self, candidate: Candidate) -> list[Job]:
        return [job for job in candidate.jobs if not self._reports[job].has_ended]


def _get_config_key(job: Job) -> str:
    return repr({key: value for key, value in job.settings.items() if not is_seed(key)})
