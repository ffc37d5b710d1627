"""`harness.export`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.api.arguments import handle_quiet
from harness.core.errors import InputError
from harness.inference.prediction import open_model
from harness.inference.provenance import format_cautions
from harness.inference.run_lookup import RunReference, find_run
from harness.inference.selected_model import SelectedModel, select_model
from harness.models.requirements import pin_installed_versions
from harness.models.row_detection import holds_training_rows
from harness.tracking.model_registry import check_model_name, register_model
from harness.tracking.store import open_existing_store
from harness.utils.console_logging import get_logger
from harness.utils.files import require_empty_directory, write_directory

logger = get_logger(__name__)


@dataclass(frozen=True)
class ExportResult:
    run_id: str
    folder: Path | None
    uri: str | None  # in the model registry: models:/NAME/VERSION


@handle_quiet
def export(
    run: RunReference,
    *,
    out: str | Path | None = None,
    refit: bool = False,
    probabilities: bool = False,
    register: str | None = None,
    data: Any = None,
    quiet: bool = False,
) -> ExportResult:
    """Export the model of a run to a directory, to the MLflow model registry, or to both.

    Args:
        run: A run id, an exported model's directory or `models:/NAME/VERSION`. An experiment name,
            or the result of `run` or `compare`, selects its recommended run.
        out: The output directory, which must be new or empty. Without `register`, it defaults to
            a directory named after the run.
        refit: Refit the model on all rows, including the test set. The run's model is unchanged.
        probabilities: Make the served model return the columns that `predict` returns.
        register: Register the model as the next version of this name.
        data: The run's training table, if that was a DataFrame or has moved and a fit needs it.
        quiet: Suppress the messages about the model's provenance.

    Returns:
        The `run_id`, the output directory as `folder`, and the registry `uri`.

    Raises:
        InputError: If `run` does not resolve to one model, `out` is not empty, `register` is not
            a valid name, or `probabilities` is set for a model without them.
        HarnessError: If the model cannot be loaded, or the store rejects it.
    """
    if register is not None:
        check_model_name(register)
    directory = None
    if out is not None:
        directory = Path(out).expanduser()
    elif register is None:
        directory = _get_default_directory(run)
    if directory is not None:
        require_empty_directory(directory)
    selected = select_model(run, data, refit=refit, rebuild_summary=True)
    notes = _inspect_model(selected, needs_probabilities=probabilities)
    model = selected.stored.add_probability_loader() if probabilities else selected.stored
    uri = None
    if register is not None:
        with open_existing_store() as store:
            title = f"{find_run(store, model.run_id).name}, on {selected.fitted_on}"
            description = "\n\n".join([title, *format_cautions(selected.cautions), *notes])
            files = selected.build_export_files(model)
            uri = register_model(store, model, files, register, description)
    # Write last: after a registry error, a non-empty directory would block the retry.
    if directory is not None:
        write_directory(directory, selected.build_export_files(model.extract_package()))
    for message in (f"The model was fitted on {selected.fitted_on}.", *notes):
        logger.info(message)
    return ExportResult(model.run_id, directory, uri)


def _get_default_directory(reference: RunReference) -> Path:
    with open_existing_store() as store:
        run = find_run(store, reference)
    words = re.findall(r"\w+", f"{run.dataset[:60]} {run.algorithm} {run.run_id[:8]}")
    return Path("-".join(words))


def _inspect_model(selected: SelectedModel, *, needs_probabilities: bool) -> list[str]:
    """Check that `selected` loads, and return notes for its recipient.

    With `needs_probabilities`, a model that gives none raises `InputError`.
    """
    model = selected.stored
    holds_rows = bool(selected.card and selected.card.holds_training_rows)
    # In any other environment, a failure would not indicate a fault in the model.
    is_recorded_environment = pin_installed_versions(model.requirements) == model.requirements
    if needs_probabilities or (model.is_loadable and is_recorded_environment):
        with open_model(model) as interface:
            pipeline = interface.pipeline
            holds_rows = holds_rows or holds_training_rows(pipeline, [])
            has_probabilities = hasattr(pipeline, "predict_proba") and hasattr(pipeline, "classes_")
        if needs_probabilities and not has_probabilities:
            raise InputError(
                f"The model of run {model.run_id} gives no probabilities. Leave out "
                "--probabilities or, for a classifier of two classes, run it with calibrate=true.",
                code="model-without-probabilities",
            )
    notes = []
    if holds_rows:
        notes.append(
            "The model holds training rows. Share it only with those who may see the data."
        )
    if model.bytecode_reason:
        notes.append(
            f"The model loads only on Python {model.python_minor}, since {model.bytecode_reason}."
        )
    return notes
