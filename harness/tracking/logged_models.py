"""Publishes the top runs of an experiment on MLflow's Models page, as logged models."""

import re
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric
from mlflow.exceptions import MlflowException

from harness.core.errors import InputError
from harness.core.run import Run
from harness.metrics.registry import UNSUPERVISED_METRIC_NAMES
from harness.tracking import codec, sqlite_store
from harness.tracking.artifacts import ArtifactDirectory
from harness.tracking.files import MLMODEL_FILE, MODEL_DIRECTORY, PICKLE_FILE
from harness.tracking.model_registry import find_registered_source_ids
from harness.tracking.models import StoredModel
from harness.tracking.retry import STORE_ERRORS, get_http_status
from harness.tracking.store import Store, get_time_millis

WINNER_TAGS = {codec.KIND_TAG: "winner"}  # distinguishes them from the user's logged models
MAX_PAGE_SIZE = 50


@dataclass(frozen=True)
class Winner:
    run: Run
    label: str

    @property
    def name(self) -> str:
        """`label`, without the characters that MLflow rejects in a model name."""
        return re.sub(r"""[/:.%"']""", "_", self.label)[: codec.MAX_KEY_LENGTH]

    @property
    def metrics(self) -> dict[str, float]:
        return {
            key: value
            for key, value in self.run.metrics.items()
            if key in UNSUPERVISED_METRIC_NAMES
            or (key.startswith(("val_", "test_")) and not key.endswith("_std"))
        }


def sync_logged_models(
    store: Store, experiment_id: str, winners: Sequence[Winner]
) -> dict[str, str]:
    """Make `winners` the logged models of `experiment_id`, and return their ids by run id."""
    models = _search_winners(store, experiment_id)
    if models is None:
        return {}
    missing = {
        (winner.run.run_id, winner.name): winner for winner in winners if winner.run.has_model
    }
    model_ids = {}
    outdated_models = []
    for model in models:
        is_ready = model.status == LoggedModelStatus.READY
        if is_ready and missing.pop((model.source_run_id, model.name), None):
            model_ids[model.source_run_id] = model.model_id
        else:
            outdated_models.append(model)
    # They remain if the user lacks permission to delete, or the registry is unreachable.
    with suppress(InputError, *STORE_ERRORS):
        _delete_models(store, outdated_models)
    if missing:
        # The page lists the newest model first, so the first winner is logged last.
        first, *others = missing.values()
        with store.lock_for_writing():
            for batch in (others[::-1], [first]):
                for ids in store.map_concurrently(partial(_log_model, store, experiment_id), batch):
                    model_ids |= ids
    return model_ids


def find_registered_run_ids(store: Store, experiment_id: str) -> set[str]:
    """Return the ids of registered runs, directly or through a model of `experiment_id`."""
    ids = find_registered_source_ids(store)
    models = _search_winners(store, experiment_id) or ()
    return ids | {model.source_run_id for model in models if model.model_id in ids}


def delete_logged_models(store: Store, experiment_id: str, run_ids: Collection[str]) -> None:
    models = _search_winners(store, experiment_id) or ()
    _delete_models(store, [model for model in models if model.source_run_id in run_ids])


def prepare_for_mlflow_gc(store: Store, experiment_id: str) -> None:
    """Ensure that `mlflow gc` deletes the targets with `experiment_id`, and no live run's model."""
    engine = store.direct_engine
    if not engine:
        return
    if not sqlite_store.has_targets_link(engine, experiment_id):
        with store.lock_for_writing():
            sqlite_store.link_targets(engine, experiment_id, store.get_targets_uri(experiment_id))
    # Earlier releases pointed each logged model at the directory of its run.
    for model_id, run_id in sqlite_store.find_models_in_run_directories(engine, experiment_id):
        with store.lock_for_writing(), suppress(MlflowException):  # its run may have been purged
            model_uri = _copy_model(store, experiment_id, run_id, model_id)
            sqlite_store.set_model_location(engine, model_id, model_uri)


def _search_winners(store: Store, experiment_id: str) -> list[Any] | None:
    """Return the winners logged in `experiment_id`, or None on a server before MLflow 3."""
    search = store.client.search_logged_models
    try:
        models = store.paginate(search, MAX_PAGE_SIZE, experiment_ids=[experiment_id])
        return [model for model in models if WINNER_TAGS.items() <= model.tags.items()]
    except MlflowException as error:
        if get_http_status(error) != HTTPStatus.NOT_FOUND:
            raise
        return None


def _log_model(store: Store, experiment_id: str, winner: Winner) -> dict[str, str]:
    """Log `winner`, and return `{run_id: model_id}`. Skip a model that is missing or rejected."""
    run = winner.run
    params = codec.encode_params(run)
    if store.direct_engine:
        if not store.get_artifacts(run.run_id).has_files([f"{MODEL_DIRECTORY}/{PICKLE_FILE}"]):
            return {}
        model_id = f"m-{uuid.uuid4().hex}"
        payload = sqlite_store.ModelPayload(
            model_id=model_id,
            name=winner.name,
            run_id=run.run_id,
            artifact_uri=_copy_model(store, experiment_id, run.run_id, model_id),
            creation_time=get_time_millis(),
            tags=WINNER_TAGS,
            params=params,
            metrics=winner.metrics,
        )
        sqlite_store.write_model(store.direct_engine, experiment_id, payload)
        return {run.run_id: model_id}

    stored = StoredModel(run.run_id, store.read_files(run.run_id, MODEL_DIRECTORY))
    if not ({MLMODEL_FILE, PICKLE_FILE} <= stored.files.keys() and stored.is_intact):
        return {}
    client = store.client
    # A duplicate from a lost response never becomes ready, so the next sync deletes it.
    model = store.call(
        client.create_logged_model, experiment_id, winner.name, run.run_id, WINNER_TAGS, params
    )
    files = stored.build_export_files(f"{run.split_info.train_row_count:,} rows")
    if ArtifactDirectory(store, model.artifact_location).write_files(files):
        _delete_models(store, [model])
        return {}
    metrics = [
        Metric(key, value, run.timestamp_ms, 0, model_id=model.model_id)
        for key, value in winner.metrics.items()
    ]
    store.call(client.log_batch, run.run_id, metrics)
    store.call(client.log_outputs, run.run_id, [LoggedModelOutput(model.model_id, 0)])
    store.call(client.finalize_logged_model, model.model_id, LoggedModelStatus.READY)
    return {run.run_id: model.model_id}


def _copy_model(store: Store, experiment_id: str, run_id: str, model_id: str) -> str:
    """Copy the model of `run_id` to the directory of `model_id`, and return its URI.

    `mlflow gc` deletes the directory of a deleted logged model, so it must not be the run's.
    """
    model_uri = f"{store.get_experiment_uri(experiment_id)}/models/{model_id}/artifacts"
    store.get_artifacts(run_id).copy_directory(MODEL_DIRECTORY, ArtifactDirectory(store, model_uri))
    return model_uri


def _delete_models(store: Store, models: Sequence[Any]) -> None:
    """Delete `models`, except those whose files a registered version may need."""
    if not models:
        return
    registered_ids = find_registered_source_ids(store)

    def delete_model(model: Any) -> None:
        if {model.source_run_id, model.model_id} & registered_ids:
            return
        if store.direct_engine:
            sqlite_store.delete_model(store.direct_engine, model.model_id)
        else:
            store.delete_if_exists(store.client.delete_logged_model, model.model_id)
        if model.model_id in model.artifact_location:  # never the directory of a run
            ArtifactDirectory(store, model.artifact_location).delete()

    with store.lock_for_writing():
        store.map_concurrently(delete_model, models)
