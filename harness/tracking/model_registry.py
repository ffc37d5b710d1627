"""Reads and creates versions in the MLflow model registry."""

import hashlib
import re
import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException

from harness.core.errors import InputError, StoreError
from harness.tracking.artifacts import ArtifactDirectory
from harness.tracking.files import MLMODEL_FILE, MODEL_DIRECTORY, PICKLE_FILE
from harness.tracking.models import StoredModel
from harness.tracking.store import Store

REGISTRY_URI_PREFIX = "models:/"
REQUEST_ID_TAG = "harness.request"  # identifies a version whose creation is being retried


def check_model_name(name: str) -> None:
    if not name.strip() or set(name) & set("/:"):
        raise InputError(
            f"'{name}' cannot name a registered model. Choose a name without / or :.",
            code="invalid-model-name",
        )


def read_registered_model(store: Store, uri: str) -> StoredModel:
    """Download the model version at `uri`, without validating it."""
    match = re.fullmatch(r"models:/([^/]+)(?:/(\d+|latest)|@([\w-]+))", uri)
    if not match:
        raise InputError(
            f"Name a version, as in models:/NAME/1 or models:/NAME@ALIAS, not {uri}.",
            code="invalid-model-uri",
        )
    name, number, alias = match.groups()
    client = store.get_registry_client()
    try:
        if alias:
            number = store.call(client.get_model_version_by_alias, name, alias).version
        elif number == "latest":
            versions = store.call(client.get_registered_model, name).latest_versions
            number = max((int(version.version) for version in versions), default=1)
        run_id = store.call(client.get_model_version, name, number).run_id
        artifact_uri = store.call(client.get_model_version_download_uri, name, number)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise InputError(
            f"The registry has no {uri}: {error.message.rstrip('.')}.", code="unknown-model-version"
        ) from None
    if match := re.fullmatch("runs:/([^/]+)/(.+)", artifact_uri):
        artifact_uri = f"{store.get_artifact_uri(match[1])}/{match[2]}"
    parent_uri, _, directory = artifact_uri.rstrip("/").rpartition("/")
    files = ArtifactDirectory(store, parent_uri).read_files(directory)
    return StoredModel(run_id or "", files, source=f"{REGISTRY_URI_PREFIX}{name}/{number}")


def find_registered_source_ids(store: Store) -> set[str]:
    """Return the ids of the runs and logged models that any registered version refers to."""
    ids = set()
    for client in {store.client, store.get_registry_client()}:
        for version in store.paginate(client.search_model_versions):
            ids |= {version.run_id, *re.findall("(?:m-)?[0-9a-f]{32}", version.source or "")}
    return ids


def register_model(
    store: Store, model: StoredModel, files: Mapping[str, bytes], name: str, description: str
) -> str:
    """Register `model`, exported as `files`, as the next version of `name`. Return its URI."""
    client = store.get_registry_client()
    directory = MODEL_DIRECTORY
    new_paths = files.keys() - model.files.keys()
    if model.is_refit:  # content-addressed, so that no registered version is overwritten
        digest = hashlib.sha256(files[PICKLE_FILE] + files[MLMODEL_FILE]).hexdigest()
        directory = f"refits/{digest[:12]}"
        new_paths = set(files)
    new_files = {f"{directory}/{path}": files[path] for path in new_paths}
    if new_files and store.get_artifacts(model.run_id).write_files(new_files):
        raise StoreError(
            "The server rejected the model as too large. Export it with --out.",
            code="model-too-large",
        )
    source = f"{store.get_artifact_uri(model.run_id)}/{directory}"
    tags = {REQUEST_ID_TAG: uuid.uuid4().hex}
    create_version = partial(
        client.create_model_version, name, source, model.run_id, tags, description=description
    )

    def find_version() -> Any:
        query = f"run_id='{model.run_id}'"
        versions = store.paginate(client.search_model_versions, filter_string=query)
        return next((version for version in versions if tags.items() <= version.tags.items()), None)

    with store.lock_for_writing() if client is store.client else nullcontext():
        try:
            store.call(client.create_registered_model, name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        version = store.create_once(create_version, find_version)
    return f"{REGISTRY_URI_PREFIX}{name}/{version.version}"
