"""`harness.gc`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from operator import attrgetter
from typing import Any

from harness.analysis import analyze_runs
from harness.analysis.settings import group_by
from harness.core.errors import InputError
from harness.core.redaction import MASK
from harness.core.run import Run, Status
from harness.runner.working_tree import select_for_working_tree
from harness.tracking.artifacts import ArtifactDirectory
from harness.tracking.deleted_experiments import find_deleted_experiments
from harness.tracking.files import MODEL_DIRECTORY, PLOTS_DIRECTORY, TRACEBACK_FILE
from harness.tracking.logged_models import delete_logged_models, find_registered_run_ids
from harness.tracking.store import TARGETS_DIRECTORY, Store, open_existing_store
from harness.utils.formatting import format_count


class Reason(StrEnum):
    SUPERSEDED = "superseded"
    FAILED = "failed"
    LOSING = "losing"
    DELETED = "deleted"  # the whole experiment


@dataclass(frozen=True)
class Garbage:
    """Artifacts that can be freed: of one run, or of a deleted experiment if `run_id` is empty."""

    experiment: str
    run_id: str
    name: str
    reason: Reason
    paths: tuple[str, ...]
    bytes: int


@dataclass(frozen=True, repr=False)
class GcResult:
    runs: tuple[Garbage, ...]
    deleted: bool
    retained_model_count: int = 0  # models that are no longer needed, but cannot be refitted

    @property
    def bytes(self) -> int:
        return sum(run.bytes for run in self.runs)

    def __repr__(self) -> str:
        notes = []
        if self.retained_model_count:
            models = format_count(self.retained_model_count, "model")
            notes.append(f"Kept {models} that cannot be refitted from the current data and code.")
        if not self.runs:
            return "\n".join(["There is nothing to free.", *notes])
        rows = [("experiment", "runs", "reason", "size")]
        groups = group_by(self.runs, attrgetter("experiment", "reason"))
        for (name, reason), runs in sorted(groups.items()):
            size = _format_size(sum(run.bytes for run in runs))
            rows.append((name, f"{len(runs):,}", reason, size))
        width = max(len(row[0]) for row in rows)
        lines = ["{:<{width}}  {:>6}  {:<10}  {:>9}".format(*row, width=width) for row in rows]
        size = _format_size(self.bytes)
        total = f"Freed {size}." if self.deleted else f"{size} can be freed."
        return "\n".join([*lines, "", total, *notes])


def gc(name: str | None = None, *, delete: bool = False) -> GcResult:
    """List the artifacts of superseded, failed and losing runs, and optionally delete them.

    Every run retains its scores, config and held-out predictions, so no comparison changes.
    Recommended runs and runs with a registered model retain everything. A model is freed only if
    it can be refitted.

    Args:
        name: The experiment. The default is every experiment that a sweep has used, and the stored
            targets of deleted experiments.
        delete: Delete the files. By default nothing is modified.

    Returns:
        The affected `runs`, each with its `reason`, `paths` and `bytes`, and the total `bytes`.

    Raises:
        InputError: If the store or the experiment does not exist.
        StoreError: If `delete` is set and the store is read-only, or the store fails.
    """
    garbage: list[Garbage] = []
    retained_model_count = 0
    with open_existing_store() as store:
        if delete:
            store.require_writable()
        experiments = store.list_experiments() if name is None else [store.get_experiment(name)]
        for experiment in experiments:
            registered_ids = find_registered_run_ids(store, experiment.experiment_id)
            reasons = _find_dispensable_runs(store.read_runs(experiment.experiment_id))
            candidates = [pair for pair in reasons if pair[0].run_id not in registered_ids]
            runs_with_models = [run for run, _ in candidates if run.has_model]
            refittable_ids = _find_refittable_run_ids(runs_with_models)
            retained_model_count += len(runs_with_models) - len(refittable_ids)
            if delete:
                delete_logged_models(store, experiment.experiment_id, refittable_ids)
            for run, reason in candidates:
                paths = _list_dispensable_paths(run, reason, run.run_id in refittable_ids)
                garbage += _collect_run(store, experiment, run, reason, paths, delete)
        if name is None:
            garbage += _collect_targets(store, delete)
    return GcResult(tuple(garbage), delete, retained_model_count)


def _find_dispensable_runs(runs: Sequence[Run]) -> Iterator[tuple[Run, Reason]]:
    if not runs:
        return
    # The two selections differ if the working tree has older code or data than the latest sweep.
    rankings = (*analyze_runs(runs).rankings, *analyze_runs(select_for_working_tree(runs)).rankings)
    ranked_ids = {run.run_id for ranking in rankings for run in ranking.runs}
    retained_runs: list[Run] = []
    for ranking in rankings:
        # A ranking without a recommendation has no losing runs.
        entries = (ranking.recommended, ranking.best) if ranking.recommended else ranking.entries
        retained_runs += [run for entry in entries if entry for run in entry.runs]
    retained_ids = {run.run_id for run in retained_runs}
    # A retained run without a model uses that of an earlier run with the same fingerprint.
    retained_fingerprints = {run.fingerprint for run in retained_runs if not run.has_model} - {None}
    for run in runs:
        if run.status is Status.FAILED:
            yield run, Reason.FAILED
        elif run.run_id not in retained_ids and run.fingerprint not in retained_fingerprints:
            yield run, Reason.LOSING if run.run_id in ranked_ids else Reason.SUPERSEDED


def _find_refittable_run_ids(runs: Sequence[Run]) -> set[str]:
    """Return the ids of those `runs` whose models `predict` and `export` could refit now."""
    # A run has no overrides if its sweep was given Python objects, which are not stored.
    repeatable_runs = [run for run in runs if run.overrides and run.fingerprint]
    groups = group_by(repeatable_runs, _get_refit_inputs).values()
    return {run.run_id for group in groups if _can_refit(group[0]) for run in group}


def _get_refit_inputs(run: Run) -> str:
    """Return a key of all that a refit of `run` depends on, except literal hyperparameters."""
    settings = {
        key: value
        for key, value in run.settings.items()
        if not key.startswith("algorithm.") or "${" in str(value) or MASK in str(value)
    }
    return repr((settings, run.fingerprint_inputs, run.metric_digest, run.source))


def _can_refit(run: Run) -> bool:
    """Plan the job of `run` again, and fit it if the result could differ from the stored one."""
    from harness.inference.refit import open_replay

    has_user_code = any(key.startswith(("code:", "package:")) for key in run.fingerprint_inputs)
    try:
        with open_replay(run) as replay:
            if has_user_code or replay.job.fingerprint != run.fingerprint:
                return replay.fit_model().model is not None
    except InputError:
        return False
    return True


def _list_dispensable_paths(run: Run, reason: Reason, is_refittable: bool) -> list[str]:
    """List the artifacts of `run` that `reason` frees, with its model if `is_refittable`."""
    paths = []
    if is_refittable:
        paths.append(MODEL_DIRECTORY)
    if run.plots and reason is not Reason.LOSING:  # an app's plots are not in `run.plots`
        paths.append(PLOTS_DIRECTORY)
    if reason is Reason.FAILED:
        paths.append(TRACEBACK_FILE)
    return paths


def _collect_run(
    store: Store, experiment: Any, run: Run, reason: Reason, paths: Sequence[str], delete: bool
) -> list[Garbage]:
    """Measure those `paths` of `run` that exist, and remove them if `delete` is set."""
    artifacts = store.get_artifacts(run.run_id)
    sizes = artifacts.get_sizes(paths)
    if not sizes:
        return []
    if delete:
        # The record changes first, so that it never refers to a missing file.
        plots = () if PLOTS_DIRECTORY in sizes else run.plots
        store.update_run(
            replace(run, has_model=run.has_model and MODEL_DIRECTORY not in sizes, plots=plots)
        )
        for path in sizes:
            artifacts.delete(path)
    total_bytes = sum(sizes.values())
    return [Garbage(experiment.name, run.run_id, run.name, reason, tuple(sizes), total_bytes)]


def _collect_targets(store: Store, delete: bool) -> Iterator[Garbage]:
    """Measure the targets of the deleted experiments in `store`, and remove them if `delete`."""
    for name, artifact_uri in find_deleted_experiments(store):
        artifacts = ArtifactDirectory(store, artifact_uri)
        for path, size in artifacts.get_sizes([TARGETS_DIRECTORY]).items():
            if delete:
                artifacts.delete(path)
            yield Garbage(name, "", path, Reason.DELETED, (path,), size)


def _format_size(byte_count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count / 1e3:.1f} kB"
