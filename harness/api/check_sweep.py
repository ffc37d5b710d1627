"""Runs the sweep of `harness.check`, and compares its runs with the baseline."""

import re
import shlex
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.api.sweep_request import ParsedArguments
from harness.core.errors import InputError, suggest_choice
from harness.core.prediction_archive import PREDICTIONS_FILE, list_stored_rows, unpack_predictions
from harness.core.predictions import merge_out_of_fold
from harness.core.run import Run
from harness.gate.baseline import Baseline, SegmentScore, build_baseline
from harness.gate.baseline_file import parse_baseline, serialize_baseline
from harness.gate.data_changes import DataSummary, describe_data_changes
from harness.gate.limits import Limits
from harness.gate.report import CheckResult
from harness.gate.rules import JobOutcome, evaluate_gate, get_exit_code, has_new_data
from harness.gate.segments import score_gated_segments
from harness.jobs.registry import get_request_kind
from harness.jobs.sweep_plan import SweepPlan
from harness.metrics.segments import MIN_SEGMENT_ROWS, compute_quartile_edges, find_column
from harness.planning.fingerprint_changes import describe_changes
from harness.reporting.console import create_console
from harness.runner.sweep import RunOptions, run_sweep
from harness.tracking.location import StoreLocation
from harness.utils.files import PathLike, require_distinct_file, require_writable, write_file


def run_check(
    arguments: ParsedArguments,
    baseline_path: PathLike | None,
    report_paths: Sequence[PathLike | None],
    *,
    update: bool,
    quiet: bool,
) -> CheckResult:
    """Run the sweep of `arguments`, and compare it with `baseline_path` or `update` that file.

    `report_paths` are only checked: they must not overwrite an input.
    """
    request, frames, command = arguments
    kind = get_request_kind(request)
    with kind.plan_check(request, frames) as (plan, limits):
        path = _get_default_baseline_path(plan)
        check_arguments = command
        if baseline_path is not None:
            path = Path(baseline_path)
            check_arguments += ("--baseline", str(path))
        redacted = tuple(map(plan.redactor.redact_text, check_arguments)) if command else None
        result = CheckResult(plan.options.name, path, redacted, updates=update)
        _check_output_paths(plan, path, report_paths)
        if not update and not path.exists():
            return result
        _check_segment_columns(plan, limits.by)
        previous = None
        if update:
            require_writable(path)
            with suppress(InputError):  # an update may replace an unreadable baseline
                previous = _read_baseline(path)
        else:
            previous = _read_baseline(path)
        summaries = _summarize_datasets(plan, limits.by, previous)
        options = RunOptions(create_console(quiet), command, force=True, check_id=uuid.uuid4().hex)
        sweep = run_sweep(plan, options)
        segments = _score_segments(plan, sweep.runs, summaries) if limits.by else {}
    if sweep.is_summary_due:
        from harness.api.compare import compare

        compare(result.name, log=True)

    kind.validate_check_limits(plan, sweep.runs)
    current = _add_source_digests(build_baseline(sweep.runs, segments), plan)
    current = replace(current, data=summaries)
    _require_directions(current, limits, redacted or (), update)
    comparisons = evaluate_gate(previous, current, limits, describe_changes) if previous else []
    outcomes = evaluate_gate(current, current, limits, describe_changes) if update else comparisons
    if update and not get_exit_code(outcomes):
        relative_costs = [name for name, limit in limits.costs.items() if limit.is_relative]
        write_file(path, serialize_baseline(current, relative_costs))
        result = replace(result, accepted=comparisons)
    previous = previous or current
    return replace(
        result,
        outcomes=outcomes,
        versions=describe_changes(previous.versions, current.versions),
        stopped_early=sweep.stop_reason,
        data_changes=list(_find_data_changes(comparisons, previous, current)),
        notes=_describe_unscored_columns(limits.by, current),
    )


def _get_default_baseline_path(plan: SweepPlan) -> Path:
    name = plan.options.experiment or re.sub(r"[^\w.-]", "_", plan.options.name)
    return Path("experiments", "baselines", f"{name}.json")


def _read_baseline(path: Path) -> Baseline:
    try:
        return parse_baseline(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(
            f"Cannot read the baseline {path}: {error.strerror}.", code="unreadable-baseline"
        ) from None


def _check_output_paths(
    plan: SweepPlan, baseline_path: Path, report_paths: Sequence[PathLike | None]
) -> None:
    for path in (baseline_path, *report_paths):
        require_distinct_file(path, plan.input_paths, "a table of this sweep")
        require_distinct_file(path, [StoreLocation.find().database], "the MLflow store")
    for path in report_paths:
        require_distinct_file(path, [baseline_path], "the baseline")


def _check_segment_columns(plan: SweepPlan, names: Sequence[str]) -> None:
    datasets = [data.dataset for data in plan.split_data.values()]
    for name in names:
        if all(find_column(dataset, name) is None for dataset in datasets):
            choices = dict.fromkeys(column.name for data in datasets for column in data.columns)
            raise InputError(
                f"check.by: no table has a column '{name}'. {suggest_choice(name, choices)}",
                code="unknown-column",
            )


def _require_directions(
    current: Baseline, limits: Limits, command: Sequence[str], update: bool
) -> None:
    """Raise if `limits` apply to a metric of `current` whose direction is unknown.

    The message repeats `command` with the overrides that declare the directions.
    """
    tolerated = [metric for metric, tolerance in limits.tolerances.items() if tolerance]
    metrics = dict.fromkeys(
        metric
        for job in current.jobs
        for metric in (job.metric, *tolerated, *limits.floors)
        if metric in job.undirected_metrics
    )
    if metrics:
        flags = ["--update"] if update else []
        overrides = [f"harness.direction.{metric}=max" for metric in metrics]
        raise InputError(
            f"The direction of {', '.join(metrics)} is unknown, so nothing was checked or written. "
            "This maximises it (replace max with min to minimise it):\n"
            f"  {shlex.join(['harness', 'check', *command, *flags, *overrides])}",
            code="unknown-direction",
        )


def _summarize_datasets(
    plan: SweepPlan, segment_columns: Sequence[str], previous: Baseline | None
) -> dict[str, DataSummary]:
    """Summarise the datasets of `plan` by digest. Reuse the segment bin edges of `previous`."""
    previous_summaries = {}
    if previous:
        previous_summaries = {
            job.dataset: previous.data.get(job.data_digest) for job in previous.jobs
        }
    summaries = {}
    for data in plan.split_data.values():
        previous_summary = previous_summaries.get(data.dataset.name)
        previous_edges = previous_summary.bin_edges if previous_summary else {}
        bin_edges = {
            name: previous_edges.get(name, compute_quartile_edges(column))
            for name in segment_columns
            if (column := find_column(data.dataset, name)) is not None
        }
        summaries[data.dataset.digest] = DataSummary.from_dataset(data.dataset, bin_edges)
    return summaries


def _add_source_digests(baseline: Baseline, plan: SweepPlan) -> Baseline:
    """Add pre-audit digests to `baseline`, so that inferred groups do not count as new data."""
    digests = {
        data.dataset.digest: data.dataset.digest_before_audit for data in plan.split_data.values()
    }
    jobs = [replace(job, digest_as_read=digests.get(job.data_digest, "")) for job in baseline.jobs]
    return replace(baseline, jobs=jobs)


def _score_segments(
    plan: SweepPlan, runs: Sequence[Run], summaries: Mapping[str, DataSummary]
) -> dict[str, list[SegmentScore]]:
    """Score the segments of `runs`, by run id, on the out-of-fold rows or else the test rows."""
    from harness.tracking.store import open_existing_store

    jobs = {
        (job.fingerprint_inputs["data"], job.fingerprint_inputs["splits"], job.metric.name): job
        for job in plan.example_jobs
    }
    scores = {}
    with open_existing_store() as store:
        for run in runs:
            if not (content := store.read_artifact(run.run_id, PREDICTIONS_FILE)):
                continue
            job = jobs[run.data_digest, run.split_info.digest, run.metric]
            data = plan.split_data[job.data_key]
            parts = unpack_predictions(content, list_stored_rows(data.dataset, data.splits))
            part_count = max(run.split_info.fold_count, 1)
            if held_out := merge_out_of_fold([parts[part] for part in parts if part < part_count]):
                edges = summaries[run.data_digest].bin_edges
                scores[run.run_id] = score_gated_segments(job.metric, data.dataset, held_out, edges)
    return scores


def _describe_unscored_columns(columns: Sequence[str], current: Baseline) -> list[str]:
    labels = {score.segment for job in current.jobs for score in job.segments}
    return [
        f"check.by has no effect for '{column}': no segment has {MIN_SEGMENT_ROWS} scored rows."
        for column in columns
        if not any(label.startswith(f"{column}=") for label in labels)
    ]


def _find_data_changes(
    outcomes: Sequence[JobOutcome], previous: Baseline, current: Baseline
) -> Iterator[tuple[str, str]]:
    """Yield a dataset name and a description for each change from `previous` to `current`."""
    changed_datasets = {
        (new.dataset, old.data_digest, new.data_digest)
        for old, new in ((outcome.before, outcome.after) for outcome in outcomes)
        if old and new and has_new_data(old, new) and new.data_digest in current.data
    }
    for name, old_digest, new_digest in sorted(changed_datasets):
        for line in describe_data_changes(previous.data.get(old_digest), current.data[new_digest]):
            yield name, line
