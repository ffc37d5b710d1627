"""Reads a model from an exported directory or from the model registry."""

from dataclasses import replace
from pathlib import Path

from harness.core.errors import InputError
from harness.tracking.files import MLMODEL_FILE
from harness.tracking.location import StoreLocation
from harness.tracking.model_registry import REGISTRY_URI_PREFIX, read_registered_model
from harness.tracking.models import StoredModel, validate_model
from harness.tracking.store import open_existing_store, open_store


def read_exported_model(reference: object) -> StoredModel | None:
    """Return the model at `reference` if that is a directory or a `models:/` URI, else None."""
    if isinstance(reference, str) and reference.startswith(REGISTRY_URI_PREFIX):
        with open_existing_store() as store:
            model = read_registered_model(store, reference)
    elif _is_model_directory(reference):
        model = StoredModel("", _read_directory(str(reference)), source=str(reference))
    else:
        return None
    if b"harness_format" not in model.files.get(MLMODEL_FILE, b""):
        raise InputError(f"{model.source} holds no model that harness made.", code="foreign-model")
    validate_model(model, model.source, "Export it again.")
    return replace(model, run_id=model.recorded_run_id or model.run_id, is_refit=True)


def _is_model_directory(reference: object) -> bool:
    """Return whether `reference` is a path. An experiment of the same name takes precedence."""
    if not isinstance(reference, str):
        return isinstance(reference, Path)
    if reference.startswith(("./", "../", "/", "~/")):
        return True
    if not Path(reference, MLMODEL_FILE).is_file():
        return False
    location = StoreLocation.find()
    if location.is_new:
        return True
    with open_store(location) as store:
        return store.find_experiment(reference) is None


def _read_directory(path: str) -> dict[str, bytes]:
    directory = Path(path).expanduser()
    if not (directory / MLMODEL_FILE).is_file():
        raise InputError(
            f"{directory} is not an exported model: it has no {MLMODEL_FILE} file.",
            code="not-a-model-directory",
        )
    try:
        files = [file for file in directory.rglob("*") if file.is_file() and file.suffix != ".pyc"]
        return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}.", code="unreadable-model"
        ) from None
