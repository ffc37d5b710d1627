"""`harness.predict`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from harness.api.arguments import handle_quiet
from harness.core.dataset import Task
from harness.inference.prediction import parse_dataset_overrides, predict_new_rows
from harness.inference.run_lookup import RunReference
from harness.inference.selected_model import select_model
from harness.reporting.row_tables import append_output_columns, build_output_columns
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

MAX_REPORTED_SHIFTS = 10


@handle_quiet
def predict(
    run: RunReference,
    data: Any,
    overrides: Sequence[str] = (),
    *,
    refit: bool = False,
    trained_on: Any = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Predict new rows with the model of a run.

    Args:
        run: A run id, an exported model's directory or `models:/NAME/VERSION`. An experiment name,
            or the result of `run` or `compare`, selects its recommended run.
        data: A file path, a DataFrame, or an array with the columns of the training table.
        overrides: Dataset options for reading `data`, such as `["dataset.date_order=dmy"]`.
        refit: First refit the model on all rows, including the test set. Nothing is stored.
        trained_on: The run's training table, if that was a DataFrame or has moved. It is needed
            only if the model is refitted.
        quiet: Suppress the messages about the model's provenance, unusual values and drift.

    Returns:
        One row for each row of `data`, in order and with a DataFrame's index: the ID columns, then
        the prediction and any probabilities, the cluster, or the components. Its `attrs` hold the
        `run_id`, and under `drift` a description of each column that has drifted since training.

    Raises:
        InputError: If `run` does not resolve to one model, or `data` does not match its columns.
        HarnessError: If the model raises an exception.
    """
    options = parse_dataset_overrides(overrides, "predict")
    selected = select_model(run, trained_on, refit=refit)
    if refit:
        logger.info(f"The model was fitted on {selected.fitted_on}.")
    result = predict_new_rows(selected, data, options)
    for shift in result.drift[:MAX_REPORTED_SHIFTS]:
        logger.info(f"Drift: {shift.message}")
    if len(result.drift) > MAX_REPORTED_SHIFTS:
        logger.info(f"Drift: {len(result.drift) - MAX_REPORTED_SHIFTS:,} more columns drifted.")
    if selected.training is None:
        logger.info("Drift is not checked: this model has no training summary.")

    outputs = build_output_columns(
        Task(result.card.task), result.outputs.values, result.outputs.probabilities, result.labels
    )
    id_columns = [name for name in selected.stored.id_columns if name in result.table.cells]
    table = append_output_columns(result.table.cells[id_columns], outputs)
    drift = {shift.column: shift.change for shift in result.drift}
    table.attrs = {"run_id": selected.stored.run_id, "drift": drift}
    if not isinstance(data, pd.DataFrame):
        return table
    index_columns = [name for name in data.index.names if name in table and name not in data]
    return table.drop(columns=index_columns).set_axis(data.index)
