"""`harness.compare`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from harness.analysis import analyze_runs
from harness.api.results.comparison import Comparison
from harness.api.results.experiment_diff import ExperimentDiff
from harness.core.errors import InputError, suggest_choice
from harness.core.run import Run, Status
from harness.metrics.name_inference import find_training_metric, select_default_metric
from harness.runner.publication import publish_analysis
from harness.runner.working_tree import select_for_working_tree
from harness.tracking.foreign import add_metric_histories, read_foreign_runs
from harness.tracking.store import Store, open_existing_store
from harness.utils.formatting import format_list

# Reading the learning curve of a foreign run takes one request for each metric.
MAX_CURVES = 24
MAX_CURVES_PER_DATASET = 6


@overload
def compare(
    name: str | None = None,
    *,
    metric: str | None = None,
    control: str | None = None,
    by: str | Sequence[str] = (),
    direction: str | None = None,
    log: bool = False,
) -> Comparison: ...
@overload
def compare(name: str, other: str, *, metric: str | None = None) -> ExperimentDiff: ...
def compare(
    name: str | None = None,
    other: str | None = None,
    *,
    metric: str | None = None,
    control: str | None = None,
    by: str | Sequence[str] = (),
    direction: str | None = None,
    log: bool = False,
) -> Comparison | ExperimentDiff:
    """Rank the current runs of an experiment, and publish the verdicts to the MLflow UI.

    Nothing is fitted: only the store is read.

    Args:
        name: The experiment. The default is the most recently used one.
        other: A second experiment. Equal jobs of the two are paired, to show their differences.
        metric: The ranking metric. The default is that of the last sweep. A metric that was not
            logged is computed from the stored predictions.
        control: Across datasets, test this algorithm against each other one instead of all pairs.
        by: Across datasets, compare the values of these settings, such as `"preprocess"`.
        direction: `"min"` or `"max"`, for a `metric` of an app or of an experiment that harness
            did not write. By default it is inferred from the metric's name.
        log: Also log the figures and the report to the experiment's summary run.

    Returns:
        The `verdicts`, `findings`, `leaderboard` and figures, with the recommended `model`.
        With `other`, the paired jobs.

    Raises:
        InputError: If the store, experiment, metric, algorithm or setting does not exist, or if
            `other` is combined with `control`, `by` or `log`.
        StoreError: If the MLflow store fails.
    """
    if other is not None:
        if control or by or log:
            raise InputError(
                "--control, --by and log= are for one experiment, not for two.",
                code="conflicting-arguments",
            )
        return ExperimentDiff(compare(name, metric=metric), compare(other, metric=metric))
    keys = [key.strip() for key in by.split(",")] if isinstance(by, str) else by
    with open_existing_store() as store:
        experiment = store.get_experiment(name)
        experiment_id = experiment.experiment_id
        runs = store.read_runs(experiment_id)
        if not runs:
            return _compare_foreign_runs(store, experiment, metric, direction)
        analysis = analyze_runs(select_for_working_tree(runs), None, control, keys)
        scored_runs = runs
        metric_analysis = None
        if direction is not None and not metric:
            metric = max(runs, key=lambda run: run.timestamp_ms).metric
        if metric is not None:
            from harness.inference.stored_predictions import rescore_runs  # imports scikit-learn

            scored_runs = rescore_runs(store, experiment_id, runs, metric)
            scored_runs = _set_direction(scored_runs, metric, direction)
            selection = select_for_working_tree(scored_runs)
            metric_analysis = analyze_runs(selection, metric, control, keys)
        comparison = Comparison(experiment.name, scored_runs, analysis=metric_analysis or analysis)
        comparison.attach_store(store.location, experiment_id)
        if log:
            store.log_summary(experiment_id, comparison.render_files())
        if all(ranking.metric.name == metric for ranking in analysis.rankings):
            metric_analysis = None
        pairs = zip(scored_runs, runs, strict=True)
        rescored_ids = {new.run_id for new, old in pairs if new.metrics is not old.metrics}
        publish_analysis(store, experiment_id, analysis, metric_analysis, rescored_ids)
    return comparison


def _compare_foreign_runs(
    store: Store, experiment: Any, metric: str | None, direction: str | None
) -> Comparison:
    """Rank an `experiment` that harness did not write by `metric`, without modifying `store`."""
    runs = read_foreign_runs(store, experiment, metric or "")
    finished_runs = [run for run in runs if run.status is Status.FINISHED]
    names = list(dict.fromkeys(name for run in finished_runs for name in run.metrics))
    if not names:
        raise InputError(
            f"The experiment '{experiment.name}' has no finished run with a metric yet.",
            code="empty-experiment",
        )
    if metric is None:
        raise InputError(
            f"harness did not write '{experiment.name}', so specify the ranking metric, as in "
            f"--metric {select_default_metric(names)}. They have {format_list(names, 12)}.",
            code="metric-required",
        )
    if metric not in names:
        raise InputError(
            f"These runs have no metric '{metric}'. {suggest_choice(metric, names)}",
            code="unknown-metric",
        )
    # For example, the parent of nested runs.
    unscored_ids = {run.run_id for run in finished_runs if metric not in run.metrics}
    runs = [run for run in runs if run.run_id not in unscored_ids]
    runs = _set_direction(runs, metric, direction)

    top_ids = [
        entry.run.run_id
        for ranking in analyze_runs(runs).rankings
        for entry in ranking.scored[:MAX_CURVES_PER_DATASET]
    ][:MAX_CURVES]
    keys = [key for key in (metric, find_training_metric(metric, names)) if key]
    runs = [
        add_metric_histories(store, run, keys) if run.run_id in top_ids else run for run in runs
    ]
    analysis = analyze_runs(runs)
    if unscored_ids:
        counts = {**analysis.excluded_counts, f"without {metric}": len(unscored_ids)}
        analysis = replace(analysis, excluded_counts=counts)
    comparison = Comparison(experiment.name, runs, analysis=analysis)
    return comparison.attach_store(store.location, experiment.experiment_id)


def _set_direction(runs: list[Run], metric: str, direction: str | None) -> list[Run]:
    """Return `runs` with `direction` declared for `metric`, which the user's code logged."""
    if direction is None:
        return runs
    if direction not in ("min", "max"):
        raise InputError(
            f"direction must be min or max, not '{direction}'.", code="invalid-direction"
        )
    if any(run.directions is None for run in runs):
        raise InputError(
            "--direction applies only to an app's metrics. Built-in ones have a fixed direction.",
            code="direction-unsupported",
        )
    return [replace(run, directions={**(run.directions or {}), metric: direction}) for run in runs]
