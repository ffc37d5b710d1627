"""Scores as a function of cost, of training size, and of a `dataset` setting."""

import math
from collections.abc import Iterator, Sequence

from harness.analysis.entries import build_entries, get_settings_key
from harness.analysis.results import Entry, Ranking, Trend
from harness.analysis.settings import format_name, is_number
from harness.core.run import Run


def find_pareto_front(scored: Sequence[Entry], cost_metric: str) -> tuple[Entry, ...]:
    """Return the entries that are not dominated in score and `cost_metric`, cheapest first.

    `scored` is ordered best first.
    """
    front: list[Entry] = []
    min_cost = math.inf
    for entry in scored:
        if (cost := entry.get_mean(cost_metric)) < min_cost:
            if front and front[-1].score == entry.score:
                front.pop()
            front.append(entry)
            min_cost = cost
    return tuple(reversed(front))


def build_learning_curves(
    ranking: Ranking, smaller_runs: Sequence[Sequence[Run]]
) -> dict[str, tuple[Entry, ...]]:
    """Return the best job of each algorithm in `ranking` at each training size, by job name.

    `smaller_runs` holds the runs of each smaller training size, in ascending order.
    """

    def get_job_key(entry: Entry) -> tuple[str, str]:
        return entry.algorithm, get_settings_key(entry.run)

    entries_by_size = [
        {get_job_key(entry): entry for entry in build_entries(runs, ranking.metric)}
        for runs in smaller_runs
    ]
    curves = {}
    for best in ranking.best_by_algorithm.values():
        key = get_job_key(best)
        if points := [entries[key] for entries in entries_by_size if key in entries]:
            curves[best.name] = (*points, best)
    return curves


def find_trends(rankings: Sequence[Ranking]) -> Iterator[Trend]:
    """Yield a trend for each numeric `dataset` setting in `rankings`, with the others fixed."""
    series: dict[tuple[str, str, str], list[Ranking]] = {}
    for ranking in rankings:
        for setting, value in ranking.variant.items():
            if setting.startswith("dataset.") and is_number(value):
                fixed = {key: other for key, other in ranking.variant.items() if key != setting}
                label = format_name(ranking.first_run.dataset, fixed)
                series.setdefault((label, setting, ranking.metric.name), []).append(ranking)
    for (label, setting, metric), points in series.items():
        scores: dict[str, dict[float, float]] = {}
        for ranking in points:
            for algorithm, best in ranking.best_by_algorithm.items():
                scores.setdefault(algorithm, {})[ranking.variant[setting]] = best.score
        if len(points) > 1 and scores:
            yield Trend(label, setting, metric, scores)
