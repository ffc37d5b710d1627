"""Reads the model of a run from the store, or refits it."""

from typing import TYPE_CHECKING, Any

from harness.core.errors import InputError
from harness.core.run import JobResult, Run
from harness.tracking.files import build_model_files
from harness.tracking.models import StoredModel, read_model
from harness.tracking.store import Store
from harness.utils.console_logging import get_logger

if TYPE_CHECKING:
    from harness.inference.refit import Replay

logger = get_logger(__name__)


def read_or_refit_model(store: Store, run: Run, data: Any = None) -> StoredModel:
    """Return the model of `run`, refitted if `store` has no loadable one. Nothing is written.

    `data` is the run's table, if that was in memory or has moved.
    """
    reason = "is not in the store"
    if model := read_model(store, run):
        model = model.migrate()
        if model.is_loadable:
            return model
        reason = f"needs Python {model.python_minor}"

    from harness.inference.refit import ReplayError, open_replay

    try:
        with open_replay(run, data) as replay:
            logger.info(f"Its model {reason}. Fitting it again...")
            return build_refitted_model(replay, replay.fit_model())
    except ReplayError as error:
        if model:
            return model
        raise InputError(
            f"The run {run.run_id} ({run.name}) has no stored model. {error}",
            code="model-not-stored",
        ) from None


def build_refitted_model(replay: Replay, result: JobResult) -> StoredModel:
    if result.model is None:
        raise InputError(
            f"The run {replay.run.run_id} has no model: {result.metadata.no_model_reason}.",
            code="run-without-model",
        )
    files = build_model_files(replay.job, replay.dataset, result.model)
    return StoredModel(replay.run.run_id, files, is_refit=True)
