"""Describes the origin of a run's model, and protects its input files from being overwritten."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.analysis import Analysis, analyze_runs
from harness.analysis.conclusions import AnswerKind, classify_answer
from harness.analysis.results import Ranking
from harness.analysis.settings import format_setting
from harness.config.compose import resolve_config, unresolve_config
from harness.core.errors import InputError
from harness.core.run import Run
from harness.inference.run_lookup import is_from_frame
from harness.reporting.sections.recommendation import describe_excluded_runs
from harness.runner.working_tree import read_checkout, select_for_working_tree
from harness.tracking.exported_models import read_exported_model
from harness.tracking.location import StoreLocation
from harness.tracking.store import Store, open_store
from harness.utils.files import PathLike, require_distinct_file
from harness.utils.formatting import format_count

DUMMY_FINDING_CODE = "no-better-than-dummy"
CAUTION_BY_ANSWER_KIND = {
    AnswerKind.GUESSING: "No model significantly beats the dummy. Do not rely on this one.",
    AnswerKind.BUDGET_EXPIRED: "No model finished within the budget, so this one is the dummy.",
    AnswerKind.NOT_HELD_OUT: "The model was scored on its training rows only.",
    AnswerKind.NO_SCORE: "The model has no score.",
}


def describe_provenance(store: Store, run: Run, analysis: Analysis | None) -> Iterator[str]:
    """Yield lines that name the table, target, rows and commit of `run`, and any later edits.

    `analysis` is the one that selected the run, or None if it was named by its id.
    """
    yield f"Using run {run.run_id}: {run.name}."
    with suppress(InputError):  # a missing config is reported where it is required
        yield f"It comes from {_describe_source(run, store.read_config(run.run_id))}."
    if analysis and (exclusions := describe_excluded_runs(analysis)):
        yield exclusions
    if analysis and analysis.failed:
        yield (
            f"Caution: {format_count(len(analysis.failed), 'job')} failed and could not be ranked. "
            f"See: harness show {analysis.failed[-1].run_id}"
        )
    yield from format_cautions(_describe_edits(run))


def find_cautions(store: Store, run: Run, analysis: Analysis | None) -> list[str]:
    """Return the caveats of the score of `run`, from `analysis` or else from its experiment."""
    if analysis is None:
        runs = store.read_runs(store.get_run_experiment(run.run_id).experiment_id)
        analysis = analyze_runs(select_for_working_tree(runs))
    return list(_list_cautions(run, analysis))


def format_cautions(cautions: Iterable[str]) -> list[str]:
    return [f"Caution: {caution}" for caution in cautions]


def _describe_source(run: Run, config: Mapping[str, Any]) -> str:
    dataset = config["dataset"]
    table = dataset.get("path") or run.dataset
    if run.source and run.source.is_file:
        table = run.source.name
    elif is_from_frame(config):
        table = "a DataFrame"
    if test := dataset.get("test"):
        table = f"{table} and {'test rows' if test is True else test}"
    target = f"target '{run.target}'" if run.target else "no target"
    rows = format_count(run.split_info.train_row_count + run.split_info.test_row_count, "row")
    description = f"{table}, {target}, {rows}"
    if dataset.get("rows"):
        description += f" (dataset.rows={format_setting(dataset['rows'])})"
    if run.commit:
        description += f", commit {run.commit[:10]}"
        if run.branch:
            description += f" on {run.branch}"
        if run.is_dirty:
            description += " with uncommitted changes"
    return description


def _list_cautions(run: Run, analysis: Analysis) -> Iterator[str]:
    def contains_run(ranking: Ranking) -> bool:
        return any(ranked_run.run_id == run.run_id for ranked_run in ranking.runs)

    if not any(map(contains_run, analysis.rankings)):
        analysis = analyze_runs([run])
    for ranking in filter(contains_run, analysis.rankings):
        answer = classify_answer(ranking, analysis)
        caveats = {caveat.code: f"{caveat.message} ({caveat.code})" for caveat in answer.caveats}
        if answer.kind is AnswerKind.GUESSING and DUMMY_FINDING_CODE in caveats:
            caveats[DUMMY_FINDING_CODE] += " Do not rely on this model."
        elif answer.kind in CAUTION_BY_ANSWER_KIND:
            yield CAUTION_BY_ANSWER_KIND[answer.kind]
        yield from caveats.values()


def _describe_edits(run: Run) -> Iterator[str]:
    checkout = read_checkout([run])
    source = run.source
    if source and checkout.table_digests.get(source.name, source.digest) != source.digest:
        yield f"{source.name} has changed since this run. The model was fitted on the old rows."
    for key, digest in checkout.module_digests.items():
        if digest != run.fingerprint_inputs[key]:
            name = key.removeprefix("code:")
            yield f"The module {name} has changed since this run. The model uses the old code."


def check_output_path(path: PathLike | None, reference: str | None) -> None:
    """Raise `InputError` if `path` is the store, or a model file or table of `reference`."""
    if not path or not Path(path).expanduser().is_file():
        return
    if model := read_exported_model(reference):
        require_distinct_file(path, [Path(model.source, name) for name in model.files], "the model")
        if StoreLocation.find().is_new:
            return
    location = StoreLocation.find_existing()
    require_distinct_file(path, [location.database], "the MLflow store")
    with open_store(location) as store:
        run = None
        if model:
            with suppress(InputError):
                run = store.find_run(model.run_id)
            if run is None:  # the model was exported from another store
                return
        elif reference:
            run = store.find_run(reference)
        if run:
            experiment = store.get_run_experiment(run.run_id)
        else:
            experiment = store.get_experiment(reference)
        tables = set(_list_table_paths(store, store.read_runs(experiment.experiment_id)))
    description = f"a table that '{experiment.name}' was trained or tested on"
    require_distinct_file(path, tables, description)


def _list_table_paths(store: Store, runs: Sequence[Run]) -> Iterator[str]:
    yield from (run.source.name for run in runs if run.source and run.source.is_file)
    # Only the config names a test file, an older run's table, or a path from the environment.
    for run in {run.data_digest: run for run in runs}.values():
        with suppress(InputError):
            config, _ = resolve_config(unresolve_config(store.read_config(run.run_id)))
            paths = (config["dataset"].get("path"), config["dataset"].get("test"))
            yield from (path for path in paths if isinstance(path, str))
