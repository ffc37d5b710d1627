"""Compares algorithms, or the variants of an ablation, across several datasets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from harness.analysis.benchmark import rank_tests
from harness.analysis.benchmark.estimates import RunLabeler, estimate_scores, select_scoring_rows
from harness.analysis.benchmark.variants import create_labeler, find_control
from harness.analysis.entries import SIGNIFICANT_DIGITS
from harness.analysis.results import (
    ALPHA,
    BenchmarkComparison,
    DatasetScores,
    Estimate,
    PairwiseTest,
    Ranking,
    ScoredOn,
)
from harness.analysis.settings import format_name, group_by
from harness.analysis.statistics import run_corrected_t_test
from harness.core.dataset import Advice, Finding
from harness.core.errors import InputError
from harness.metrics.registry import CLUSTER_AGREEMENT_METRIC, get_metric_info
from harness.utils.formatting import format_count

MIN_UNEQUAL_BUDGET_RATIO = 2  # of the largest number of configurations to the smallest


def compare_algorithms(
    rankings: Sequence[Ranking], control: str | None = None, by: Sequence[str] = ()
) -> BenchmarkComparison | None:
    """Rank and test the algorithms of `rankings`. Return None for one dataset without nesting.

    `control` is tested against each other algorithm, in place of all pairs. `by` lists the
    settings whose values are compared, in place of algorithms.
    """
    rows = _score_datasets(rankings, by)
    if not rows:
        if control or by:
            raise InputError(
                f"{'--control' if control else '--by'} compares across datasets, so it needs "
                "held-out scores on at least two.",
                code="too-few-datasets",
            )
        return None
    all_names = list(dict.fromkeys(name for row in rows for name in row.estimates))
    if control:
        control = find_control(control, all_names)
    ranked_rows, names = _select_complete_block(rows, sorted(all_names), control)
    scores = np.array([[_get_signed_score(row, name) for name in names] for row in ranked_rows])
    ranks = rank_tests.rank_rows(scores)
    items = zip(names, ranks.mean(axis=0).tolist(), strict=True)
    mean_ranks = dict(sorted(items, key=lambda item: item[1]))
    is_relative = not _have_common_unit(ranked_rows)
    pairs: tuple[PairwiseTest, ...] = ()
    if len(ranked_rows) > 1 and all(row.scored_on is not ScoredOn.SAME_ROWS for row in ranked_rows):
        pairs = tuple(_run_pairwise_tests(ranked_rows, list(mean_ranks), control, is_relative))
    return BenchmarkComparison(
        datasets=tuple(rows),
        ranked_datasets=tuple(ranked_rows),
        mean_ranks=mean_ranks,
        friedman_statistic=rank_tests.compute_friedman_statistic(ranks) if pairs else math.nan,
        friedman_p_value=rank_tests.compute_friedman_p_value(ranks) if pairs else math.nan,
        pairs=pairs,
        control=control,
        is_relative=is_relative,
        incomplete_algorithms=tuple(name for name in all_names if name not in names),
    )


def get_error(row: DatasetScores, name: str) -> float:
    """Return the distance of `name` in `row` from a perfect score, or from 0 if there is none."""
    perfect_score = get_metric_info(row.metric.name).bounds[row.metric.sign > 0]
    return abs(row.estimates[name].score - (perfect_score if math.isfinite(perfect_score) else 0))


def compute_difference(row: DatasetScores, first: str, second: str, is_relative: bool) -> float:
    """Return the advantage of `first` over `second` in `row`; infinite if one of them failed.

    With `is_relative`, it is a fraction of the larger error.
    """
    difference = _get_signed_score(row, first) - _get_signed_score(row, second)
    if difference == 0 or math.isnan(difference):  # NaN if both failed
        return 0.0
    if is_relative and math.isfinite(difference):
        difference /= max(get_error(row, first), get_error(row, second))
    return round(difference, SIGNIFICANT_DIGITS)  # rounding error must not break a tie


def find_unequal_budgets(benchmark: BenchmarkComparison | None) -> Iterator[Finding]:
    """Report that the algorithms of `benchmark` had search spaces of very different sizes."""
    if benchmark is None or len(benchmark.ranked_datasets) < 2:
        return
    names = [name for name in benchmark.mean_ranks if name != "dummy"]
    counts = {name: benchmark.get_mean_config_count(name) for name in names}
    if len(counts) > 1 and max(counts.values()) >= MIN_UNEQUAL_BUDGET_RATIO * min(counts.values()):
        smallest = min(counts, key=counts.__getitem__)
        largest = max(counts, key=counts.__getitem__)
        yield Finding(
            "unequal-budgets",
            "all data sets",
            f"{smallest} had {format_count(counts[smallest], 'setting')} to choose from and "
            f"{largest} had {counts[largest]:,}, so their difference may be due to tuning.",
            counts,
            Advice("Give each about as many values to try, or give each ranges for Optuna."),
        )


def _score_datasets(rankings: Sequence[Ranking], by: Sequence[str]) -> list[DatasetScores]:
    """Return a row for each table in `rankings`, or [] if they are not a benchmark."""
    rankings = [ranking for ranking in rankings if ranking.best]
    usable = [ranking for ranking in rankings if ranking.metric.is_held_out]
    if not _is_benchmark(usable):
        agreement = CLUSTER_AGREEMENT_METRIC.name
        usable = [r for r in rankings if r.best and agreement in r.best.run.metrics]
    if not _is_benchmark(usable):
        return []
    get_label = create_labeler(usable, by)
    # Several splits of one table are not independent, so they form one row.
    tables = group_by(usable, lambda ranking: ranking.first_run.data_digest)
    rows = [_score_dataset(table_rankings, get_label) for table_rankings in tables.values()]
    return [row for row in rows if row.leaders]


def _is_benchmark(rankings: Sequence[Ranking]) -> bool:
    """Return whether `rankings` cover several datasets, or have a nested split."""
    runs = [ranking.first_run for ranking in rankings]
    if len({run.dataset for run in runs}) > 1 and len({run.data_digest for run in runs}) > 1:
        return True
    return any(ranking.outer_rankings for ranking in rankings)


def _score_dataset(rankings: Sequence[Ranking], get_label: RunLabeler) -> DatasetScores:
    first = rankings[0]
    splits_by_digest: dict[str, Ranking] = {}
    for ranking in rankings:
        if ranking.metric.name == first.metric.name:
            for split in ranking.outer_rankings or [ranking]:
                splits_by_digest.setdefault(split.metric.split_info.digest, split)
    splits = list(splits_by_digest.values())
    scoring_rows = [select_scoring_rows(split, get_label) for split in splits]
    scored_on = ScoredOn.SAME_ROWS if ScoredOn.SAME_ROWS in scoring_rows else scoring_rows[0]
    metric = first.metric
    if scored_on is ScoredOn.LABELS:
        metric = replace(metric, name=CLUSTER_AGREEMENT_METRIC.name, sign=1)
    label = first.dataset
    if len(rankings) > 1:
        variant = {
            key: value for key, value in first.variant.items() if not key.startswith("split")
        }
        label = format_name(first.first_run.dataset, variant)
    estimates = estimate_scores(splits, get_label)
    row = DatasetScores(label, metric, scored_on, len(splits), estimates)
    names = [name for name, estimate in estimates.items() if not estimate.failure_reason]
    names.sort(key=lambda name: -_get_signed_score(row, name))
    leaders = (n for n in names if _is_tied(estimates[n], estimates[names[0]], splits[0], row))
    return replace(row, leaders=tuple(leaders))


def _is_tied(estimate: Estimate, best: Estimate, split: Ranking, row: DatasetScores) -> bool:
    """Return whether neither the test interval of `best` nor a t-test separates `estimate`."""
    if math.isclose(estimate.score, best.score, rel_tol=10**-SIGNIFICANT_DIGITS):
        return True
    outcomes = []
    intervals = [entry.get_interval(row.metric.name) for entry in best.selected_entries]
    if any(intervals):
        low, high = np.mean(list(filter(None, intervals)), axis=0)
        outcomes.append(low <= estimate.score <= high)
    info = split.metric.split_info
    is_paired = len(best.scores) == len(estimate.scores) > 1
    if is_paired and (row.split_count > 1 or not info.test_row_count):
        if info.test_row_count:  # the test sets of the splits act as folds
            info = replace(
                info,
                fold_train_row_count=info.train_row_count,
                fold_val_row_count=info.test_row_count,
            )
        best_scores, scores = row.metric.sign * np.array([best.scores, estimate.scores])
        outcomes.append(run_corrected_t_test(best_scores, scores, info)[1] >= ALPHA)
    return bool(outcomes) and all(outcomes)


def _get_signed_score(row: DatasetScores, name: str) -> float:
    """Return the score of `name` in `row` so that larger is better, and a failure is worst."""
    estimate = row.estimates[name]
    if estimate.failure_reason:
        return -math.inf
    return row.metric.sign * float(f"{estimate.score:.{SIGNIFICANT_DIGITS}g}")


def _select_complete_block(
    rows: list[DatasetScores], names: list[str], control: str | None
) -> tuple[list[DatasetScores], list[str]]:
    """Return the `rows` to rank on, and the `names` that have a result on each of them.

    These are all rows that have `control`, if two algorithms besides the dummy cover them.
    Otherwise they are the largest complete block.
    """

    def build_block(subset: list[DatasetScores]) -> tuple[list[DatasetScores], list[str]]:
        return subset, [name for name in names if all(name in row.estimates for row in subset)]

    rows = [row for row in rows if control is None or control in row.estimates]
    blocks = [build_block(rows)]
    if len({*blocks[0][1]} - {"dummy"}) < 2:
        blocks += [build_block([row for row in rows if name in row.estimates]) for name in names]
    return max(
        filter(all, blocks), key=lambda b: (len(b[0]) > 1, len(b[0]) * (len(b[1]) - 1), len(b[0]))
    )


def _have_common_unit(rows: Sequence[DatasetScores]) -> bool:
    """Return whether differences are comparable across `rows`, which those in RMSE are not."""
    infos = [get_metric_info(row.metric.name) for row in rows]
    if len({row.metric.name for row in rows}) == 1 and infos[0].name:
        return not infos[0].has_target_units
    return all(info.greater_is_better and info.bounds[1] == 1 for info in infos)


def _run_pairwise_tests(
    rows: Sequence[DatasetScores], names: list[str], control: str | None, is_relative: bool
) -> Iterator[PairwiseTest]:
    pairs = list(combinations(names, 2))
    if control:
        pairs = [(control, name) for name in names if name != control]
    differences_by_pair = {
        pair: np.array([compute_difference(row, *pair, is_relative) for row in rows])
        for pair in pairs
    }
    p_values = list(map(rank_tests.compute_wilcoxon_p_value, differences_by_pair.values()))
    adjusted_p_values = rank_tests.apply_holm_correction(p_values)
    for index, (pair, differences) in enumerate(differences_by_pair.items()):
        is_scored = [not any(row.estimates[name].failure_reason for name in pair) for row in rows]
        signs = np.sign(differences).tolist()
        yield PairwiseTest(
            *pair,
            p_values[index],
            adjusted_p_values[index],
            bool(rank_tests.compute_signed_ranks(differences).sum() >= 0),
            (signs.count(1), signs.count(0), signs.count(-1)),
            *rank_tests.estimate_hodges_lehmann(differences[is_scored]),
        )
