"""The model that a run reference selects, with its card and its training summary."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.analysis import Analysis
from harness.core.errors import InputError
from harness.core.run import Run
from harness.data import make_full_data_splits
from harness.inference.model_card import ModelCard
from harness.inference.provenance import describe_provenance, find_cautions, format_cautions
from harness.inference.run_lookup import (
    RunReference,
    get_training_data,
    require_tabular_run,
    resolve_reference,
)
from harness.inference.stored_model import build_refitted_model, read_or_refit_model
from harness.monitoring.training_summary import TrainingSummary, get_summary_file_name
from harness.tracking.exported_models import read_exported_model
from harness.tracking.files import MLMODEL_FILE
from harness.tracking.location import StoreLocation
from harness.tracking.models import StoredModel
from harness.tracking.store import Store, open_existing_store, open_store
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

CARD_FILE = "card.json"
TRAINING_SUMMARY_FILE = "training.json"


@dataclass(frozen=True)
class SelectedModel:
    stored: StoredModel
    fitted_on: str  # describes the training rows
    card: ModelCard | None  # None for an export of version 0.1 whose run is unavailable
    training: TrainingSummary | None  # None for a model of version 0.1

    @property
    def name(self) -> str:
        return self.stored.source or self.stored.run_id

    @property
    def cautions(self) -> list[str]:
        return list(self.card.cautions or ()) if self.card else []

    def build_export_files(self, model: StoredModel) -> dict[str, bytes]:
        """Return the files of `model`, with the metadata that evaluates it without the store."""
        records = {CARD_FILE: self.card, TRAINING_SUMMARY_FILE: self.training}
        metadata_files = {name: record.to_json() for name, record in records.items() if record}
        return model.build_export_files(self.fitted_on, self.cautions) | metadata_files


def select_model(
    reference: RunReference, data: Any, *, refit: bool = False, rebuild_summary: bool = False
) -> SelectedModel:
    """Return the model of `reference`, and log its provenance.

    Args:
        reference: The run or exported model.
        data: The run's table, if that was in memory or has moved.
        refit: Fit a new model on all rows.
        rebuild_summary: Compute the training summary from the table if none is stored.
    """
    if not refit and (model := read_exported_model(reference)):
        return _select_exported_model(model.migrate(), data, rebuild_summary)
    with open_existing_store() as store:
        run, analysis = resolve_reference(store, reference)
        card = _build_card(store, require_tabular_run(run), analysis)
        cautions = format_cautions(card.cautions or ())
        for message in (*describe_provenance(store, run, analysis), *cautions):
            logger.info(message)
        if analysis and isinstance(reference, str) and Path(reference, MLMODEL_FILE).exists():
            logger.info(f"'{reference}' is the experiment. For the directory, write ./{reference}.")
        data = get_training_data(reference, run, data)
        if refit:
            return _refit_on_all_rows(run, card, data)
        rows = f"{run.split_info.train_row_count:,}"
        fitted_on = f"the {rows} training rows" if run.split_info.test_row_count else f"{rows} rows"
        model = read_or_refit_model(store, run, data)
        training = _read_training_summary(store, run, data, rebuild_summary)
        return SelectedModel(model, fitted_on, card, training)


def _select_exported_model(model: StoredModel, data: Any, rebuild_summary: bool) -> SelectedModel:
    card = training = None
    if CARD_FILE in model.files:
        card = ModelCard.from_json(model.files[CARD_FILE])
    if TRAINING_SUMMARY_FILE in model.files:
        training = TrainingSummary.from_json(model.files[TRAINING_SUMMARY_FILE])
    fitted_on = model.fitted_on or "its run's training rows"
    # For an export of an earlier version or of stock MLflow, the run supplies the missing metadata.
    if (card is None or card.cautions is None) and not (location := StoreLocation.find()).is_new:
        with open_store(location) as store, suppress(InputError):
            if run := store.find_run(model.run_id):
                training = training or _read_training_summary(
                    store, run, data, rebuild_summary, all_rows=fitted_on.startswith("all ")
                )
                card = _build_card(store, run, None)
    source = model.source
    if model.run_id:
        source += f", from run {model.run_id}" + (f" ({card.job})" if card else "")
    logger.info(f"Using {source}, fitted on {fitted_on}.")
    selected = SelectedModel(model, fitted_on, card, training)
    for message in format_cautions(selected.cautions):
        logger.info(message)
    return selected


def _build_card(store: Store, run: Run, analysis: Analysis | None) -> ModelCard:
    experiment_name = store.get_run_experiment(run.run_id).name
    card = ModelCard.from_run(run, store.read_config(run.run_id), experiment_name)
    return replace(card, cautions=find_cautions(store, run, analysis))


def _read_training_summary(
    store: Store, run: Run, data: Any, rebuild: bool, *, all_rows: bool = False
) -> TrainingSummary | None:
    """Return the summary of the training rows of `run` or, with `all_rows`, of its whole table."""
    targets_uri = store.get_targets_uri(store.get_run_experiment(run.run_id).experiment_id)
    if not all_rows and (content := store.read_file(targets_uri, get_summary_file_name(run))):
        return TrainingSummary.from_json(content)
    if rebuild:
        from harness.inference.refit import ReplayError, open_replay

        with suppress(ReplayError), open_replay(run, data) as replay:
            splits = make_full_data_splits(replay.dataset) if all_rows else replay.splits
            return TrainingSummary.from_dataset(replay.dataset, splits.final.train)
    return None


def _refit_on_all_rows(run: Run, card: ModelCard, data: Any) -> SelectedModel:
    from harness.inference.refit import open_replay

    with open_replay(run, data) as replay:
        result = replay.fit_on_all_rows()
        for message in result.warnings:
            logger.info(message)
        rows = make_full_data_splits(replay.dataset).final.train
        training = TrainingSummary.from_dataset(replay.dataset, rows)
        model = build_refitted_model(replay, result)
        return SelectedModel(model, f"all {len(rows):,} rows", card, training)
