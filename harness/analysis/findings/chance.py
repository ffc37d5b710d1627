"""The finding that the best job is not significantly better than chance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from harness.analysis.results import ALPHA, Entry, Ranking, RankingMetric
from harness.analysis.statistics import compute_corrected_error, estimate_standard_error
from harness.core.dataset import Advice, Finding, RanksOn
from harness.metrics.registry import METRICS, get_metric_info
from harness.utils.formatting import format_count, format_number

MAX_POOLED_JOBS = 15  # whose standard errors are pooled


@dataclass(frozen=True)
class ChanceLevel:
    """The score of a dummy job, or else the theoretical chance level of a metric."""

    metric: RankingMetric
    score: float
    dummy: Entry | None = None

    def compute_advantage(self, entry: Entry) -> float:
        return self.metric.sign * (entry.get_mean(self.metric.key) - self.score)


def find_chance_performance(ranking: Ranking) -> Iterator[Finding]:
    """Report that no job of `ranking` is significantly better than chance."""
    entries = [entry for entry in ranking.scored if not entry.is_dummy]
    if not ranking.metric.is_held_out or not entries:
        return
    best = entries[0]
    chance = _get_chance_level(ranking, best)
    if chance is None or _is_above_chance(entries, chance):
        return
    baseline = "the dummy scores" if chance.dummy else "chance is"
    message = (
        f"No model is significantly better than chance: {best.name} has {chance.metric.name} "
        f"{format_number(best.get_mean(chance.metric.key))} and {baseline} "
        f"{format_number(chance.score)}."
    )
    if chance.compute_advantage(best) > 0:
        message += f" The difference is within the noise for {format_count(len(entries), 'job')}."
    advice = Advice("Check the target column, then add rows or more informative features.")
    yield Finding("no-better-than-dummy", ranking.dataset, message, advice=advice)


def _get_chance_level(ranking: Ranking, best: Entry) -> ChanceLevel | None:
    """Return the dummy of `ranking`, or the chance level of the first metric of `best` with one."""
    if dummy := ranking.dummy:
        return ChanceLevel(ranking.metric, dummy.score, dummy)
    run = best.run
    is_shuffled = ranking.metric.split_info.is_exchangeable or (
        run.settings.get("split") == "holdout" and not run.settings.get("dataset.time")
    )
    for name in (ranking.metric.name, *METRICS):
        info = get_metric_info(name, name == run.metric and run.metric_digest != "")
        metric = replace(ranking.metric, name=name, sign=1)
        # On later rows, the training mean can score far below an R2 of 0.
        is_applicable = is_shuffled or not info.relative_to
        if (
            info.chance_score is not None
            and is_applicable
            and math.isfinite(best.get_mean(metric.key))
        ):
            return ChanceLevel(metric, info.chance_score)
    return None


def _is_above_chance(entries: Sequence[Entry], chance: ChanceLevel) -> bool:
    """Test the best of `entries` against `chance`, with a correction for their number."""
    metric = chance.metric
    best = entries[0]
    advantage = chance.compute_advantage(best)
    if advantage <= 0:
        return False
    # The standard error of one job on a few folds is noisy, so the leading jobs are pooled.
    leaders = [entry for entry in entries[:MAX_POOLED_JOBS] if chance.compute_advantage(entry) > 0]
    errors = list(filter(math.isfinite, (_estimate_error(entry, chance) for entry in leaders)))
    if not errors:
        return True  # the noise is unknown
    error = float(np.median(errors))
    fold_count = len(best.get_fold_scores(metric.key))
    single_quantile = stdtrit(fold_count - 1, 1 - ALPHA) if fold_count > 1 else ndtri(1 - ALPHA)
    bonferroni_quantile = ndtri(1 - ALPHA / 2 / len(entries))
    if advantage > max(single_quantile, bonferroni_quantile) * error:
        return True
    # Bonferroni's correction is conservative for correlated jobs. The test set took no part in
    # the selection, so it can confirm an advantage.
    interval = best.get_interval(metric.name)
    if metric.split_info.ranks_on != RanksOn.VAL or interval is None or advantage <= error:
        return False
    baseline = chance.dummy.get_mean(f"test_{metric.name}") if chance.dummy else chance.score
    return all(metric.sign * (bound - baseline) > 0 for bound in interval)


def _estimate_error(entry: Entry, chance: ChanceLevel) -> float:
    """Return the standard error of the advantage of `entry` over `chance`."""
    metric = chance.metric
    split_info = metric.split_info
    error = estimate_standard_error(entry, metric)
    if chance.dummy:
        scores = entry.get_fold_scores(metric.key)
        dummy_scores = chance.dummy.get_fold_scores(metric.key)
        if len(dummy_scores) == len(scores) > 1:
            error = float(compute_corrected_error(np.subtract(scores, dummy_scores), split_info))
    row_count = split_info.test_row_count
    if split_info.ranks_on == RanksOn.VAL:
        row_count = split_info.train_row_count
    info = get_metric_info(metric.name)
    if info.bounds != (0, 1) or info.is_binary_only or not row_count or not 0 < chance.score < 1:
        return error
    # A few folds can agree by chance, so the binomial error on these rows is a lower bound.
    variance = chance.score * (1 - chance.score)
    prevalence = next((f.value for f in entry.run.findings if f.code == "imbalance"), None)
    if prevalence and info.chance_variance and _is_binary(entry, split_info.ranks_on):
        variance = info.chance_variance / (prevalence * (1 - prevalence))
    return float(np.fmax(error, math.sqrt(variance / row_count)))


def _is_binary(entry: Entry, ranks_on: RanksOn) -> bool:
    names = (name for name, info in METRICS.items() if info.is_binary_only)
    return any(f"{ranks_on}_{name}" in entry.run.metrics for name in names)
