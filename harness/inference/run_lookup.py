"""Resolves a reference to a run, and restores the request that produced it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from harness.analysis import Analysis, analyze_runs
from harness.config.compose import escape_interpolations, unresolve_config
from harness.config.request import Request
from harness.core.dataset import INFERRED_KEYS
from harness.core.errors import InputError
from harness.core.job import Job
from harness.core.run import Run, Status
from harness.data.options import OPTION_KEYS, DatasetOptions, normalize_name
from harness.planning.fingerprint_changes import describe_changes
from harness.reporting.sections.recommendation import describe_excluded_runs
from harness.runner.working_tree import select_for_working_tree
from harness.tracking.exported_models import read_exported_model
from harness.tracking.store import Store, open_existing_store

MAX_LISTED_RUNS = 30
MAX_LISTED_RUNS_PER_DATASET = 5


@runtime_checkable
class RankedRuns(Protocol):
    """The result of `harness.run` or `harness.compare`."""

    name: str
    analysis: Analysis
    runs: tuple[Run, ...]
    frames: Mapping[str, Any]


# A run id, an experiment name, a result, an exported model's directory, or models:/NAME/VERSION.
RunReference = str | Path | RankedRuns


def require_tabular_run(run: Run) -> Run:
    """Return `run`, or raise if harness manages neither its dataset nor its model."""
    if not run.has_standard_settings:
        raise InputError(
            f"This command does not support --app runs, and {run.name} is a job of your own app. "
            f"Its files are among the artifacts of run {run.run_id}: see `harness ui`.",
            code="app-run-unsupported",
        )
    return run


def find_run(store: Store, reference: RunReference) -> Run:
    """Return the tabular run that `reference` resolves to."""
    return require_tabular_run(resolve_reference(store, reference)[0])


def resolve_reference(store: Store, reference: RunReference) -> tuple[Run, Analysis | None]:
    """Return the run for `reference`, and the analysis that selected it unless it was explicit."""
    if isinstance(reference, RankedRuns):
        selected = _select_run(reference.name, reference.analysis, reference.runs)
        # The stored record may have gained files since the result was built.
        return store.find_run(selected.run_id) or selected, reference.analysis
    if model := read_exported_model(reference):
        if run := store.find_run(model.run_id):
            return run, None
        raise InputError(f"{reference} does not record its source run.", code="unknown-source-run")
    if not isinstance(reference, str):
        raise InputError(
            "Name a run by its id, by its experiment's name, or by the result of run or compare, "
            f"not by a {type(reference).__name__}.",
            code="invalid-run-reference",
        )
    if run := store.find_run(reference):
        return run, None
    runs = store.read_runs(store.get_experiment(reference).experiment_id)
    analysis = analyze_runs(select_for_working_tree(runs))
    return _select_run(reference, analysis, runs), analysis


def get_training_data(reference: RunReference, run: Run, data: Any) -> Any:
    """Return `data`, or else the table of `run` that `reference` holds in memory, or None."""
    if data is None and isinstance(reference, RankedRuns):
        return reference.frames.get(run.dataset)
    return data


def _select_run(name: str, analysis: Analysis, runs: Sequence[Run]) -> Run:
    """Return the selected run of the experiment `name`, or raise an error that lists candidates."""
    rankings = analysis.rankings
    if _has_last_sweep_failed(analysis):
        failure = max(analysis.failed, key=attrgetter("timestamp_ms"))
        code = "last-sweep-failed"
        message = (
            f"The last sweep of '{name}' has no usable run: {failure.name} failed with "
            f"{failure.error} (see: harness show {failure.run_id})."
        )
    elif not rankings:
        code = "no-current-run"
        message = f"'{name}' has no current finished run. {describe_excluded_runs(analysis)}"
    elif len(rankings) == 1 and (entry := rankings[0].selected):
        return _find_equivalent_run_with_model(entry.run, runs)
    else:
        code = "ambiguous-experiment"
        message = f"'{name}' has no single recommended run."
    finished_runs = [run for run in runs if run.status is Status.FINISHED]
    candidates = _format_candidates(analysis) or _format_candidates(analyze_runs(finished_runs))
    message = message.strip()
    if candidates:
        message = "\n".join([f"{message} Name one by its id:", *candidates[:MAX_LISTED_RUNS]])
    raise InputError(message, code=code)


def _has_last_sweep_failed(analysis: Analysis) -> bool:
    """Return whether failures leave `analysis` with only dummies, or no run on the latest data."""
    if not analysis.failed:
        return False
    ranked_runs = [run for ranking in analysis.rankings for run in ranking.runs]
    latest_run = max((*ranked_runs, *analysis.failed), key=attrgetter("timestamp_ms"))
    return latest_run.data_digest not in {run.data_digest for run in ranked_runs} or all(
        entry.is_dummy for ranking in analysis.rankings for entry in ranking.entries
    )


def _format_candidates(analysis: Analysis) -> list[str]:
    lines = []
    for ranking in analysis.rankings:
        entries = [ranking.recommended] if ranking.recommended else ranking.entries
        lines += [
            f"  {entry.run.run_id}  {ranking.dataset} {entry.name}"
            for entry in entries[:MAX_LISTED_RUNS_PER_DATASET]
        ]
    return lines


def _find_equivalent_run_with_model(run: Run, runs: Sequence[Run]) -> Run:
    """If `run` has no model, prefer the latest of `runs` that stored one for the same fit."""
    if run.has_model or run.fingerprint is None:
        return run
    equivalent_runs = (other for other in reversed(runs) if other.fingerprint == run.fingerprint)
    return next((other for other in equivalent_runs if other.has_model), run)


def restore_request(reference: RunReference, request: Request) -> tuple[Request, Run]:
    """Return `request` applied on top of the stored config of `reference`, and that run."""
    with open_existing_store() as store:
        run = find_run(store, reference)
        config = unresolve_config(store.read_config(run.run_id))
        experiment_name = store.get_run_experiment(run.run_id).name
    config["dataset"] = _upgrade_dataset_config(config["dataset"])
    defaults = {**request.defaults, "name": escape_interpolations(experiment_name)}
    if request.tables:  # apply the stored dataset options to the new source
        option_keys = set(OPTION_KEYS) - {"name"}
        if any(table.target is not None for table in request.tables):
            option_keys.discard("target")
        defaults |= {
            f"dataset.{key}": value
            for key, value in config["dataset"].items()
            if key in option_keys
        }
    elif is_from_frame(config):
        raise InputError(
            f"The run {run.run_id} was made from a DataFrame, which is not stored. "
            "From Python, pass it again as data=, or to predict as trained_on=.",
            code="missing-dataframe",
        )
    config_dir = dict(pairwise(run.overrides)).get("--config-dir")  # locates the user's code too
    if request.config_dir is None and config_dir and Path(config_dir).is_dir():
        request = replace(request, config_dir=config_dir)
    return replace(request, stored_job=(config, run.settings), defaults=defaults), run


def _upgrade_dataset_config(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrade a `dataset` config of version 0.1, which inferred no groups, time or codes."""
    if all(key in dataset for key in INFERRED_KEYS):
        return dict(dataset)
    disabled = {key: "warn" for key in INFERRED_KEYS if dataset.get(key) is None}
    upgraded = {"missing_codes": False, **dataset, **disabled}
    if "time" not in disabled:  # the column was a feature only if `keep` or `features` named it
        options = DatasetOptions.from_config(dataset)
        features = {normalize_name(str(name)) for name in (*options.keep, *options.features)}
        if normalize_name(str(options.time)) not in features:
            upgraded["drop"] = [*options.drop, options.time]
    return upgraded


def is_from_frame(config: Mapping[str, Any]) -> bool:
    """Return whether the dataset of `config` has no source, so it was passed in memory."""
    return set(config["dataset"]) <= set(OPTION_KEYS)


def describe_changes_since(run: Run, job: Job) -> str:
    if changes := describe_changes(run.fingerprint_inputs, job.fingerprint_inputs):
        return f"Since run {run.run_id}, {'; '.join(changes)}."
    return f"The data, code and libraries are as they were for run {run.run_id}."
