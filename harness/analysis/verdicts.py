"""Selects the best, tied and recommended jobs. With folds, no test score is read."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from harness.analysis.entries import get_signed_score
from harness.analysis.results import ALPHA, Elbow, Entry, RankingMetric
from harness.analysis.settings import list_magnitudes
from harness.analysis.statistics import (
    compute_corrected_error,
    is_significantly_worse,
    run_corrected_t_test,
)
from harness.core.dataset import RanksOn, SplitInfo, Task

MIN_EXPLAINED_VARIANCE = 0.95
MAX_ERROR_RATIO = 2  # of the standard error that may justify a tie, to that of the leading jobs


def find_best(scored: Sequence[Entry], metric: RankingMetric) -> Entry:
    """Return the simplest of `scored`, which is ordered best first, with the best `metric`."""
    best_score = get_signed_score(scored[0], metric)
    leaders = [entry for entry in scored if get_signed_score(entry, metric) == best_score]
    return select_simplest(leaders, scored)


def find_tied(
    ranked: Sequence[Entry], required: Sequence[Entry | None], metric: RankingMetric
) -> tuple[Entry, ...] | None:
    """Return the jobs that follow `ranked[0]` with no significant difference from it.

    The result is a contiguous slice of `ranked`, and extends at least to each of `required`. It is
    None without exchangeable folds.
    """
    fold_scores = [entry.get_fold_scores(metric.key) for entry in ranked]
    fold_count = len(fold_scores[0])
    if not metric.split_info.is_exchangeable or fold_count < 2:
        return None
    indices = [index for index, scores in enumerate(fold_scores) if len(scores) == fold_count]
    signed_scores = metric.sign * np.array([fold_scores[index] for index in indices])
    last_index = indices[count_tied(signed_scores, metric.split_info) - 1]
    last_index = max([last_index, *map(ranked.index, filter(None, required))])
    return tuple(ranked[1 : last_index + 1])


def count_tied(scores: np.ndarray, split_info: SplitInfo) -> int:
    """Count the best job and those tied with it. `scores` has a row for each job, best first."""
    is_tied = run_corrected_t_test(scores[0], scores, split_info)[1] >= ALPHA
    prefix_length = int(np.append(is_tied, False).argmin())
    # Among many jobs a few differ significantly by chance, so a tie extends to all better jobs,
    # unless it is only due to a variance between folds that is far above that of the leaders.
    errors = compute_corrected_error(scores, split_info)
    typical_error = max(errors[0], np.median(errors[: len(errors) // 2 + 1]))
    max_difference = stdtrit(scores.shape[1] - 1, 1 - ALPHA) * MAX_ERROR_RATIO * typical_error
    is_near = scores[0].mean() - scores.mean(axis=1) <= max_difference
    return max(prefix_length, int(np.flatnonzero(is_tied & is_near).max(initial=0)) + 1)


def select_recommended(
    best: Entry,
    scored: Sequence[Entry],
    metric: RankingMetric,
    standard_error: float,
    elbows: Sequence[Elbow],
) -> Entry | None:
    """Return the simplest of `scored` within `standard_error` of `best`.

    A clustering follows its entry in `elbows`, and PCA follows `MIN_EXPLAINED_VARIANCE`.
    """
    if metric.split_info.ranks_on == RanksOn.TRAIN:
        return None
    for elbow in elbows:
        if elbow.k and best in elbow.entries.values():
            return elbow.entries[elbow.k]
    if best.run.task is Task.DECOMPOSITION and metric.name == "explained_variance":
        return next((e for e in reversed(scored) if e.score >= MIN_EXPLAINED_VARIANCE), best)
    if math.isnan(standard_error):
        return best
    candidates = [
        entry
        for entry in scored
        if entry is best or metric.sign * (best.score - entry.score) <= standard_error
    ]
    simplest = select_simplest(candidates, scored)
    if simplest.run.member_weights:  # a blend is worth its cost only for a significant advantage
        single = next((entry for entry in scored if not entry.run.member_weights), None)
        if single and not is_significantly_worse(single, simplest, metric):
            return single
    return simplest


def select_most_accurate(best: Entry, scored: Sequence[Entry], metric: RankingMetric) -> Entry:
    """Return `best`, or after tuning a blend in `scored` that is not significantly worse.

    A tuned job is selected on the folds that score it, whereas the weights of a blend are not.
    """
    blend = next((entry for entry in scored if entry.run.member_weights), None)
    is_tuned = any(entry.run.is_trial for entry in scored)
    if blend and is_tuned and not is_significantly_worse(blend, best, metric):
        return blend
    return best


def select_simplest(candidates: Sequence[Entry], all_entries: Sequence[Entry]) -> Entry:
    """Return the simplest of `candidates` by algorithm, then by its complexity parameters.

    `candidates` are ordered best first, and `all_entries` define the range of each parameter. A
    model that holds training rows is selected only if all `candidates` do.
    """
    candidates = [e for e in candidates if not e.run.metadata.holds_training_rows] or candidates
    algorithm = min(candidates, key=lambda entry: entry.run.complexity_rank).algorithm
    candidates = [entry for entry in candidates if entry.algorithm == algorithm]
    if len(candidates) == 1:
        return candidates[0]
    complexity = {entry: 0.0 for entry in all_entries if entry.algorithm == algorithm}
    for axis in candidates[0].axis_values:
        if direction := candidates[0].run.complexity_directions.get(axis):
            magnitudes = list_magnitudes(axis, [entry.axis_values[axis] for entry in complexity])
            levels = sorted({magnitude for magnitude in magnitudes if magnitude is not None})
            # From -0.5 to 0.5, so that all axes have equal weight. A value such as "sqrt" has 0.
            offsets: dict[float | None, float] = {
                level: (index + 0.5) / len(levels) - 0.5 for index, level in enumerate(levels)
            }
            for entry, magnitude in zip(complexity, magnitudes, strict=True):
                complexity[entry] += direction * offsets.get(magnitude, 0.0)
    return min(candidates, key=lambda entry: round(complexity[entry], 9))
