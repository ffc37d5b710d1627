"""The gate's rules. A job fails if its mean score drops by more than the tolerance.

If the data has changed, the drop must also exceed the sampling noise of the new folds.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from harness.analysis.settings import UNSET, format_setting
from harness.gate.baseline import SCORED_ON_SEEDS, Baseline, JobScores, to_json_key
from harness.gate.job_matcher import match_jobs
from harness.gate.limits import Limits
from harness.gate.noise import compute_alpha, compute_noise, compute_normal_noise
from harness.metrics.paired_tests import list_companion_metrics
from harness.metrics.registry import UNSUPERVISED_METRIC_NAMES
from harness.utils.formatting import format_count, format_list, format_number

# Describes the differences between two mappings of module digests or library versions.
DescribeChanges = Callable[[Mapping[str, str], Mapping[str, str]], list[str]]

EXIT_FAILED = 1
EXIT_INCOMPARABLE = 3
ROUNDING_ERROR = 1e-9
# With the `split.*` keys, these settings define the prediction task.
TASK_KEYS = ("split", "dataset.target", "dataset.task", "dataset.positive", "dataset.classes")


class State(StrEnum):
    """The result of a rule, in descending order of severity."""

    FAILED = "failed"
    LEAK = "new leak"
    WORSE = "worse"
    LIMIT_EXCEEDED = "limit exceeded"
    MISSING = "missing"
    INCOMPARABLE = "cannot compare"
    BETTER = "better"
    NEW = "new"
    SAME = "ok"

    @property
    def exit_code(self) -> int:
        if self is State.INCOMPARABLE:
            return EXIT_INCOMPARABLE
        return 0 if self in (State.BETTER, State.NEW, State.SAME) else EXIT_FAILED


@dataclass(frozen=True)
class RuleResult:
    """The result of one rule for one job."""

    state: State
    reason: str
    metric: str | None = None


@dataclass(frozen=True)
class JobOutcome:
    """A job's scores in the baseline and in this check, and the results of all rules."""

    before: JobScores | None
    after: JobScores | None
    results: Sequence[RuleResult]  # most severe first
    changes: Sequence[str] = ()  # to its settings and code

    @property
    def job(self) -> JobScores:
        job = self.after or self.before
        assert job is not None
        return job

    @property
    def state(self) -> State:
        return self.results[0].state

    @property
    def reasons(self) -> list[str]:
        """The reasons of the failing `results` or, if there are none, of the improvements."""
        failures = [result.reason for result in self.results if result.state.exit_code]
        return failures or [r.reason for r in self.results if r.state is State.BETTER]


def evaluate_gate(
    baseline: Baseline, current: Baseline, limits: Limits, describe_changes: DescribeChanges
) -> list[JobOutcome]:
    """Return the outcome of each job in `baseline` or `current`, most severe first."""
    pairs = match_jobs(baseline.jobs, current.jobs)
    test_count = sum(
        1 for before, after in pairs if before and after and has_new_data(before, after)
    )
    return _sort_by_severity(
        _apply_leak_rule(evaluate_job(*pair, limits, describe_changes, test_count), baseline)
        for pair in pairs
    )


def evaluate_job(
    before: JobScores | None,
    after: JobScores | None,
    limits: Limits,
    describe_changes: DescribeChanges,
    test_count: int = 1,
) -> JobOutcome:
    """Compare `after` with `before` and with `limits`.

    `test_count` is the number of jobs whose data changed, for the multiple-testing correction.
    """
    if after is None:
        result = RuleResult(State.MISSING, "it is in the baseline, but not in this sweep")
        return JobOutcome(before, None, [result])
    if after.error or after.scores.get(after.metric) is None:
        results = [RuleResult(State.FAILED, after.error or f"{after.metric} is NaN")]
    else:
        results = [
            *_compare_with_baseline(before, after, limits, test_count),
            *_check_floors(after, limits),
            *_check_train_gap(after, limits),
            *_check_costs(before, after, limits),
        ]
    changes = []
    if before:
        changes = [
            *_describe_job_changes(before, after),
            *describe_changes(before.code, after.code),
        ]
    return JobOutcome(
        before, after, _sort_by_severity(results or [RuleResult(State.SAME, "")]), changes
    )


def get_exit_code(outcomes: Sequence[JobOutcome]) -> int:
    """Return the exit code for `outcomes`. A failure takes precedence over an incomparable job."""
    return min((o.state.exit_code for o in outcomes if o.state.exit_code), default=0)


def has_new_data(before: JobScores, after: JobScores) -> bool:
    return before.data_digest not in (after.data_digest, after.exact_digest, after.digest_as_read)


def _sort_by_severity[T: (RuleResult, JobOutcome)](items: Iterable[T]) -> list[T]:
    return sorted(items, key=lambda item: list(State).index(item.state))


def _apply_leak_rule(outcome: JobOutcome, baseline: Baseline) -> JobOutcome:
    """Fail `outcome` if its data has a target leak that is new since `baseline`."""
    job = outcome.after
    # Leaks in unchanged data are not new, even if `baseline` predates their detection.
    if job is None or not all(has_new_data(old_job, job) for old_job in baseline.jobs):
        return outcome
    accepted_leaks = {
        name for old in baseline.jobs if old.dataset == job.dataset for name in old.leaks
    }
    new_leaks = [name for name in job.leaks if name not in accepted_leaks]
    if not new_leaks:
        return outcome
    reason = f"new target leak in {format_list(new_leaks)}, which inflates the score"
    results = [result for result in outcome.results if result.state is not State.BETTER]
    return replace(outcome, results=_sort_by_severity([*results, RuleResult(State.LEAK, reason)]))


def _compare_with_baseline(
    before: JobScores | None, after: JobScores, limits: Limits, test_count: int
) -> list[RuleResult]:
    if before is None:
        return [RuleResult(State.NEW, "it is not in the baseline")]
    is_new_data = has_new_data(before, after)
    is_resplit = not is_new_data and before.split_digest != after.split_digest
    if is_resplit or before.scored_on != after.scored_on:
        return [RuleResult(State.INCOMPARABLE, "the splits changed")]
    if is_new_data and _has_changed_settings(before, after, "split.", TASK_KEYS):
        return [RuleResult(State.INCOMPARABLE, "the data changed, with its target or its splits")]
    metrics = _select_metrics(before, after, limits)
    alpha = compute_alpha(test_count) if is_new_data else None
    results = [_compare_metric(metric, before, after, limits, alpha) for metric in metrics]
    if limits.by:
        results += _compare_segments(metrics, before, after, limits, alpha)
    return results


def _has_changed_settings(
    before: JobScores, after: JobScores, prefix: str, keys: Sequence[str] = ()
) -> bool:
    """Return whether a setting that starts with `prefix`, or is in `keys`, has changed."""
    old, new = (
        to_json_key({k: v for k, v in job.settings.items() if k in keys or k.startswith(prefix)})
        for job in (before, after)
    )
    return old != new


def _select_metrics(before: JobScores, after: JobScores, limits: Limits) -> list[str]:
    """Return the metrics to compare. They include that of `before`, which could hide a drop."""
    metrics = [after.metric]
    # A silhouette is absent only if the clusters have collapsed into one, which must fail.
    is_unsupervised = after.scored_on == "all" and before.metric in UNSUPERVISED_METRIC_NAMES
    if before.metric in after.scores or is_unsupervised:
        metrics.append(before.metric)
    others = [*list_companion_metrics(map(after.get_metric_info, metrics)), *limits.tolerances]
    metrics += [metric for metric in others if before.scores.get(metric) is not None]
    return [metric for metric in dict.fromkeys(metrics) if limits.tolerances.get(metric, True)]


def _compare_metric(
    metric: str, before: JobScores, after: JobScores, limits: Limits, alpha: float | None
) -> RuleResult:
    """Compare the scores of `metric`. `alpha` is None if the data and folds are unchanged."""
    old_score = before.scores.get(metric)
    new_score = after.scores.get(metric)
    if metric in after.undirected_metrics:
        return RuleResult(State.INCOMPARABLE, f"the direction of {metric} is unknown", metric)
    if old_score is None:
        return RuleResult(State.INCOMPARABLE, f"the baseline has no {metric}", metric)
    if new_score is None:
        return RuleResult(State.FAILED, f"{metric} is NaN", metric)
    fold_changes = _compute_fold_changes(metric, before, after) if alpha is None else []
    if any(map(math.isnan, fold_changes)):
        return RuleResult(State.FAILED, f"{metric} is NaN on a fold", metric)
    info = after.get_metric_info(metric)
    has_units = info.has_feature_units and math.isinf(info.bounds[1])
    if has_units and _has_changed_settings(before, after, "preprocess."):
        reason = f"{metric} has different units under this preprocessing"
        return RuleResult(State.INCOMPARABLE, reason, metric)

    change = new_score - old_score
    tolerance = limits.get_tolerance(metric, before)
    noise = None if alpha is None else compute_noise(metric, before, after, alpha)
    if abs(change) <= max(tolerance, noise or 0) + ROUNDING_ERROR:
        return RuleResult(State.SAME, "", metric)
    state = State.BETTER if after.get_sign(metric) * change > 0 else State.WORSE
    reason = _describe_score_change(metric, old_score, new_score, tolerance, noise)
    if alpha is not None and noise is None:
        reason = f"the data changed and {reason}; estimating the noise requires held-out rows"
        return RuleResult(State.INCOMPARABLE, reason, metric)
    if fold_changes:
        agreeing_count = sum(fold_change * change > 0 for fold_change in fold_changes)
        unit = "seed" if after.scored_on == SCORED_ON_SEEDS else "fold"
        reason += f", {state} on {agreeing_count} of {format_count(len(fold_changes), unit)}"
    return RuleResult(state, reason, metric)


def _compute_fold_changes(metric: str, before: JobScores, after: JobScores) -> list[float]:
    """Return the change in each fold that `before` has a score for; NaN where `after` has none."""
    pairs = zip(before.folds.get(metric, ()), after.folds.get(metric, ()), strict=False)
    return [math.nan if new is None else new - old for old, new in pairs if old is not None]


def _compare_segments(
    metrics: Sequence[str], before: JobScores, after: JobScores, limits: Limits, alpha: float | None
) -> Iterator[RuleResult]:
    """Yield a result for each segment whose score in one of `metrics` dropped, worst first."""
    for column in sorted({s.column for s in after.segments} - {s.column for s in before.segments}):
        yield RuleResult(State.INCOMPARABLE, f"the baseline has no segments of {column}")
    old_segments = {(old.segment, old.metric): old for old in before.segments}
    pairs = [
        (old_segments[new.segment, new.metric], new)
        for new in after.segments
        if (new.segment, new.metric) in old_segments
    ]
    drops = [after.get_sign(new.metric) * (old.score - new.score) for old, new in pairs]
    for drop, (old, new) in sorted(zip(drops, pairs, strict=True), key=lambda item: -item[0]):
        if new.metric not in metrics:
            continue
        tolerance = limits.get_tolerance(new.metric, before)
        noise = None
        if alpha is None:  # One row changes the score of a small segment more.
            siblings = [s for _, s in pairs if (s.metric, s.column) == (new.metric, new.column)]
            tolerance *= math.sqrt(sum(s.row_count for s in siblings) / new.row_count)
        else:  # Segments are disjoint, so they are independent tests.
            noise = compute_normal_noise(old.standard_error, new.standard_error, alpha / len(pairs))
        if drop > max(tolerance, noise or 0) + ROUNDING_ERROR:
            change = _describe_score_change(new.metric, old.score, new.score, tolerance, noise)
            reason = f"in {new.segment} ({new.row_count:,} rows), {change}"
            yield RuleResult(State.WORSE, reason, new.metric)


def _describe_score_change(
    metric: str, old_score: float, new_score: float, tolerance: float, noise: float | None
) -> str:
    thresholds = f"tolerance {format_number(tolerance)}"
    if noise is not None:
        thresholds += f", noise of new folds {format_number(noise)}"
    verb = "rose" if new_score > old_score else "fell"
    return (
        f"{metric} {verb} by {format_number(abs(new_score - old_score))}, "
        f"from {format_number(old_score)} to {format_number(new_score)} ({thresholds})"
    )


def _check_floors(job: JobScores, limits: Limits) -> Iterator[RuleResult]:
    for metric, floor in limits.floors.items():
        if metric not in job.scores or job.algorithm == "dummy":  # The dummy is only a reference.
            continue
        score = job.scores[metric]
        if score is None or job.get_sign(metric) * (score - floor) < 0:
            score_text = "NaN" if score is None else format_number(score)
            reason = f"{metric} is {score_text}, worse than check.floors.{metric}={floor:.12g}"
            yield RuleResult(State.LIMIT_EXCEEDED, reason, metric)


def _check_train_gap(job: JobScores, limits: Limits) -> Iterator[RuleResult]:
    score = job.scores[job.metric]
    if limits.max_gap is None or score is None:
        return
    if job.train_score is None:
        if job.scored_on == SCORED_ON_SEEDS:
            yield RuleResult(State.INCOMPARABLE, f"the job logs no training score for {job.metric}")
        return
    difference = job.get_sign(job.metric) * (job.train_score - score)
    max_difference = limits.max_gap.resolve(score)
    if difference > max_difference + ROUNDING_ERROR:
        reason = (
            f"{job.metric} is {format_number(difference)} better on training rows than on held-out "
            f"rows, which exceeds check.max_gap ({format_number(max_difference)})"
        )
        yield RuleResult(State.LIMIT_EXCEEDED, reason)


def _check_costs(
    before: JobScores | None, after: JobScores, limits: Limits
) -> Iterator[RuleResult]:
    for name, limit in limits.costs.items():
        if name not in after.costs:
            yield RuleResult(State.INCOMPARABLE, f"{name} could not be measured")
            continue
        max_cost = limit.value
        if limit.is_relative:  # It limits the growth since the baseline.
            if before is None:
                continue
            if name not in before.costs:
                yield RuleResult(State.INCOMPARABLE, f"the baseline has no {name}")
                continue
            max_cost = before.costs[name] * (1 + limit.value)
        if after.costs[name] > max_cost:
            reason = (
                f"{name} is {format_number(after.costs[name])}, "
                f"which exceeds check.max_{name} ({format_number(max_cost)})"
            )
            yield RuleResult(State.LIMIT_EXCEEDED, reason)


def _describe_job_changes(before: JobScores, after: JobScores) -> Iterator[str]:
    old, new = (
        {**job.settings, "seed": job.seeds, "metric": job.metric} for job in (before, after)
    )
    for key in sorted({*old, *new}):
        if key not in old or key not in new or to_json_key(old[key]) != to_json_key(new[key]):
            yield (
                f"{key} went from {format_setting(old.get(key, UNSET))} "
                f"to {format_setting(new.get(key, UNSET))}"
            )
    if removed := {s.segment for s in before.segments} - {s.segment for s in after.segments}:
        yield f"segments no longer checked: {format_list(sorted(removed))}"
    if before.metric == after.metric and before.metric_digest != after.metric_digest:
        yield f"the metric {after.metric}, or a column that it can read, changed"
