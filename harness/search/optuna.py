"""A search with Optuna's TPE sampler, which receives only validation scores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import TrialState

from harness.analysis.results import compute_mean
from harness.analysis.settings import group_by, is_number, list_magnitudes
from harness.config.overrides import Axis
from harness.core.job import Job
from harness.jobs.registry import get_job_kind
from harness.planning.planner import SearchSpace
from harness.search.base import FitReport, FitRequest, Search

BATCH_SIZE = 4  # constant, so that the trials do not depend on the number of workers
STARTUP_TRIAL_COUNT = 8
MAX_ATTEMPTS_PER_TRIAL = 20  # to sample a job that is not a duplicate


def create_studies(spaces: Iterable[SearchSpace], trial_count: int) -> list[OptunaSearch]:
    """Return searches of `trial_count` trials. `spaces` that differ only in seed share one."""

    def get_study_key(space: SearchSpace) -> str:
        job = space.example_job
        seed_keys = get_job_kind(job).list_seed_keys(job)
        return repr(({**job.settings, **dict.fromkeys(seed_keys)}, space.axes))

    return [OptunaSearch(group, trial_count) for group in group_by(spaces, get_study_key).values()]


class OptunaSearch(Search):
    """Runs `trial_count` trials, each scored by its mean over the seeds in `replicates`."""

    def __init__(self, replicates: list[SearchSpace], trial_count: int) -> None:
        job = replicates[0].example_job
        self.data_key = job.data_key
        self._replicates = replicates
        self._remaining_count = trial_count
        self._axes = replicates[0].axes
        self._distributions = {name: _build_distribution(axis) for name, axis in self._axes.items()}
        self._study = _create_study(job)
        self._pending_trials: list[tuple[optuna.Trial, list[Job]]] = []
        self._jobs_by_identity: dict[str, list[Job]] = {}  # for each trial, a job for each seed
        self._reports: dict[Job, FitReport] = {}

    def ask(self) -> Sequence[FitRequest]:
        self._finish_pending_trials()
        batch_size = BATCH_SIZE if self._jobs_by_identity else STARTUP_TRIAL_COUNT
        batch_size = min(batch_size, self._remaining_count)
        batch: list[list[Job]] = []
        for _ in range(batch_size * MAX_ATTEMPTS_PER_TRIAL):
            trial = self._study.ask(self._distributions)
            values = {name: _decode_value(self._axes[name], x) for name, x in trial.params.items()}
            jobs = [
                replace(space.create_job({**space.fixed_values, **values}), is_trial=True)
                for space in self._replicates
            ]
            if self._jobs_by_identity.setdefault(jobs[0].identity, jobs) is jobs:
                batch.append(jobs)
            self._pending_trials.append((trial, self._jobs_by_identity[jobs[0].identity]))
            if len(batch) == batch_size:
                break
        self._remaining_count = self._remaining_count - len(batch) if batch else 0
        return [FitRequest(job) for jobs in batch for job in jobs]

    def tell(self, job: Job, report: FitReport) -> None:
        self._reports[job] = report

    def _finish_pending_trials(self) -> None:
        """Tell the study in the order of sampling, which is independent of the workers."""
        for trial, jobs in self._pending_trials:
            reports = [self._reports[job] for job in jobs]
            score = compute_mean([report.score for report in reports])
            decisions = [report.drop_decision for report in reports if report.drop_decision]
            if math.isfinite(score):
                self._study.tell(trial, score)
            elif decisions:
                trial.report(decisions[0].score, decisions[0].fold_count)
                self._study.tell(trial, state=TrialState.PRUNED)
            else:
                self._study.tell(trial, state=TrialState.FAIL)
        self._pending_trials.clear()


def _create_study(job: Job) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=STARTUP_TRIAL_COUNT,
        constant_liar=True,
        seed=get_job_kind(job).get_search_seed(job),
    )
    direction = StudyDirection.MAXIMIZE if job.metric.greater_is_better else StudyDirection.MINIMIZE
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # Optuna logs each new study
    study = optuna.create_study(sampler=sampler, direction=direction)
    optuna.logging.set_verbosity(verbosity)
    return study


def _is_ordinal(axis: Axis) -> bool:
    """Return whether `axis` lists numbers, so that a trial is informative about its neighbours."""
    is_numeric = len(axis.values) > 2 and all(map(is_number, axis.values))
    return is_numeric and None not in list_magnitudes(axis.key, axis.values)


def _build_distribution(axis: Axis) -> BaseDistribution:
    interval = axis.interval
    if _is_ordinal(axis):
        return IntDistribution(0, len(axis.values) - 1)
    if interval is None:  # by index, since a choice can be a list
        return CategoricalDistribution(range(len(axis.values)))
    if isinstance(interval.low, int) and isinstance(interval.high, int):
        return IntDistribution(interval.low, interval.high, log=interval.log)
    return FloatDistribution(interval.low, interval.high, log=interval.log)


def _decode_value(axis: Axis, sample: Any) -> Any:
    """Convert a `sample` from the distribution of `axis` to a value of its setting."""
    if axis.interval is None:
        return (sorted(axis.values) if _is_ordinal(axis) else axis.values)[sample]
    if isinstance(sample, int):
        return sample
    # Four significant digits are easy to read and to retype.
    return min(max(float(f"{sample:.4g}"), axis.interval.low), axis.interval.high)
