"""`harness.show`. The modules that score or refit are imported only where they are needed."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harness.api.arguments import convert_to_names, handle_quiet
from harness.core.dataset import Dataset, RanksOn, Task
from harness.core.errors import InputError, StoreError, suggest_choice
from harness.core.prediction_archive import PREDICTIONS_FILE, list_stored_rows, unpack_predictions
from harness.core.predictions import Predictions, merge_out_of_fold
from harness.core.run import Run, Status
from harness.data.options import match_name
from harness.inference.run_lookup import (
    RunReference,
    get_training_data,
    is_from_frame,
    require_tabular_run,
    resolve_reference,
)
from harness.metrics.registry import METRICS
from harness.reporting.row_tables import (
    build_output_columns,
    build_rows_table,
    compute_cluster_profiles,
)
from harness.reporting.show import RunView
from harness.tracking.files import PLOTS_DIRECTORY, TRACEBACK_FILE
from harness.tracking.store import Store, open_existing_store
from harness.tracking.views import locate_artifacts
from harness.utils.console_logging import get_logger

if TYPE_CHECKING:
    from harness.inference.refit import Replay
    from harness.metrics.segments import Segment

logger = get_logger(__name__)

FITTED_VALUES_FILE = "fitted_values.json"


@handle_quiet
def show(
    run: RunReference,
    *,
    rows: bool = False,
    by: str | Sequence[str] = (),
    data: Any = None,
    quiet: bool = False,
) -> RunView:
    """Return the config, metrics, fitted values and plots of one run.

    Missing plots are drawn by refitting the job and are logged to the run, provided that the
    refit reproduces its scores.

    Args:
        run: A run id, an exported model's directory or `models:/NAME/VERSION`. An experiment name,
            or the result of `run` or `compare`, selects its recommended run.
        rows: Include the held-out prediction, cluster or components of each row.
        by: Columns whose segments are scored on the held-out rows.
        data: The run's training table, if that was a DataFrame or has moved.
        quiet: Suppress messages.

    Returns:
        A view that renders in a terminal or a notebook. With `rows`, its `rows` hold the table
        and its `profiles` describe any clusters. With `by`, its `segments` hold the scores.

    Raises:
        InputError: If `run` does not resolve to one run, a column in `by` does not exist, or
            `rows` or `by` needs a refit that does not reproduce the run.
    """
    with open_existing_store() as store:
        record, _ = resolve_reference(store, run)
        if not record.has_dataset and not rows:
            return _read_view(store, record)
        require_tabular_run(record)
        notes = _describe_table_mismatch(record, data)
        data = get_training_data(run, record, data)
        segments = _score_segments(store, record, data, convert_to_names(by)) if by else ()
        view = _build_view(store, record, data, include_rows=rows)
        return replace(view, notes=notes or view.notes, segments=segments)


def _build_view(store: Store, run: Run, data: Any, *, include_rows: bool) -> RunView:
    """Read the view of `run`, and refit its job on `data` for the missing rows or plots."""
    view = _read_view(store, run)
    if include_rows and (table := _read_rows(store, run, data)) is not None:
        return replace(view, rows=table)
    needs_plots = run.status is Status.FINISHED and not (run.has_plots(["all"]) and view.plots)
    if not (include_rows or needs_plots):
        return view

    from harness.inference.refit import ReplayError, open_replay

    try:
        with open_replay(run, data) as replay:
            logger.info(f"Fitting {run.name} again...")
            tables = _compute_tables(replay) if include_rows else {}
            if needs_plots:
                view = _add_all_plots(view, replay, store)
            return replace(view, **tables)
    except ReplayError as error:
        if include_rows:
            raise
        return replace(view, notes=(f"Only stored results are shown. {error}",))


def _read_view(store: Store, run: Run) -> RunView:
    experiment_id = store.get_run_experiment(run.run_id).experiment_id
    artifact_uri = store.get_artifact_uri(run.run_id)
    directory = locate_artifacts(store.location, experiment_id, run.run_id, artifact_uri)
    sweep_command = {"its sweep": shlex.join(["harness", "run", *run.overrides])}
    view = RunView(
        run=run,
        config=run.params,
        fitted_values={},
        plots={},
        plot_locations={},
        traceback=(store.read_artifact(run.run_id, TRACEBACK_FILE) or b"").decode(),
        commands=sweep_command,
    )
    if not run.has_dataset:
        return replace(view, notes=(f"Its output and files are in {directory}",))
    config = store.read_config(run.run_id)
    plots = store.read_files(run.run_id, PLOTS_DIRECTORY)
    commands = {"this job": f"harness run --from {run.run_id}"}
    if is_from_frame(config):
        commands = {"this job, from Python": f'harness.run(from_run="{run.run_id}", data=frame)'}
    if run.overrides:
        commands |= sweep_command
    return replace(
        view,
        config=config,
        fitted_values=json.loads(store.read_artifact(run.run_id, FITTED_VALUES_FILE) or "{}"),
        plots=plots,
        plot_locations={name: f"{directory}/{PLOTS_DIRECTORY}/{name}" for name in plots},
        commands=commands,
    )


def _describe_table_mismatch(run: Run, data: Any) -> tuple[str, ...]:
    """Return a note if `data` is given and is not the table that `run` was scored on."""
    if data is None:
        return ()

    from harness.inference.refit import ReplayError, open_replay

    try:
        with open_replay(run, data):
            return ()
    except ReplayError as error:
        note = f"Only stored results are shown: they describe the run's training table. {error}"
        if run.task.is_supervised:
            path = shlex.quote(str(data)) if isinstance(data, str | os.PathLike) else "FILE"
            note += f"\nTo score the model on this table: harness evaluate {run.run_id} {path}"
        return (note,)


def _score_segments(store: Store, run: Run, data: Any, names: Sequence[str]) -> list[Segment]:
    """Score the held-out predictions of `run` in each segment of the columns `names`."""
    from harness.inference.refit import open_replay
    from harness.metrics.scoring import build_metric_inputs
    from harness.metrics.segments import find_column, score_segments

    if not run.split_info.ranks_on.is_held_out:
        raise InputError(
            f"--by needs held-out rows with a target, and run {run.run_id} has none.",
            code="no-held-out-rows",
        )
    with open_replay(run, data) as replay:
        dataset = replay.dataset
        choices = [column.name for column in dataset.columns]
        columns = []
        for name in names:
            column = find_column(dataset, match_name(name, choices) or name)
            if column is None:
                raise InputError(
                    f"{run.dataset} has no column '{name}'. {suggest_choice(name, choices)}",
                    code="unknown-column",
                )
            columns.append(column)
        if content := store.read_artifact(run.run_id, PREDICTIONS_FILE):
            by_part = unpack_predictions(content, list_stored_rows(dataset, replay.splits))
        else:
            by_part = replay.compute_predictions()
        held_out = merge_out_of_fold(list(by_part.values()))
        assert held_out is not None
        inputs = build_metric_inputs(dataset, held_out)
        metric = replay.job.metric
        if run.metric != metric.name and run.metric in METRICS:  # a later sweep ranked by it
            metric = METRICS[run.metric].metric
        return [
            segment
            for column in columns
            for segment in score_segments(metric, inputs, column.take(held_out.rows))
        ]


def _add_all_plots(view: RunView, replay: Replay, store: Store) -> RunView:
    """Draw the plots that `view` lacks with `replay`, and log them to `store`."""
    result = replay.fit_with_all_plots()
    stored_paths = {f"{PLOTS_DIRECTORY}/{name}" for name in view.plots}
    if view.fitted_values:
        stored_paths.add(FITTED_VALUES_FILE)
    files = {path: content for path, content in result.files.items() if path not in stored_paths}
    run = replace(view.run, plots=tuple(dict.fromkeys((*view.run.plots, "all"))))
    try:
        store.update_run(run, files)
    except StoreError as error:
        return replace(view, notes=(f"Its other plots could not be logged. {error}",))
    notes = tuple(warning for warning in result.warnings if warning.startswith("PlotWarning"))
    return replace(_read_view(store, run), notes=notes)


def _read_rows(store: Store, run: Run, data: Any) -> pd.DataFrame | None:
    """Build the row table of `run` from its stored predictions, if they cover every row."""
    from harness.inference.refit import ReplayError, open_replay
    from harness.inference.stored_predictions import StoredPredictions

    experiment_id = store.get_run_experiment(run.run_id).experiment_id
    stored = StoredPredictions(store, experiment_id).read_predictions(run)
    if stored is None or stored[0].is_sample:
        return None
    targets, by_part = stored
    try:
        with open_replay(run, data) as replay:  # loads the ID columns, and fits nothing
            parts = replay.splits.parts
            by_part = {part: replace(by_part[part], rows=parts[part].held_out) for part in by_part}
            return _build_rows(run, replay.dataset, by_part)
    except ReplayError as error:
        logger.info(f"The rows have no IDs, and are numbered as in the run's table. {error}")
        return _build_rows(run, targets.dataset, by_part)


def _compute_tables(replay: Replay) -> dict[str, Any]:
    by_part = replay.compute_predictions()
    tables = {"rows": _build_rows(replay.run, replay.dataset, by_part)}
    if replay.job.task is Task.CLUSTERING:
        tables["profiles"] = compute_cluster_profiles(replay.dataset, by_part[0].values)
    return tables


def _build_rows(run: Run, dataset: Dataset, by_part: Mapping[int, Predictions]) -> pd.DataFrame:
    split_names = [f"fold {index + 1}" for index in range(run.split_info.fold_count)]
    split_names.append("train" if run.split_info.ranks_on is RanksOn.TRAIN else "test")
    tables = []
    for part, predictions in by_part.items():
        values = predictions.values
        if run.task is Task.CLASSIFICATION:
            values = np.asarray(dataset.classes)[values]
        table = build_output_columns(run.task, values, predictions.probabilities, dataset.classes)
        if run.task.is_supervised:
            table.insert(0, "split", split_names[part])
        tables.append(table.set_axis(predictions.rows))
    outputs = pd.concat(tables)
    outputs = outputs[~outputs.index.duplicated()]  # with repeated folds, use the first repeat
    return build_rows_table(dataset, outputs, run.task.is_supervised)
