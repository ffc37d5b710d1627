"""Resolves the metric that ranks a group of runs."""

from collections.abc import Sequence

from harness.analysis.directions import resolve_direction
from harness.analysis.results import RankingMetric
from harness.core.dataset import RanksOn
from harness.core.errors import InputError, suggest_choice
from harness.core.run import Run
from harness.metrics.name_inference import MIN
from harness.metrics.registry import METRICS, UNSUPERVISED_METRIC_NAMES, get_metric_info

COST_METRICS = ("fit_seconds", "predict_seconds", "model_bytes")


def list_available_metrics(runs: Sequence[Run]) -> set[str]:
    """Return the names of the metrics that can rank `runs`."""
    keys: set[str] = set().union(*(run.metrics for run in runs))
    ranks_on = runs[-1].split_info.ranks_on
    if ranks_on == RanksOn.ALL:
        return keys.difference(COST_METRICS)
    keys -= {f"{key}_std" for key in keys}
    return {key.removeprefix(f"{ranks_on}_") for key in keys if key.startswith(f"{ranks_on}_")}


def check_metric(metric: str, run_groups: Sequence[Sequence[Run]]) -> None:
    """Raise `InputError` if none of `run_groups` has `metric`."""
    names = sorted({name for runs in run_groups for name in list_available_metrics(runs)})
    if not run_groups or metric in names:
        return
    hint = suggest_choice(metric, names)
    if metric in METRICS and run_groups[0][0].has_split_metrics:
        hint = f"If it applies to the task, run the sweep again with metric={metric}."
    if hint.startswith(("Did you mean", "If it applies")):
        hint += f" They have: {', '.join(names)}."
    raise InputError(f"These runs have no metric '{metric}'. {hint}", code="unknown-metric")


def resolve_ranking_metric(runs: Sequence[Run], requested: str | None) -> RankingMetric:
    """Return the `requested` metric if `runs` have it, and otherwise that of the newest run."""
    newest = runs[-1]
    candidates = [requested, newest.metric]
    if not newest.task.is_supervised:
        # K=1 has no silhouette, and a sweep's metric may apply only to its supervised jobs.
        candidates += [n for n in UNSUPERVISED_METRIC_NAMES if get_metric_info(n).greater_is_better]
    available = list_available_metrics(runs)
    name = next((name for name in candidates if name and name in available), newest.metric)
    has_direction = True
    if newest.directions is None:
        is_custom = any(run.metric == name and run.metric_digest != "" for run in runs)
        is_minimised = any(name in run.lower_is_better for run in runs)
        is_minimised |= not get_metric_info(name, is_custom).greater_is_better
    else:
        direction = resolve_direction(runs, name)
        has_direction = direction is not None
        is_minimised = direction == MIN
    return RankingMetric(name, -1 if is_minimised else 1, newest.split_info, has_direction)
