"""The comparison of algorithms across datasets."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched

from harness.analysis.benchmark.rank_tests import count_required_datasets
from harness.analysis.results import BenchmarkComparison, DatasetScores, PairwiseTest, ScoredOn
from harness.metrics.registry import get_metric_info
from harness.reporting.blocks import Answer, Block, Section, Table
from harness.reporting.sections.base import ReportContext
from harness.utils.formatting import format_count, format_list, format_number

# The capacity of one table, by format. The other formats have no limit.
MAX_ALGORITHMS = {"table": 8, "latex": 12}
MAX_PAIRS = {"table": 6, "latex": 45}
MAX_ALGORITHMS_WITH_STD = 4  # in a terminal
_SCORING_DESCRIPTIONS = {
    ScoredOn.TEST: "on the held-out test set",
    ScoredOn.OUTER_FOLDS: "on the outer folds, with hyperparameters selected on the inner folds",
    ScoredOn.FOLDS: "on the validation folds, without hyperparameter selection",
    ScoredOn.OTHER_FOLDS: "on each fold, with hyperparameters selected on the other folds",
    ScoredOn.OTHER_HALF: (
        "on each half of the test set, with hyperparameters selected on the other half"
    ),
    ScoredOn.LABELS: "against reference labels that took no part in hyperparameter selection",
    ScoredOn.SAME_ROWS: "on rows that were also used for hyperparameter selection",
}


def build_benchmark_section(context: ReportContext) -> Iterator[Section]:
    """Yield the overall answer and its tables, if `context` has several datasets."""
    benchmark = context.analysis.benchmark
    if benchmark and len(benchmark.datasets) > 1:
        blocks: list[Block] = [build_overall_answer(benchmark), *_iter_tables(benchmark, context)]
        yield Section("", blocks, anchor="across")


def build_nested_scores_section(context: ReportContext) -> Iterator[Section]:
    """Yield the same tables if `context` has one dataset, where they are only evidence."""
    benchmark = context.analysis.benchmark
    if benchmark and len(benchmark.datasets) == 1:
        yield Section("Nested scores", list(_iter_tables(benchmark, context)), anchor="across")


def build_overall_answer(benchmark: BenchmarkComparison) -> Answer:
    dataset_count = len(benchmark.ranked_datasets)
    best_name, best_rank = next(iter(benchmark.mean_ranks.items()))
    leaders = [name for name, rank in benchmark.mean_ranks.items() if rank == best_rank]
    verb = "share" if len(leaders) > 1 else "has"
    rank_statement = f"{format_list(leaders)} {verb} the best mean rank, {best_rank:.2f}"
    evidence = list(_iter_caveats(benchmark))
    if len(benchmark.mean_ranks) == 1:
        headline = f"Only {best_name} is ranked."
    elif not benchmark.pairs:
        headline = f"{rank_statement}; nothing was tested."
    else:
        headline = _describe_test_results(benchmark, benchmark.control or best_name)
        evidence.insert(
            0,
            f"{rank_statement} (Friedman chi-square {benchmark.friedman_statistic:.2f}, "
            f"p={benchmark.friedman_p_value:.2g}).",
        )
    return Answer(
        f"Across {format_count(dataset_count, 'dataset')}",
        headline,
        " ".join(evidence),
        is_doubtful=not any(pair.is_significant for pair in benchmark.pairs),
        key_numbers={"datasets": f"{dataset_count:,}", "best mean rank": f"{best_rank:.2f}"},
    )


def _describe_test_results(benchmark: BenchmarkComparison, algorithm: str) -> str:
    """Summarize the pairwise tests of `benchmark` that involve `algorithm`."""
    if len(benchmark.ranked_datasets) < count_required_datasets(len(benchmark.pairs)):
        return "Too few datasets to name a winner."
    pairs = [pair for pair in benchmark.pairs if algorithm in pair.names]
    winners = {name: pair.winner for pair in pairs for name in pair.names if name != algorithm}
    outcomes = {
        "beats": [name for name in winners if winners[name] == algorithm],
        "loses to": [name for name in winners if winners[name] == name],
        "shows no significant difference from": [name for name in winners if winners[name] is None],
    }
    clauses = [f"{verb} {format_list(names, 6)}" for verb, names in outcomes.items() if names]
    return f"{algorithm} {'; it '.join(clauses)}."


def _iter_caveats(benchmark: BenchmarkComparison) -> Iterator[str]:
    ranked = benchmark.ranked_datasets
    required_count = count_required_datasets(len(benchmark.pairs))
    if any(dataset.scored_on is ScoredOn.SAME_ROWS for dataset in ranked):
        yield (
            "The scored rows were also used for hyperparameter selection, which favours large "
            "searches. Use split=cv with a test set, or split=nested."
        )
    elif benchmark.pairs and len(ranked) < required_count:
        yield (
            f"{len(ranked)} datasets are too few to conclude: a significant difference among "
            f"{len(benchmark.mean_ranks)} algorithms takes at least {required_count}."
        )
    failures = [
        f"{name} on {format_count(count, 'dataset')}"
        for name in benchmark.mean_ranks
        if (count := sum(bool(dataset.estimates[name].failure_reason) for dataset in ranked))
    ]
    if failures:
        yield f"A failure ranks last: {format_list(failures)}."
    source_datasets = {
        estimate.selected_entries[0].run.dataset
        for dataset in ranked
        for estimate in dataset.estimates.values()
        if estimate.selected_entries
    }
    if len(source_datasets) < len(ranked):
        yield "Variants of one dataset are not independent evidence."
    if unranked := [dataset.name for dataset in benchmark.datasets if dataset not in ranked]:
        yield f"The ranks exclude {format_list(unranked)}, where not all of these algorithms ran."
    if benchmark.incomplete_algorithms:
        names = format_list(benchmark.incomplete_algorithms, 6)
        yield f"Not run on every dataset, so not ranked: {names}."
        if not benchmark.control:
            yield "--control ranks over one algorithm's datasets."


def _iter_tables(benchmark: BenchmarkComparison, context: ReportContext) -> Iterator[Table]:
    """Yield the tables of scores, split to fit the format of `context`, and the table of tests."""
    algorithms = [*benchmark.mean_ranks, *benchmark.incomplete_algorithms]
    table_count = math.ceil(len(algorithms) / MAX_ALGORITHMS.get(context.format, len(algorithms)))
    batches = batched(algorithms, math.ceil(len(algorithms) / table_count), strict=False)
    for number, batch in enumerate(batches, 1):
        label = f"scores-{number}" if number > 1 else "scores"
        yield _build_scores_table(benchmark, batch, context.is_truncated, label)
    can_be_significant = len(benchmark.ranked_datasets) >= count_required_datasets(1)
    if benchmark.pairs and (can_be_significant or not context.is_truncated):
        yield _build_tests_table(benchmark, MAX_PAIRS.get(context.format, len(benchmark.pairs)))


def _build_scores_table(
    benchmark: BenchmarkComparison, algorithms: Sequence[str], is_terminal: bool, label: str
) -> Table:
    """Return a table with a row for each dataset, and a column for each of `algorithms`."""
    has_mixed_metrics = len({dataset.metric.name for dataset in benchmark.datasets}) > 1
    text_count = 2 if has_mixed_metrics else 1
    with_std = not is_terminal or len(algorithms) <= MAX_ALGORITHMS_WITH_STD
    rows = [
        [dataset.name, dataset.metric.name][:text_count]
        + [_format_estimate(dataset, name, with_std, is_terminal) for name in algorithms]
        for dataset in benchmark.datasets
    ]
    footers = _build_footers(benchmark, algorithms)
    rows += [[title, ""][:text_count] + cells for title, cells in footers.items()]
    has_std = any("±" in cell for row in rows for cell in row)
    return Table(
        [*["dataset", "metric"][:text_count], *algorithms],
        rows,
        range(text_count),
        note=" ".join(_iter_score_notes(benchmark, has_std, is_terminal)),
        caption=f"Results on {format_count(len(benchmark.datasets), 'dataset')}.",
        bold_cells={
            (row_index, column_index)
            for row_index, dataset in enumerate(benchmark.datasets)
            for column_index, name in enumerate(algorithms, text_count)
            if name in dataset.leaders
        },
        footer_row_count=len(footers),
        label=label,
    )


def _format_estimate(
    dataset: DatasetScores, algorithm: str, with_std: bool, is_terminal: bool
) -> str:
    estimate = dataset.estimates.get(algorithm)
    if estimate is None:
        return "-"
    is_fraction = get_metric_info(dataset.metric.name).bounds[1] == 1 and abs(estimate.score) < 1
    cell, std = (
        f"{value:z.3f}" if is_fraction else format_number(value, 3)
        for value in (estimate.score, estimate.std)
    )
    if with_std and estimate.std >= 0:
        cell += f" ± {std}"
    if is_terminal and algorithm in dataset.leaders:  # piped output has no bold
        cell = f"*{cell}"
    return estimate.failure_reason or cell


def _build_footers(
    benchmark: BenchmarkComparison, algorithms: Sequence[str]
) -> dict[str, list[str]]:
    ranks = {name: f"{rank:.2f}" for name, rank in benchmark.mean_ranks.items()}
    footers = {
        "mean rank": [ranks.get(name, "-") for name in algorithms],
        "configs": [f"{benchmark.get_mean_config_count(name):,}" for name in algorithms],
        "fit seconds": [f"{benchmark.get_mean_fit_seconds(name):,.2f}" for name in algorithms],
    }
    failure_counts = [
        sum(estimate.failed_job_count for estimate in benchmark.list_estimates(name))
        for name in algorithms
    ]
    if any(failure_counts):
        footers["failed jobs"] = [f"{count:,}" for count in failure_counts]
    return footers


def _iter_score_notes(
    benchmark: BenchmarkComparison, has_std: bool, is_terminal: bool
) -> Iterator[str]:
    signs = {dataset.metric.name: dataset.metric.sign for dataset in benchmark.datasets}
    methods = dict.fromkeys(_SCORING_DESCRIPTIONS[each.scored_on] for each in benchmark.datasets)
    subject = next(iter(signs)) if len(signs) == 1 else "computed"
    yield f"Scores are {subject} {' or '.join(methods)}."
    if minimized_metrics := [name for name, sign in signs.items() if sign < 0]:
        yield f"Lower is better for {format_list(minimized_metrics)}."
    if has_std:
        yield "± is the standard deviation over folds, splits and seeds."
    yield (
        f"{'*' if is_terminal else 'Bold'} marks the best score of each row and its ties. "
        "Configs and fit seconds are means per dataset."
    )


def _build_tests_table(benchmark: BenchmarkComparison, max_pairs: int) -> Table:
    """Return the pairwise tests. Beyond `max_pairs`, only those of the first algorithm."""
    pairs = benchmark.pairs
    if len(pairs) > max_pairs:
        pairs = tuple(pair for pair in pairs if pair.first == pairs[0].first)
    rows = [
        [
            *pair.names,
            "/".join(map(str, pair.win_tie_loss)),
            _format_difference(pair, benchmark.is_relative),
            f"{pair.p_value:.2g}",
            f"{pair.adjusted_p_value:.2g}",
        ]
        for pair in pairs
    ]
    unit = "as a fraction of the larger error" if benchmark.is_relative else "in score"
    note = f"The difference is the Hodges-Lehmann estimate {unit}; its interval is not adjusted."
    if omitted_count := len(benchmark.pairs) - len(pairs):
        note += f" {format_count(omitted_count, 'more pair')}: see --format md."
    datasets = format_count(len(benchmark.ranked_datasets), "dataset")
    return Table(
        ["algorithm", "against", "wins/ties/losses", "difference [95%]", "Wilcoxon p", "Holm p"],
        rows,
        [0, 1],
        note,
        caption=f"Wilcoxon's signed-rank test over {datasets}.",
        bold_cells={(index, 5) for index, pair in enumerate(pairs) if pair.is_significant},
        label="tests",
    )


def _format_difference(pair: PairwiseTest, is_relative: bool) -> str:
    spec = "+.1%" if is_relative else "+.3f"
    difference, low, high = (
        "-" if math.isnan(value) else format(value, spec)
        for value in (pair.difference, pair.low, pair.high)
    )
    return difference if math.isnan(pair.low) else f"{difference} [{low}, {high}]"
