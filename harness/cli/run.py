"""`harness run`."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.api.run import run
from harness.cli.output import print_result, print_text
from harness.cli.parser import get_sweep_arguments
from harness.reporting.console import create_console

if TYPE_CHECKING:
    from harness.api.results.sweep import SweepResult
    from harness.jobs.sweep_plan import SweepPlan

MAX_LISTED_JOBS = 40


def main(options: Namespace) -> int:
    result = run(
        options.overrides,
        **get_sweep_arguments(options),
        from_run=options.from_run,
        dry_run=options.dry_run or bool(options.cfg),
        force=options.force,
        fail_fast=options.fail_fast,
        replace=options.replace,
        quiet=bool(options.cfg),
    )
    from harness.jobs.sweep_plan import SweepPlan  # only after `run` has started the workers

    if not isinstance(result, SweepPlan):
        return _print_sweep_result(result)
    if options.cfg:
        _print_configs(result)
    else:
        _print_job_names(result)
    return 0


def _print_configs(plan: SweepPlan) -> None:
    import yaml

    documents = [
        f"# {job.name}\n{yaml.safe_dump(dict(job.config), sort_keys=False, allow_unicode=True)}"
        for job in plan.example_jobs
    ]
    print_text("---\n".join(documents))


def _print_job_names(plan: SweepPlan) -> None:
    names = [job.name for job in plan.jobs]
    for search in plan.plan.searches:
        job = search.example_job
        label = f"{job.dataset} {job.algorithm}" if plan.split_data else job.dataset
        names.append(f"{label}: a search of {', '.join(search.axes)}")
    if len(names) > MAX_LISTED_JOBS:
        names[MAX_LISTED_JOBS:] = [f"... and {len(names) - MAX_LISTED_JOBS:,} more"]
    print_text("\n".join(names))


def _print_sweep_result(result: SweepResult) -> int:
    """Print `result` and the next steps, and return the exit code."""
    print_result(result)
    console = create_console(quiet=False)
    if result.stopped_early:
        console.print(f"Stopped early: {result.stopped_early}.", style="red")
    console.print("\nNext:", style="bold")
    for step in _iter_next_steps(result):
        console.print(f"  {step}", soft_wrap=True)
    return int(bool(result.failed or result.stopped_early))


def _iter_next_steps(result: SweepResult) -> Iterator[str]:
    if result.failed:
        yield f"harness show {result.failed[0].run_id}  # its traceback"
    if result.verdicts:
        yield f"harness compare {shlex.quote(result.name)} --html report.html"
    run_ids = (verdict.recommended or verdict.best for verdict in result.verdicts)
    if run_id := next(filter(None, run_ids), None):
        yield f"harness show {run_id}"
    yield result.links["Runs"] if result.is_served else "harness ui"
