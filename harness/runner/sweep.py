"""Runs one sweep: searches, then post-sweep steps, then the analysis and its publication."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import pandas as pd
from rich.console import Console

from harness.analysis import Analysis, analyze_runs
from harness.analysis.selection import Selection
from harness.config.request import Request
from harness.core.run import Run
from harness.executors import open_executor
from harness.executors.base import Executor
from harness.jobs.registry import get_request_kind
from harness.jobs.sweep_plan import SweepPlan
from harness.jobs.tabular import PRELOAD
from harness.reporting.progress import ProgressReporter
from harness.runner.budget_report import (
    create_expiry_check,
    mark_expired_runs,
    report_unfinished_jobs,
)
from harness.runner.post_sweep import run_post_sweep_steps
from harness.runner.post_sweep.base import SweepContext
from harness.runner.provenance import Provenance
from harness.runner.run_logger import RunLogger
from harness.runner.scheduler import Scheduler
from harness.runner.search_runner import SearchRunner
from harness.runner.working_tree import select_for_working_tree
from harness.search import create_searches
from harness.search.budget import Budget
from harness.tracking.location import StoreLocation
from harness.utils.console_logging import redirect_messages


@dataclass(frozen=True)
class RunOptions:
    """The options of one call of `run` or `check` that do not affect its jobs."""

    console: Console  # for progress and messages
    command: tuple[str, ...] = ()  # the arguments that repeat the sweep
    force: bool = False
    fail_fast: bool = False
    check_id: str | None = None
    replace: bool = False  # whether its datasets supersede the others of the experiment
    start_time: float = field(default_factory=time.monotonic)  # the start of the budget


@dataclass(frozen=True, eq=False)
class SweepSummary:
    runs: tuple[Run, ...]  # of this sweep, new or reused
    reused_count: int
    stop_reason: str | None  # if it stopped early
    experiment_id: str
    selection: Selection  # of all runs of the experiment
    analysis: Analysis  # of `selection`
    is_summary_due: bool  # whether the summary run was requested, or is now outdated


def plan_sweep(
    request: Request, frames: Mapping[str, pd.DataFrame]
) -> AbstractContextManager[SweepPlan]:
    """Expand `request` into jobs, as `JobKind.plan_jobs` does with `frames`."""
    return get_request_kind(request).plan_jobs(request, frames)


def run_sweep(plan: SweepPlan, options: RunOptions) -> SweepSummary:
    """Run the jobs of `plan` with `options`, log them, and analyse the experiment."""
    location = StoreLocation.find()
    location.require_writable()
    with _open_executor(plan) as executor, ExitStack() as stack:
        executor.upload_modules(plan.user_modules, plan.versions)
        location = location.restrict_permissions(plan.input_paths)
        progress = stack.enter_context(ProgressReporter(options.console, plan.redactor.redact_text))
        stack.enter_context(redirect_messages(progress.print_message))
        run_logger = RunLogger(
            location, plan.options.name, not options.force, plan.split_data, stack
        )
        has_timeout = plan.options.executor.get("timeout") is not None
        runner = SearchRunner(
            Scheduler(executor, plan.job_data, run_logger, progress, has_timeout),
            run_logger.read_run_cache(),
            _create_provenance(plan, options),
            plan.redactor.redact_result,
            options.fail_fast,
        )
        budget = Budget(plan.options.budget or math.inf, options.start_time)
        context = SweepContext(plan, runner, budget)
        _run_jobs(context, options.console)
        return _rank_and_publish(context)


@contextmanager
def _open_executor(plan: SweepPlan) -> Iterator[Executor]:
    if plan.open_executor:
        with plan.open_executor() as executor:
            yield executor
        return
    executor = open_executor(plan.options.executor, PRELOAD)
    try:
        yield executor
    finally:
        if plan.allows_worker_reuse:
            executor.release()
        else:
            executor.close()


def _create_provenance(plan: SweepPlan, options: RunOptions) -> Provenance:
    overrides = map(plan.redactor.redact_text, options.command)
    return replace(
        Provenance.from_working_tree(overrides, options.check_id),
        sources=plan.sources,
        replaces_before_ms=time.time_ns() // 10**6 if options.replace else 0,
    )


def _run_jobs(context: SweepContext, console: Console) -> None:
    """Describe the plan of `context` on `console`, then run its searches and deferred jobs."""
    plan = context.plan
    runner = context.runner
    scheduler = context.scheduler
    missing_jobs = runner.run_cache.list_missing_jobs(plan.jobs, plan.options.race)
    reasons = runner.run_cache.count_rerun_reasons(missing_jobs)
    plan.describe(console, len(missing_jobs), reasons, scheduler.worker_count)

    scheduler.progress.start(len(missing_jobs) + plan.trials)
    is_expired = create_expiry_check(context.budget, plan, runner.runs)
    runner.run_searches(create_searches(plan, context.budget, scheduler.worker_count), is_expired)
    run_post_sweep_steps(context, adds_jobs=True)
    scheduler.progress.finish()
    runner.apply_sweep_options()
    if plan.options.budget and not scheduler.stop_reason:
        report_unfinished_jobs(plan, runner.runs)
    if is_expired():
        mark_expired_runs(plan, runner.runs)


def _rank_and_publish(context: SweepContext) -> SweepSummary:
    # These import MLflow, which the run logger has loaded in the background by now.
    from harness.runner.publication import publish_analysis
    from harness.runner.run_refresh import refresh_reused_runs

    runs = context.runs
    store = context.store
    experiment_id = context.scheduler.run_logger.writer.experiment_id
    stored_runs = {run.run_id: run for run in store.read_runs(experiment_id)}
    has_refreshed_runs = refresh_reused_runs(runs, stored_runs, store)
    stored_runs |= {run.run_id: run for run in runs.values()}
    selection = select_for_working_tree(list(stored_runs.values()))
    analysis = analyze_runs(selection)

    context.rankings = analysis.rankings
    run_post_sweep_steps(context, adds_jobs=False)
    if context.updated_runs:
        selection = select_for_working_tree(list((stored_runs | context.updated_runs).values()))
        analysis = analyze_runs(selection)
    publish_analysis(store, experiment_id, analysis)

    is_summary_due = context.plan.options.report
    if store.find_summary_run_id(experiment_id) is not None:
        is_summary_due = has_refreshed_runs or len(runs) > context.runner.reused_count
    return SweepSummary(
        runs=tuple(runs.values()),
        reused_count=context.runner.reused_count,
        stop_reason=context.scheduler.stop_reason,
        experiment_id=experiment_id,
        selection=selection,
        analysis=analysis,
        is_summary_due=is_summary_due,
    )
