"""Resolves whether a metric that the user named is minimised or maximised."""

import math
from collections.abc import Sequence
from dataclasses import replace

from harness.core.dataset import Advice
from harness.core.run import Run
from harness.metrics.name_inference import (
    MAX,
    MIN,
    OBJECTIVE,
    infer_direction,
    is_bookkeeping,
    negate_direction,
)

RELATIVE_TOLERANCE = 2e-4  # stored curves have five significant digits
PERCENT = 100


def resolve_direction(runs: Sequence[Run], metric: str) -> str | None:
    """Return `MIN`, `MAX` or None (unknown) for `metric`. `runs` are ordered oldest first.

    The newest declared direction takes precedence over the metric's name.
    """
    for run in reversed(runs):
        if run.directions and metric in run.directions:
            return run.directions[metric]
    if metric == OBJECTIVE:
        return _resolve_objective_direction(runs)
    return infer_direction(metric)


def assign_directions(runs: Sequence[Run]) -> list[Run]:
    """Return `runs` with every resolvable direction in `directions` and `lower_is_better`."""
    if runs[0].directions is None:
        return list(runs)
    metrics = dict.fromkeys(metric for run in runs for metric in run.metrics)
    resolved = {metric: resolve_direction(runs, metric) for metric in metrics}
    directions = {metric: direction for metric, direction in resolved.items() if direction}
    minimised = tuple(metric for metric in directions if directions[metric] == MIN)
    return [replace(run, directions=directions, lower_is_better=minimised) for run in runs]


def build_direction_advice(run: Run, metric: str) -> Advice:
    """Return the command that declares the direction of `metric` for the sweep of `run`."""
    text = "This maximises it (replace max with min to minimise it):"
    if not run.overrides:  # harness did not start the run
        command = ("compare", run.algorithm, "--metric", metric, "--direction", MAX)
        return Advice(text, command=command)
    prefixes = ("harness.metric=", "harness.direction=")
    arguments = [argument for argument in run.overrides if not argument.startswith(prefixes)]
    overrides = (f"harness.metric={metric}", f"harness.direction={MAX}")
    return Advice(text, command=("run", *arguments, *overrides))


def _resolve_objective_direction(runs: Sequence[Run]) -> str | None:
    """Return the direction of the logged metrics that every one of `runs` also returned.

    A returned number that matches no logged metric is minimised, which is Hydra's convention.
    """
    scored_runs = [run for run in runs if math.isfinite(run.metrics.get(OBJECTIVE, math.nan))]
    if not scored_runs:
        return MIN
    directions = set()
    for metric in scored_runs[-1].metrics:
        if metric == OBJECTIVE or is_bookkeeping(metric):
            continue
        direction = resolve_direction(runs, metric)
        if _is_returned(scored_runs, metric, 1) or _is_returned(scored_runs, metric, PERCENT):
            directions.add(direction)
        elif _is_returned(scored_runs, metric, -1):
            directions.add(negate_direction(direction) or MIN)
    if not directions:
        return MIN
    directions.discard(None)
    if len(directions) == 1:
        return directions.pop()
    return None


def _is_returned(runs: Sequence[Run], metric: str, factor: int) -> bool:
    """Return whether each of `runs` returned `factor` times a summary of `metric`."""
    return all(
        any(
            math.isclose(run.metrics[OBJECTIVE], factor * value, rel_tol=RELATIVE_TOLERANCE)
            for value in _list_summaries(run, metric)
        )
        for run in runs
    )


def _list_summaries(run: Run, metric: str) -> list[float]:
    """Return the last value of `metric` in `run`, and its minimum, maximum and mean by step."""
    summaries = [run.metrics.get(metric, math.nan)]
    if metric in run.step_curves:
        values = [value for _, value in run.step_curves[metric]]
        summaries += [min(values), max(values), sum(values) / len(values)]
    return summaries
