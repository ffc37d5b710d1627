"""Rules for jobs whose replicates (seeds or folds) failed, or differ in number."""

import math
from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.entries import build_entries
from harness.analysis.results import Entry, RankingMetric, compute_mean
from harness.analysis.settings import is_app_replicate
from harness.core.run import Run, Status


def exclude_failed_jobs(
    entries: Sequence[Entry], failed_runs: Sequence[Run], metric: RankingMetric
) -> list[Entry]:
    """Remove the score of each of `entries` that has more `failed_runs` than another one.

    The mean over the remaining seeds would have survivorship bias. Unscored entries sort last.
    """
    row_count = entries[0].run.split_info.train_row_count
    runs = [run for run in failed_runs if run.split_info.train_row_count == row_count]
    if not runs:
        return list(entries)
    runs += [run for entry in entries for run in entry.runs]
    failure_counts: dict[str, int] = {}
    for entry in build_entries(sorted(runs, key=lambda run: run.timestamp_ms), metric):
        failure_count = sum(run.status is Status.FAILED for run in entry.runs)
        failure_counts |= {run.run_id: failure_count for run in entry.runs}
    scored = [entry for entry in entries if not math.isnan(entry.score)]
    min_count = min((failure_counts[entry.run.run_id] for entry in scored), default=0)
    updated = []
    for entry in entries:
        failure_count = failure_counts[entry.run.run_id]
        if failure_count > min_count:
            entry = replace(entry, score=math.nan)
        updated.append(replace(entry, failure_count=failure_count))
    return sorted(updated, key=lambda entry: math.isnan(entry.score))


def list_eligible_entries(scored: Sequence[Entry], metric: RankingMetric) -> list[Entry]:
    """Return `scored` without the jobs that lose, on shared seeds, to a job with more seeds.

    A mean regresses as seeds are added, so means over different seeds are not comparable.
    """
    if not metric.split_info.is_exchangeable or metric.split_info.fold_count:
        return list(scored)
    scores = {entry: _get_scores_by_replicate(entry, metric) for entry in scored}
    min_count = min(len(entry.runs) for entry in scored)
    replicated = [entry for entry in scored if len(entry.runs) > min_count]

    def is_outscored(entry: Entry, competitor: Entry) -> bool:
        common_keys = scores[entry].keys() & scores[competitor].keys()
        if len(competitor.runs) <= len(entry.runs) or not common_keys:
            return False
        return (
            compute_mean([scores[competitor][key] - scores[entry][key] for key in common_keys]) >= 0
        )

    return [
        entry for entry in scored if not any(is_outscored(entry, other) for other in replicated)
    ]


def _get_scores_by_replicate(entry: Entry, metric: RankingMetric) -> dict[str, float]:
    """Return the signed score of each run of `entry`, by the values of its replicate keys."""
    keys = sorted(filter(is_app_replicate, entry.run.settings))
    return {
        repr([run.settings.get(key) for key in keys]): metric.sign * run.metrics[metric.key]
        for run in entry.runs
    }
