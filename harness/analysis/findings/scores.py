"""Findings about scores that are missing, imprecise, or worse than the ranking suggests."""

import math
from collections.abc import Iterator

from harness.analysis.directions import build_direction_advice
from harness.analysis.elbow import CLUSTER_COUNT_KEY
from harness.analysis.findings.base import describe_jobs
from harness.analysis.ranking_metric import list_available_metrics
from harness.analysis.results import Entry, Ranking
from harness.analysis.statistics import estimate_standard_error
from harness.core.dataset import Advice, Finding, RanksOn
from harness.metrics.registry import get_metric_info
from harness.utils.formatting import format_count, format_list, format_number

MIN_ROWS_FOR_R2 = 5
MIN_DECLINE_TOLERANCES = 5  # from validation to test score, in multiples of the gate's tolerance
MARGIN_FACTOR = 1.25  # widens a 95% margin to about 99%


def find_constant_baseline_performance(ranking: Ranking) -> Iterator[Finding]:
    """Report a recommended job of `ranking` that does not beat a constant on held-out rows.

    It can still beat the dummy in the folds, especially on a time series.
    """
    entry = ranking.recommended
    if entry is None or entry.is_dummy or not ranking.metric.is_held_out:
        return
    if description := _describe_low_r2(entry, ranking) or _describe_dummy_lead(entry, ranking):
        advice = Advice("Add rows or more informative features; for a series, its recent values.")
        message = f"{entry.name} {description}."
        yield Finding("no-better-than-mean", ranking.dataset, message, advice=advice)


def _describe_low_r2(entry: Entry, ranking: Ranking) -> str | None:
    """Describe each held-out R2 of `entry` in `ranking` that is 0 or less."""
    split_info = ranking.metric.split_info
    scores = [
        f"its {label} r2 is {format_number(r2)}"
        for label, r2, row_count in (
            ("validation", entry.get_mean("val_r2"), split_info.fold_val_row_count),
            ("test", entry.get_mean("test_r2"), split_info.test_row_count),
        )
        if row_count >= MIN_ROWS_FOR_R2 and r2 <= 0
    ]
    if not scores:
        return None
    # R2's baseline is the mean of the held-out rows. No model can know it in advance, and on later
    # rows it differs from the training mean, so a low R2 does not imply that a constant would do.
    return f"does not explain how the target varies within the held-out rows: {format_list(scores)}"


def _describe_dummy_lead(entry: Entry, ranking: Ranking) -> str | None:
    """Describe the test scores if the dummy of `ranking` is at least as good as `entry`."""
    if ranking.dummy is None:
        return None
    metric = ranking.metric
    score = entry.get_mean(f"test_{metric.name}")
    dummy_score = ranking.dummy.get_mean(f"test_{metric.name}")
    if metric.sign * (score - dummy_score) <= 0:
        return (
            f"does no better than one constant prediction: its test {metric.name} is "
            f"{format_number(score)} and the dummy's {format_number(dummy_score)}"
        )
    return None


def find_low_test_score(ranking: Ranking) -> Iterator[Finding]:
    """Report a recommended job of `ranking` whose test score is far below its validation score."""
    entry = ranking.recommended
    metric = ranking.metric
    if entry is None or entry.is_dummy or metric.split_info.ranks_on is not RanksOn.VAL:
        return
    interval = entry.get_interval(metric.name)
    if interval is None:
        return
    test_score = entry.get_mean(f"test_{metric.name}")
    decline = metric.sign * (entry.score - test_score)
    test_margin = max(metric.sign * (bound - test_score) for bound in interval)
    margin = MARGIN_FACTOR * math.hypot(test_margin, 2 * estimate_standard_error(entry, metric))
    tolerance = get_metric_info(metric.name).tolerance.compute_margin(entry.score)
    if decline > margin and decline > MIN_DECLINE_TOLERANCES * tolerance:
        yield Finding(
            "test-below-validation",
            ranking.dataset,
            f"{entry.name} has {metric.name} {format_number(test_score)} on the test set, far "
            f"worse than its {format_number(entry.score)} in cross-validation.",
            decline,
            Advice("Expect the test score, and check how the test set differs."),
        )


def find_missing_scores(ranking: Ranking) -> Iterator[Finding]:
    """Report the finished jobs of `ranking` that lack its metric."""
    entries = [
        entry
        for entry in ranking.entries[len(ranking.scored) :]
        if not entry.failure_count
        if entry.run.settings.get(CLUSTER_COUNT_KEY) != 1  # one cluster never has a silhouette
    ]
    if not entries:
        return
    reason = "missing, or not finite on some of the rows"
    hint = "Rank by a metric that every job has, or run these jobs again with this one."
    if not ranking.first_run.has_dataset:
        reason = "missing or not finite"
        hint = "Return a number from the app, or log a metric."
        if names := sorted(list_available_metrics([entry.run for entry in ranking.entries])):
            hint = f"Name one with harness.metric=NAME: the runs have {format_list(names, 12)}."
    message = f"{describe_jobs(entries, 'cannot be ranked')}: {ranking.metric.key} is {reason}."
    yield Finding("no-score", ranking.dataset, message, len(entries), Advice(hint))


def find_unknown_direction(ranking: Ranking) -> Iterator[Finding]:
    """Report that `ranking` has no best job because its metric has no known direction."""
    if ranking.scored and not ranking.metric.has_direction:
        metric = ranking.metric.name
        message = f"The direction of {metric} is unknown, so no job is recommended."
        advice = build_direction_advice(max(ranking.runs, key=lambda run: run.timestamp_ms), metric)
        yield Finding("unknown-direction", ranking.dataset, message, metric, advice)


def find_small_folds(ranking: Ranking) -> Iterator[Finding]:
    """Report that `ranking` uses R2 on folds that are too small for it."""
    row_count = ranking.metric.split_info.fold_val_row_count
    if ranking.metric.key == "val_r2" and row_count < MIN_ROWS_FOR_R2:
        yield Finding(
            "small-folds",
            ranking.dataset,
            f"Each fold holds out under {MIN_ROWS_FOR_R2} rows. R2 compares the errors with "
            "the variance of those rows, so even a good model can score far below 0.",
            row_count,
            Advice("Rank by the error itself:", ("metric=rmse",)),
        )


def find_sampled_scores(ranking: Ranking) -> Iterator[Finding]:
    """Report the displayed scores of `ranking` that were estimated on a sample of the rows."""

    def is_displayed(key: str, entry: Entry) -> bool:
        is_winner = entry in (ranking.best, ranking.recommended) and not entry.run.member_weights
        return key == ranking.metric.key or (is_winner and key == f"train_{ranking.metric.name}")

    sample_sizes = {
        key: row_count
        for entry in ranking.entries
        for key, row_count in entry.run.metadata.sample_sizes.items()
        if is_displayed(key, entry)
    }
    for key, row_count in sample_sizes.items():
        message = f"{key} is estimated on a sample of {format_count(row_count, 'row')}."
        advice = Advice("Its last digits are not reliable.")
        yield Finding("sampled-score", ranking.dataset, message, row_count, advice)
