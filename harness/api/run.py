"""`harness.run`."""

# So that `inspect.signature` does not evaluate the names that are imported for types only.
from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from harness.api.arguments import Overrides, handle_quiet
from harness.executors import check_executor
from harness.reporting.console import create_console
from harness.runner.startup import prestart_workers
from harness.tracking.location import StoreLocation
from harness.utils.console_logging import get_logger

if TYPE_CHECKING:
    from harness.api.results.sweep import SweepResult
    from harness.inference.run_lookup import RunReference
    from harness.jobs.sweep_plan import SweepPlan
    from harness.runner.sweep import SweepSummary

logger = get_logger(__name__)


@handle_quiet
def run(
    *overrides: Overrides,
    data: Any = None,
    target: Any = None,
    test: Any = None,
    suite: str | Path | None = None,
    estimators: Any = None,
    settings: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    app: Any = None,
    config_name: str | None = None,
    from_run: RunReference | None = None,
    dry_run: bool = False,
    force: bool = False,
    fail_fast: bool = False,
    replace: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> SweepResult | SweepPlan:
    """Plan a sweep, run the jobs that have no reusable run, and rank the experiment.

    For example, `harness.run(data=(X, y), algorithm="knn", algorithm__n_neighbors=[3, 7])`.

    Args:
        *overrides: Overrides in command-line syntax, such as `"dataset=iris,wine"`.
        data: A file path, a DataFrame, an array or `(X, y)`; or a list or dict of these.
        target: The target column: one for all tables, or one for each. None selects clustering.
        test: A fixed test set for each table, in any form that `data` takes. By default 20% of
            the rows are held out.
        suite: The index of a benchmark suite, instead of `data`: a CSV file with the columns `name`
            and `target`, and optionally `task`, `metric`, `path` and `test`.
        estimators: A scikit-learn estimator, or a list or dict of them.
        settings: One literal value for each dotted config key. It may be an object, as in
            `{"preprocess.steps.clip": Clip()}`.
        config_dir: A config directory that is searched before `./conf`.
        app: A Hydra app to sweep: a script, a module, `"module:function"` or a function.
            `overrides` and `keys` then apply to the app, unless they start with `harness.`.
        config_name: The name of the app's primary config, instead of its default.
        from_run: Start from the config of this run: a run id, an experiment name or a result.
        dry_run: Print and return the plan, without fitting or writing anything.
        force: Also rerun the jobs that have a reusable run.
        fail_fast: Stop at the first job that fails.
        replace: Exclude the experiment's runs on other data from its ranking.
        quiet: Suppress progress output and messages.
        **keys: Config keys with `__` for the dot, such as `name` or `split__folds`. A list is a
            sweep axis and a tuple is one value, as is a list for `dataset__...` or `plots`.
            `algorithm` takes both names and estimators.

    Returns:
        The `verdicts`, `findings` and `leaderboard`, with the recommended `model`. A failed job
        is listed in `failed` and raises nothing. With `dry_run`, the plan.

    Raises:
        InputError: If an argument, the config or the data is invalid. Nothing has been fitted.
        StoreError: If the MLflow store fails during the sweep.
    """
    start_time = time.monotonic()
    console = create_console(quiet)
    with nullcontext() if dry_run else prestart_workers(app):
        # The driver imports its libraries while the workers import theirs.
        from harness.api.sweep_request import build_sweep_request
        from harness.runner.sweep import RunOptions, plan_sweep, run_sweep

        request, frames, command = build_sweep_request(
            app,
            overrides,
            keys,
            config_dir,
            config_name,
            {"from_run": from_run, "replace": replace},
            data=data,
            target=target,
            test=test,
            suite=suite,
            estimators=estimators,
            settings=settings,
        )
        if from_run is not None:
            from harness.inference.run_lookup import describe_changes_since, restore_request

            request, source_run = restore_request(from_run, request)
            if request.config_dir and not config_dir:  # the new run must record it too
                command = ("--config-dir", str(request.config_dir), *command)
            command = ("--from", source_run.run_id, *command)
        with plan_sweep(request, frames) as plan:
            if from_run is not None:
                console.print(describe_changes_since(source_run, plan.example_jobs[0]))
            if dry_run:
                _print_dry_run(plan, force, console)
                return plan
            options = RunOptions(
                console, command, force, fail_fast, replace=replace, start_time=start_time
            )
            summary = run_sweep(plan, options)
    return build_sweep_result(plan.options.name, summary, frames)


def build_sweep_result(name: str, summary: SweepSummary, frames: Mapping[str, Any]) -> SweepResult:
    """Update the summary run of the experiment `name` if due, and return the sweep's result."""
    from harness.api.compare import compare
    from harness.api.results.sweep import SweepResult

    if summary.is_summary_due:
        compare(name, log=True)
    sweep_groups = summary.selection.restrict_to({run.run_id for run in summary.runs}).groups
    dataset_names = {run.dataset for run in summary.runs}
    conflicting_labels = [
        group.label
        for group in summary.selection.groups
        if group not in sweep_groups and group.runs and group.runs[0].dataset in dataset_names
    ]
    if conflicting_labels:
        logger.info(
            f"The experiment '{name}' also has runs on another table, target or set of rows "
            f"({', '.join(conflicting_labels)}), so its name does not resolve to one model. "
            "Use a separate experiment with name=NAME, or add --replace to exclude those runs."
        )
    result = SweepResult(name, summary, frames)
    return result.attach_store(StoreLocation.find(), summary.experiment_id)


def _print_dry_run(plan: SweepPlan, force: bool, console: Console) -> None:
    from harness.runner.run_cache import RunCache
    from harness.runner.run_logger import load_run_cache

    check_executor(plan.options.executor)
    run_cache = RunCache()
    location = StoreLocation.find()
    if not (location.is_new or force):
        from harness.tracking.store import open_store

        with open_store(location) as store:
            if experiment := store.find_experiment(plan.options.name):
                run_cache = load_run_cache(store, experiment.experiment_id)
    missing_jobs = run_cache.list_missing_jobs(plan.jobs, plan.options.race)
    reasons = run_cache.count_rerun_reasons(missing_jobs)
    plan.describe(console, len(missing_jobs), reasons, None, with_findings=True)
