"""The entry point of the analysis: from all runs of an experiment to its rankings and findings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.analysis import selection
from harness.analysis.benchmark.comparison import compare_algorithms, find_unequal_budgets
from harness.analysis.curves import find_curves
from harness.analysis.elbow import find_elbows
from harness.analysis.entries import build_entries, get_settings_key
from harness.analysis.findings.registry import collect_findings
from harness.analysis.ranking_metric import COST_METRICS, check_metric, resolve_ranking_metric
from harness.analysis.replicates import exclude_failed_jobs, list_eligible_entries
from harness.analysis.results import Analysis, Ranking, RankingMetric
from harness.analysis.selection import ComparableRuns, Selection
from harness.analysis.settings import format_name, group_by
from harness.analysis.statistics import estimate_standard_error
from harness.analysis.tradeoffs import build_learning_curves, find_pareto_front, find_trends
from harness.analysis.verdicts import find_best, find_tied, select_most_accurate, select_recommended
from harness.core.dataset import OUTER_FOLD_KEY
from harness.core.job import SelectionRule
from harness.core.run import Run
from harness.metrics.registry import get_metric_info


def analyze_runs(
    runs: Sequence[Run] | Selection,
    metric: str | None = None,
    control: str | None = None,
    by: Sequence[str] = (),
) -> Analysis:
    """Compute the verdicts, findings and trade-offs of an experiment.

    Args:
        runs: Its runs, which may include outdated, repeated and failed ones, or their selection.
        metric: The metric to rank by. The default is that of the newest run on each dataset.
        control: The algorithm to test against each other one across datasets.
        by: The settings whose values are compared across datasets, in place of algorithms.
    """
    if not isinstance(runs, Selection):
        runs = selection.select_current_runs(runs)
    exclusions = {run.run_id: reason for run, reason in runs.excluded}
    for group in runs.groups:
        exclusions |= {run.run_id: selection.get_unranked_reason(run) for run in group.dropped}
    groups = [group for group in runs.groups if group.runs]
    if metric is not None:
        check_metric(metric, [group.runs for group in groups])
    rankings = []
    for group in groups:
        ranking_metric = resolve_ranking_metric(group.runs, metric)
        for subgroup in _split_by_unit(group, ranking_metric):
            rankings.append(_rank_group(subgroup, ranking_metric, exclusions))
    rankings = list(_nest_outer_folds(rankings))

    directed_rankings = [ranking for ranking in rankings if ranking.metric.has_direction]
    benchmark = compare_algorithms(directed_rankings, control, by)
    names = sorted({entry.algorithm for ranking in rankings for entry in ranking.entries})
    if benchmark:
        names += sorted(benchmark.mean_ranks.keys() - names)
    color_indices = {name: index for index, name in enumerate(names)}
    failed_runs = tuple(run for group in runs.groups for run in group.failed)
    outer_runs = [run for r in rankings for fold in r.outer_rankings for run in fold.runs]
    return Analysis(
        rankings=tuple(replace(ranking, color_indices=color_indices) for ranking in rankings),
        findings=(*collect_findings(rankings), *find_unequal_budgets(benchmark)),
        failed=failed_runs,
        excluded_counts=dict(Counter(exclusions.values())),
        trends=tuple(find_trends(directed_rankings)),
        benchmark=benchmark,
        unranked_reasons=exclusions
        | {run.run_id: selection.IN_OUTER_FOLD for run in outer_runs}
        | {run.run_id: selection.FAILED for run in failed_runs},
        color_indices=color_indices,
    )


def _nest_outer_folds(rankings: Sequence[Ranking]) -> Iterator[Ranking]:
    """Yield `rankings`, with those of outer folds moved into the ranking on all rows."""

    def get_variant(ranking: Ranking) -> dict[str, Any]:
        return {key: value for key, value in ranking.variant.items() if key != OUTER_FOLD_KEY}

    groups = group_by(rankings, lambda r: (r.first_run.dataset, r.task, repr(get_variant(r))))
    for (dataset, _, _), peers in groups.items():
        outer = tuple(ranking for ranking in peers if ranking.first_run.outer_fold is not None)
        if outer and len(outer) == len(peers) - 1:
            (parent,) = set(peers).difference(outer)
            variant = get_variant(parent)
            label = format_name(dataset, variant)
            yield replace(parent, dataset=label, variant=variant, outer_rankings=outer)
        else:
            yield from peers


def _split_by_unit(group: ComparableRuns, metric: RankingMetric) -> list[ComparableRuns]:
    """Split `group` by preprocessing, if that sets the unit of `metric`, as it does for tWCSS."""
    if not get_metric_info(metric.name).has_feature_units or not group.runs[0].has_dataset:
        return [group]
    subgroups = []
    runs_by_preprocessing = group_by(group.runs, lambda run: get_settings_key(run, "preprocess"))
    for _, runs in sorted(runs_by_preprocessing.items()):
        variant = {
            key: value
            for key, value in runs[0].settings.items()
            if key.startswith("preprocess")
            and any(run.settings.get(key) != value for run in group.runs)
        }
        label = format_name(group.label, variant)
        subgroups.append(ComparableRuns(label, {**group.variant, **variant}, runs))
    return subgroups


def _rank_group(
    group: ComparableRuns, metric: RankingMetric, exclusions: dict[str, str]
) -> Ranking:
    """Rank `group` by `metric`, and add the reason for each unranked run to `exclusions`."""

    def record_exclusions(before: Iterable[Run], after: Iterable[Run], reason: str) -> None:
        run_ids = {run.run_id for run in before} - {run.run_id for run in after}
        exclusions.update(dict.fromkeys(run_ids, reason))

    runs = selection.filter_by_metric_digest(group.runs, metric.name)
    record_exclusions(group.runs, runs, selection.OTHER_METRIC)
    *smaller_runs, largest_runs = selection.group_by_training_size(runs)
    record_exclusions(runs, largest_runs, selection.FEWER_TRAINING_ROWS)
    metric = replace(metric, split_info=largest_runs[-1].split_info)
    entries = exclude_failed_jobs(build_entries(largest_runs, metric), group.failed, metric)
    ranking = Ranking(
        group.label,
        group.variant,
        metric,
        tuple(entries),
        dropped=tuple(group.dropped),
        failed=tuple(group.failed),
    )
    record_exclusions(largest_runs, ranking.runs, selection.SUPERSEDED)
    if not (ranking.scored and metric.has_direction):
        return ranking
    ranking = _add_verdict(ranking, runs[-1].selection_rule)
    return replace(ranking, learning_curves=build_learning_curves(ranking, smaller_runs))


def _add_verdict(ranking: Ranking, selection_rule: SelectionRule) -> Ranking:
    """Return `ranking` with its verdict under `selection_rule`, its curves and Pareto fronts."""
    metric = ranking.metric
    eligible = list_eligible_entries(ranking.scored, metric)
    best = find_best(eligible, metric)
    ranking = replace(ranking, entries=tuple(dict.fromkeys((best, *ranking.entries))))
    standard_error = estimate_standard_error(best, metric)
    elbows = () if ranking.task.is_supervised else tuple(find_elbows(ranking.entries))
    simplest = select_recommended(best, eligible, metric, standard_error, elbows)
    recommended = simplest
    if simplest and selection_rule is SelectionRule.BEST:
        recommended = select_most_accurate(best, eligible, metric)
    return replace(
        ranking,
        best=best,
        tied=find_tied(ranking.scored, (simplest, recommended), metric),
        recommended=recommended,
        standard_error=standard_error,
        curves=tuple(find_curves(eligible, metric)),
        elbows=elbows,
        pareto_fronts={cost: find_pareto_front(eligible, cost) for cost in COST_METRICS},
    )
