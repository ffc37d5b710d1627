"""Estimates the score of an algorithm on rows that took no part in its model selection."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from harness.analysis.entries import get_settings_key
from harness.analysis.results import Entry, Estimate, Ranking, ScoredOn, compute_mean
from harness.analysis.settings import get_sort_key, group_by
from harness.core.dataset import RanksOn
from harness.core.run import Run
from harness.metrics.registry import CLUSTER_AGREEMENT_METRIC

type RunLabeler = Callable[[Run], str]  # returns the algorithm or variant that a run belongs to


@dataclass
class _Accumulator:
    """The results of one algorithm, accumulated over splits."""

    scores: list[float] = field(default_factory=list)
    seed_scores: list[float] = field(default_factory=list)  # before averaging over seeds
    selected_entries: list[Entry] = field(default_factory=list)
    runs_by_split: list[list[Run]] = field(default_factory=list)

    def to_estimate(self) -> Estimate:
        runs = list(chain(*self.runs_by_split))
        errors = [run.error for run in runs if run.error]
        is_complete = len(self.selected_entries) == len(self.runs_by_split)
        has_score = is_complete and np.isfinite(self.scores or math.nan).all()
        std = math.nan
        if has_score and len(self.seed_scores) > 1:
            std = float(np.std(self.seed_scores))
        return Estimate(
            scores=tuple(self.scores) if has_score else (),
            std=std,
            selected_entries=tuple(self.selected_entries),
            config_count=max(
                len(set(map(get_settings_key, peers))) for peers in self.runs_by_split
            ),
            fit_seconds=sum(map(_estimate_total_fit_seconds, runs)),
            failed_job_count=len(errors),
            failure_reason="" if has_score else _describe_failure(errors),
        )


def select_scoring_rows(split: Ranking, get_label: RunLabeler) -> ScoredOn:
    """Return the rows of `split` that can score the selected job of each `get_label` group."""
    info = split.metric.split_info
    first_run = split.first_run
    if info.ranks_on is RanksOn.ALL:
        return ScoredOn.LABELS
    if info.ranks_on is RanksOn.VAL and info.test_row_count:
        return ScoredOn.TEST if first_run.outer_fold is None else ScoredOn.OUTER_FOLDS
    labels = list(map(get_label, (*(entry.run for entry in split.scored), *split.dropped)))
    if len(set(labels)) == len(labels):  # one job for each algorithm, so there is no selection
        return ScoredOn.FOLDS if info.fold_count else ScoredOn.TEST
    runs = [run for entry in split.scored for run in entry.runs]
    if info.ranks_on is RanksOn.TEST:
        has_halves = all(split.metric.name in run.metadata.half_test_scores for run in runs)
        return ScoredOn.OTHER_HALF if has_halves else ScoredOn.SAME_ROWS
    fold_count = _count_folds_per_repeat(first_run)
    has_overlap = fold_count * info.fold_val_row_count > info.train_row_count + 0.5
    has_overlap |= "ShuffleSplit" in str(first_run.settings.get("split._target_"))
    # Optuna proposes a trial after it has seen the scores on every fold.
    if has_overlap or fold_count < 2 or any(run.is_trial for run in runs):
        return ScoredOn.SAME_ROWS
    return ScoredOn.OTHER_FOLDS


def estimate_scores(splits: Sequence[Ranking], get_label: RunLabeler) -> dict[str, Estimate]:
    """Estimate the score of each `get_label` group that ran on all `splits` of one table."""
    accumulators: defaultdict[str, _Accumulator] = defaultdict(_Accumulator)
    for split in splits:
        scored_on = select_scoring_rows(split, get_label)
        selections = {
            label: _select_and_score(entries, split, scored_on)
            for label, entries in group_by(split.scored, lambda e: get_label(e.run)).items()
        }
        # ROC AUC is undefined on a fold of one class, for every algorithm.
        is_defined = np.isfinite([scores.mean(0) for _, scores in selections.values()]).any(0)
        all_runs = chain(split.runs, split.failed, split.dropped)
        for label, runs in group_by(all_runs, get_label).items():
            if label not in selections and any(run.metadata.drop_decision for run in runs):
                continue  # it has neither a score nor a failure
            accumulator = accumulators[label]
            accumulator.runs_by_split.append(runs)
            if label in selections:
                entry, scores = selections[label]
                accumulator.selected_entries.append(entry)
                accumulator.scores += scores[:, is_defined].mean(0).tolist()
                accumulator.seed_scores += scores[:, is_defined].ravel().tolist()
    return {
        label: accumulator.to_estimate()
        for label, accumulator in accumulators.items()
        if len(accumulator.runs_by_split) == len(splits)
    }


def estimate_nested_score(ranking: Ranking) -> Estimate | None:
    """Estimate the score of selecting the best of all jobs in each outer fold of `ranking`."""
    return estimate_scores(ranking.outer_rankings, lambda run: "").get("")


def score_nested_recommendation(ranking: Ranking) -> float:
    """Return the mean test score of the job that each outer fold of `ranking` recommends."""
    key = f"test_{ranking.metric.name}"
    scores = [fold.recommended.get_mean(key) for fold in ranking.outer_rankings if fold.recommended]
    return compute_mean([score for score in scores if not math.isnan(score)] or [math.nan])


def _describe_failure(errors: Sequence[str]) -> str:
    if not errors:
        return "no score"
    return "timed out" if all("executor.timeout" in error for error in errors) else "failed"


def _select_and_score(
    entries: Sequence[Entry], split: Ranking, scored_on: ScoredOn
) -> tuple[Entry, np.ndarray]:
    """Select one of `entries`, and return it with its scores by seed and part of `scored_on`."""
    metric = split.metric
    best = entries[0]
    entries = sorted(entries, key=_get_grid_order)
    match scored_on:
        case ScoredOn.OUTER_FOLDS:
            # As in GridSearchCV: by the unrounded mean, with ties going to the first.
            best = max(entries, key=lambda e: metric.sign * np.mean(e.get_fold_scores(metric.key)))
            return best, _get_seed_scores(best, f"test_{metric.name}")
        case ScoredOn.TEST:
            return best, _get_seed_scores(best, f"test_{metric.name}")
        case ScoredOn.LABELS:
            if metric.name == CLUSTER_AGREEMENT_METRIC.name:
                best = max(entries, key=lambda entry: np.fmax(entry.get_mean("silhouette"), -1))
            return best, _get_seed_scores(best, CLUSTER_AGREEMENT_METRIC.name)
        case ScoredOn.OTHER_HALF:
            halves = [[r.metadata.half_test_scores[metric.name] for r in e.runs] for e in entries]
            return best, _score_leave_one_out(halves, metric.sign, 2)
        # Even if no fold is independent of the selection, this estimate is the least biased.
        case ScoredOn.OTHER_FOLDS | ScoredOn.SAME_ROWS if metric.split_info.fold_count > 1:
            folds = [[run.fold_scores[metric.key] for run in entry.runs] for entry in entries]
            scores = _score_leave_one_out(folds, metric.sign, _count_folds_per_repeat(best.run))
            # The folds on which a race dropped jobs have taken part in the selection.
            decisions = filter(None, (run.metadata.drop_decision for run in split.dropped))
            return best, scores[:, max((each.fold_count for each in decisions), default=0) :]
    if metric.split_info.fold_count:
        return best, np.array([run.fold_scores[metric.key] for run in best.runs])
    return best, _get_seed_scores(best, metric.key)


def _get_grid_order(entry: Entry) -> tuple[object, ...]:
    """Return a sort key for `entry` that is independent of scores, for unbiased tie-breaking."""
    values = [get_sort_key(value) for _, value in sorted(entry.axis_values.items())]
    return entry.run.complexity_rank, entry.algorithm, entry.run.grid_position, values


def _score_leave_one_out(
    scores: Sequence[Sequence[Sequence[float]]], sign: int, block_size: int
) -> np.ndarray:
    """Return, for each part, the score of the job that is best on the other parts of its block.

    `scores` is indexed by job, seed and part. A block has `block_size` parts with disjoint rows.
    """
    means = np.array([np.mean(job_scores, axis=0) for job_scores in scores])
    blocks = sign * np.nan_to_num(means).reshape(len(scores), -1, block_size)
    other_sums = (blocks.sum(2, keepdims=True) - blocks).reshape(means.shape)
    # The subtraction leaves rounding errors, which must not break a tie.
    job_indices = np.isclose(other_sums, other_sums.max(0), rtol=1e-10, atol=1e-14).argmax(0)
    return means[job_indices, np.arange(means.shape[1])][None]


def _get_seed_scores(entry: Entry, key: str) -> np.ndarray:
    return np.array([[run.metrics.get(key, math.nan)] for run in entry.runs])


def _count_folds_per_repeat(run: Run) -> int:
    """Return how many folds of `run` hold out each row once. Ordered folds are never repeated."""
    info = run.split_info
    if not info.is_exchangeable:
        return info.fold_count
    size = round(info.train_row_count / info.fold_val_row_count)
    repeats = run.settings.get("split.n_repeats") or run.settings.get("split.repeats")
    if repeats and info.fold_count % repeats == 0 and size >= info.fold_count // repeats:
        return info.fold_count // repeats
    return size if size and info.fold_count % size == 0 else info.fold_count


def _estimate_total_fit_seconds(run: Run) -> float:
    """Return the duration of all fits of `run`, which stores only the median."""
    decision = run.metadata.drop_decision
    fit_count = decision.fold_count if decision else run.split_info.fold_count + 1
    return run.metrics.get("fit_seconds", 0.0) * fit_count
