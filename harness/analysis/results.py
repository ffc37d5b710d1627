"""The records that the analysis returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness.core.dataset import Finding, RanksOn, SplitInfo, Task
from harness.core.run import Run
from harness.core.schema import stored_as, stored_record

ALPHA = 0.05  # the significance level of every test


def compute_mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


@dataclass(frozen=True)
class RankingMetric:
    """The metric that ranks the runs on one split."""

    name: str
    sign: int  # +1 if larger is better
    split_info: SplitInfo
    has_direction: bool = True  # if False, `sign` only orders the rows and no job is the best

    @property
    def key(self) -> str:
        """The name under which the ranking score is logged, such as `val_r2`."""
        if self.split_info.ranks_on == RanksOn.ALL:
            return self.name
        return f"{self.split_info.ranks_on}_{self.name}"

    @property
    def is_held_out(self) -> bool:
        return self.split_info.ranks_on.is_held_out


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One row of a leaderboard: a job, averaged over its seeds."""

    runs: tuple[Run, ...]  # ordered by seed
    name: str
    axis_values: Mapping[str, Any]  # its value on each axis of its algorithm
    score: float  # NaN if it has none
    failure_count: int = 0  # seeds that failed, which are not in `runs`

    @property
    def run(self) -> Run:
        """The representative run: that of the first seed, whatever its score."""
        return self.runs[0]

    @property
    def algorithm(self) -> str:
        return self.runs[0].algorithm

    @property
    def is_dummy(self) -> bool:
        return self.runs[0].complexity_rank == 0 or self.algorithm == "dummy"

    def get_mean(self, key: str) -> float:
        """Return the mean over seeds of the logged metric `key`, or NaN if a run lacks it."""
        return compute_mean([run.metrics.get(key, math.nan) for run in self.runs])

    def get_fold_scores(self, key: str) -> tuple[float, ...]:
        """Return `key` on each fold that defines it, or () if the seeds have different folds."""
        if not self.run.has_split_metrics:  # seeds replace folds
            return tuple(run.metrics.get(key, math.nan) for run in self.runs)
        scores = [run.fold_scores.get(key, ()) for run in self.runs]
        if len(set(map(len, scores))) > 1:
            return ()
        means = scores[0] if len(scores) == 1 else map(compute_mean, zip(*scores, strict=True))
        # ROC AUC is undefined on a fold of one class, and R2 on a fold of one row, for every job.
        return tuple(mean for mean in means if not math.isnan(mean))

    def get_interval(self, metric: str) -> tuple[float, float] | None:
        """Return the 95% confidence interval of the test score of `metric`, if it is finite."""
        intervals = [run.metadata.intervals.get(metric, ()) for run in self.runs]
        if not all(intervals) or any(None in interval for interval in intervals):
            return None
        low, high = map(compute_mean, zip(*intervals, strict=True))
        return (low, high) if math.isfinite(high - low) else None


@stored_record
class Verdict:
    """The best, tied and recommended jobs on one dataset, as run ids."""

    dataset: str = stored_as("dataset")
    metric: str = stored_as("metric")
    best: str | None = stored_as("best")
    # Excludes the best job. None without exchangeable folds.
    tied: tuple[str, ...] | None = stored_as("tied")
    recommended: str | None = stored_as("recommended")


@dataclass(frozen=True, eq=False)
class Curve:
    """The validation curve of one algorithm along one axis."""

    axis: str
    entries: tuple[Entry, ...]  # one for each value, in ascending order
    positions: tuple[float, ...] | None  # the magnitudes of the values, if all have one
    direction: int  # +1 if larger values are more complex, -1 if simpler, 0 if unknown
    is_profile: bool  # whether other settings vary too, so each point is the best at its value
    optimum: Entry
    underfit: Entry | None = None  # the most complex entry that underfits
    overfit: Entry | None = None  # the simplest entry that overfits


@dataclass(frozen=True, eq=False)
class Elbow:
    """tWCSS by number of clusters K, for one algorithm and preprocessing."""

    name: str
    entries: Mapping[int, Entry]  # by K, ascending
    twcss: Mapping[int, float]  # by K; derived from pWCSS for K=1 if that was not run
    bend: int | None  # the K of the sharpest bend; None if there are too few values of K
    ratio: float  # of the gain at `bend` to the largest later gain
    k: int | None  # `bend`, if `ratio` is large enough
    silhouette_k: int | None
    searched_range: range  # the consecutive values of K that were considered


@dataclass(frozen=True, eq=False)
class Ranking:
    """The jobs on one dataset and split, best first."""

    dataset: str  # with its variant, if any: "blobs centers=4"
    variant: Mapping[str, Any]
    metric: RankingMetric
    entries: tuple[Entry, ...]  # those without a score come last
    best: Entry | None = None
    tied: tuple[Entry, ...] | None = None
    recommended: Entry | None = None
    standard_error: float = math.nan  # of the best score
    curves: tuple[Curve, ...] = ()
    elbows: tuple[Elbow, ...] = ()
    # By job name, in ascending order of training size.
    learning_curves: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict)
    # By cost metric, in ascending order of cost.
    pareto_fronts: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict)
    dropped: tuple[Run, ...] = ()  # by a race or the budget
    failed: tuple[Run, ...] = ()
    outer_rankings: tuple[Ranking, ...] = ()  # one for each outer fold of split=nested
    color_indices: Mapping[str, int] = field(default_factory=dict)  # as in `Analysis`

    @property
    def first_run(self) -> Run:
        """A run from which to read what all have in common, such as the dataset and task."""
        return self.entries[0].run

    @property
    def task(self) -> Task:
        return self.first_run.task

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def selected(self) -> Entry | None:
        """The job that the experiment's name resolves to: the recommended or the only one."""
        if self.recommended is None and len(self.entries) == 1:
            return self.entries[0]
        return self.recommended

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if not math.isnan(entry.score)]

    @property
    def dummy(self) -> Entry | None:
        return next((entry for entry in self.scored if entry.is_dummy), None)

    @property
    def best_by_algorithm(self) -> dict[str, Entry]:
        """The best job of each algorithm, best first."""
        entries: dict[str, Entry] = {}
        for entry in self.scored:
            entries.setdefault(entry.algorithm, entry)
        return entries

    @property
    def verdict(self) -> Verdict:
        return Verdict(
            dataset=self.dataset,
            metric=self.metric.name,
            best=_get_run_id(self.best),
            tied=None if self.tied is None else tuple(entry.run.run_id for entry in self.tied),
            recommended=_get_run_id(self.recommended),
        )


def _get_run_id(entry: Entry | None) -> str | None:
    return entry.run.run_id if entry else None


@dataclass(frozen=True, eq=False)
class Trend:
    """The best score of each algorithm along a numeric `dataset` setting."""

    dataset: str
    setting: str
    metric: str
    scores: Mapping[str, Mapping[float, float]]  # by algorithm, then by value


class ScoredOn(StrEnum):
    """The rows on which the selected job of each algorithm is scored."""

    TEST = "test"
    OUTER_FOLDS = "outer_folds"
    FOLDS = "folds"  # each algorithm has one job, so there is no selection
    OTHER_FOLDS = "other_folds"  # each fold scores the job that the other folds select
    OTHER_HALF = "other_half"  # likewise, with the two halves of a holdout set
    LABELS = "labels"  # the reference labels of a clustering
    SAME_ROWS = "same_rows"  # the rows that selected it, so the score is optimistic


@dataclass(frozen=True, eq=False)
class Estimate:
    """The estimated score of one algorithm on one dataset."""

    scores: tuple[float, ...]  # by split or fold, averaged over seeds; empty if it failed
    std: float  # over splits, folds and seeds; NaN for a single score
    selected_entries: tuple[Entry, ...]  # one for each split
    config_count: int  # the size of its search space
    fit_seconds: float  # the total of all its fits
    failed_job_count: int
    failure_reason: str  # empty if it has a score

    @property
    def score(self) -> float:
        return compute_mean(self.scores or [math.nan])


@dataclass(frozen=True, eq=False)
class DatasetScores:
    """One row of a benchmark's table."""

    name: str
    metric: RankingMetric
    scored_on: ScoredOn
    split_count: int
    estimates: Mapping[str, Estimate]  # by algorithm
    leaders: tuple[str, ...] = ()  # the best algorithm, and those tied with it


@dataclass(frozen=True)
class PairwiseTest:
    """Wilcoxon's signed-rank test of two algorithms."""

    first: str  # the control, or else the algorithm with the better mean rank
    second: str
    p_value: float
    adjusted_p_value: float  # with Holm's correction
    first_leads: bool
    win_tie_loss: tuple[int, int, int]  # of `first`
    difference: float  # the Hodges-Lehmann estimate of the advantage of `first`
    low: float  # the bounds of its 95% confidence interval
    high: float

    @property
    def names(self) -> tuple[str, str]:
        return self.first, self.second

    @property
    def is_significant(self) -> bool:
        return self.adjusted_p_value < ALPHA

    @property
    def winner(self) -> str | None:
        if not self.is_significant:
            return None
        return self.first if self.first_leads else self.second


@dataclass(frozen=True, eq=False)
class BenchmarkComparison:
    """A comparison of algorithms, or of the variants of an ablation, across datasets."""

    datasets: tuple[DatasetScores, ...]
    ranked_datasets: tuple[DatasetScores, ...]  # those on which ranks and tests are computed
    mean_ranks: Mapping[str, float]  # best first
    friedman_statistic: float  # chi-square, corrected for ties
    friedman_p_value: float
    pairs: tuple[PairwiseTest, ...]  # empty if the scores allow no test
    control: str | None
    is_relative: bool  # whether differences are fractions of the larger error, as units differ
    incomplete_algorithms: tuple[str, ...]  # those that a ranked dataset lacks

    def list_estimates(self, name: str) -> list[Estimate]:
        """Return the estimates of the algorithm `name`, one for each dataset."""
        rows = self.datasets if name in self.incomplete_algorithms else self.ranked_datasets
        return [row.estimates[name] for row in rows if name in row.estimates]

    def get_mean_config_count(self, name: str) -> int:
        counts = [estimate.config_count for estimate in self.list_estimates(name)]
        return round(compute_mean(counts))

    def get_mean_fit_seconds(self, name: str) -> float:
        return compute_mean([estimate.fit_seconds for estimate in self.list_estimates(name)])


@dataclass(frozen=True, eq=False)
class Analysis:
    """The analysis of one experiment."""

    rankings: tuple[Ranking, ...]
    findings: tuple[Finding, ...]
    failed: tuple[Run, ...]
    excluded_counts: Mapping[str, int]  # the number of runs, by reason
    trends: tuple[Trend, ...] = ()
    benchmark: BenchmarkComparison | None = None
    unranked_reasons: Mapping[str, str] = field(default_factory=dict)  # by run id; with failures
    # By algorithm, so that each has the same color in every figure.
    color_indices: Mapping[str, int] = field(default_factory=dict)

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return tuple(ranking.verdict for ranking in self.rankings)
