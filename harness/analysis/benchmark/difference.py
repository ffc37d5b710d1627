"""Compares two experiments: pairs their jobs, and tests each change in score."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from harness.analysis.benchmark.rank_tests import apply_holm_correction
from harness.analysis.entries import get_settings_key
from harness.analysis.results import ALPHA, Analysis, Entry, RankingMetric
from harness.analysis.settings import group_by
from harness.analysis.statistics import RELATIVE_TOLERANCE, run_corrected_t_test
from harness.core.run import Run

# The values of `JobChange.outcome`, in the order of the output.
OUTCOMES = (
    "now fails",
    "worse",
    "better",
    "now works",
    "not tested",
    "within noise",
    "not comparable",
    "still fails",
    "same",
)


@dataclass(frozen=True, eq=False)
class JobScore:
    """The result of one job in one experiment."""

    dataset: str
    name: str
    run: Run
    entry: Entry | None = None  # None if it failed
    metric: RankingMetric | None = None

    @property
    def score(self) -> float:
        return self.entry.score if self.entry else math.nan


@dataclass(frozen=True, eq=False)
class JobChange:
    before: JobScore
    after: JobScore
    improvement: float = math.nan  # positive if it got better; NaN unless both have one metric
    p_value: float = math.nan  # two-sided, with Holm's correction; NaN unless the folds are equal

    @property
    def outcome(self) -> str:
        if not self.before.entry:
            return "now works" if self.after.entry else "still fails"
        if not self.after.entry:
            return "now fails"
        if math.isnan(self.improvement):
            return "not comparable"
        if not self.improvement:
            return "same"
        if math.isnan(self.p_value):
            return "not tested"
        if self.p_value >= ALPHA:
            return "within noise"
        return "better" if self.improvement > 0 else "worse"


@dataclass(frozen=True, eq=False)
class AnalysisDiff:
    changes: tuple[JobChange, ...]  # in the order of `OUTCOMES`, then by p-value
    only_before: tuple[JobScore, ...]
    only_after: tuple[JobScore, ...]


def diff_experiments(before: Analysis, after: Analysis) -> AnalysisDiff:
    """Pair the jobs of `before` and `after` by all settings, and the rest by fewer settings."""
    old_jobs = list(_iter_job_scores(before))
    new_jobs = list(_iter_job_scores(after))
    is_one_table = all(len({job.dataset for job in jobs}) == 1 for jobs in (old_jobs, new_jobs))

    def get_table(job: JobScore) -> Hashable:
        return job.run.target if is_one_table else job.dataset

    key_functions: tuple[Callable[[JobScore], Hashable], ...] = (
        lambda job: (get_table(job), get_settings_key(job.run)),
        lambda job: (get_table(job), job.run.algorithm, get_settings_key(job.run, "algorithm.")),
        lambda job: (get_table(job), job.run.algorithm, repr(job.entry and job.entry.axis_values)),
    )
    changes = []
    for get_key in key_functions:
        new_jobs_by_key = group_by(new_jobs, get_key)
        for key, matches in group_by(old_jobs, get_key).items():
            if len(matches) == len(new_jobs_by_key.get(key, ())) == 1:
                changes.append(_compare_scores(matches[0], new_jobs_by_key[key][0]))
        paired = {job for change in changes for job in (change.before, change.after)}
        old_jobs = [job for job in old_jobs if job not in paired]
        new_jobs = [job for job in new_jobs if job not in paired]
    tested = [change for change in changes if change.improvement and not math.isnan(change.p_value)]
    p_values = apply_holm_correction([change.p_value for change in tested])
    adjusted = dict(zip(tested, p_values, strict=True))
    changes = [replace(change, p_value=adjusted.get(change, math.nan)) for change in changes]
    changes.sort(key=lambda change: (OUTCOMES.index(change.outcome), np.nan_to_num(change.p_value)))
    return AnalysisDiff(tuple(changes), tuple(old_jobs), tuple(new_jobs))


def _iter_job_scores(analysis: Analysis) -> Iterator[JobScore]:
    for ranking in analysis.rankings:
        for entry in ranking.entries:
            yield JobScore(ranking.dataset, entry.name, entry.run, entry, ranking.metric)
    labels = {
        run.run_id: ranking.dataset for ranking in analysis.rankings for run in ranking.failed
    }
    for run in analysis.failed:
        if run.outer_fold is None:
            name = run.name.removeprefix(f"{run.dataset} ")
            yield JobScore(labels.get(run.run_id, run.dataset), name, run)


def _compare_scores(before: JobScore, after: JobScore) -> JobChange:
    metric = before.metric
    if not (before.entry and after.entry and metric and after.metric):
        return JobChange(before, after)
    if metric.key != after.metric.key:
        return JobChange(before, after)
    improvement = metric.sign * (after.score - before.score)
    if math.isclose(before.score, after.score, rel_tol=RELATIVE_TOLERANCE):
        improvement = 0.0
    old_scores = before.entry.get_fold_scores(metric.key)
    new_scores = after.entry.get_fold_scores(metric.key)
    split_info = metric.split_info
    is_paired = split_info.digest == after.metric.split_info.digest and split_info.is_exchangeable
    if not (is_paired and len(old_scores) == len(new_scores) > 1):
        return JobChange(before, after, improvement)
    p_value = float(run_corrected_t_test(new_scores, old_scores, split_info)[1])
    return JobChange(before, after, improvement, 2 * min(p_value, 1 - p_value))
