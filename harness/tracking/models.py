"""The files of an MLflow model directory: validation, migration, export and loading."""

import hashlib
import io
import json
import pickletools
import platform
import shlex
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import sklearn
import yaml
from mlflow.environment_variables import MLFLOW_ALLOW_MODEL_CODE_EXECUTION

from harness.core.errors import InputError
from harness.core.migrations import MODEL_FORMAT
from harness.core.run import Run, Status
from harness.models.interface import ModelInterface
from harness.models.requirements import pin_installed_versions
from harness.models.serialization import PYTHON_VERSION, wrap_state
from harness.models.source_package import PACKAGE_PREFIX, SourcePackage
from harness.tracking.files import (
    CODE_DIRECTORY,
    MLMODEL_FILE,
    MODEL_DIRECTORY,
    PICKLE_FILE,
    build_environment_files,
    dump_yaml,
)
from harness.tracking.store import Store

LOADER_MODULE_PREFIX = "harness_served"  # the name of served.py inside a model


@dataclass(frozen=True)
class StoredModel:
    run_id: str
    files: Mapping[str, bytes]
    is_refit: bool = False  # whether it may differ from the run's artifact
    source: str = ""  # the directory or registry URI that it was read from

    @cached_property
    def _description(self) -> dict[str, Any]:
        return yaml.load(self.files[MLMODEL_FILE], yaml.CSafeLoader)

    @property
    def format_version(self) -> int:
        return self._description["metadata"]["harness_format"]

    @property
    def columns(self) -> list[str]:
        """All columns of the training table, in order."""
        return self._description["metadata"]["columns"]

    @property
    def id_columns(self) -> list[str]:
        return self._description["metadata"]["id_columns"]

    @property
    def recorded_run_id(self) -> str | None:
        return self._description.get("run_id")

    @property
    def fitted_on(self) -> str | None:
        return self._description["metadata"].get("fitted_on")

    @property
    def python_version(self) -> str:
        return self._description["flavors"]["python_function"]["python_version"]

    @property
    def requirements(self) -> list[str]:
        return yaml.load(self.files["conda.yaml"], yaml.CSafeLoader)["dependencies"][-1]["pip"]

    @property
    def bytecode_reason(self) -> str | None:
        """Why the model contains bytecode, which ties it to one Python version; else None."""
        return self._description["metadata"].get("bytecode_reason")

    @property
    def python_minor(self) -> str:
        return self.python_version.rpartition(".")[0]

    @property
    def is_loadable(self) -> bool:
        """Whether this Python version can load the model, which is of the current format."""
        return self.bytecode_reason is None or self.python_minor == PYTHON_VERSION

    @cached_property
    def package(self) -> SourcePackage:
        """The source package: an archive in a run's artifacts, or a directory once exported."""
        code_path = self._description["flavors"]["sklearn"]["code"]
        if code_path != CODE_DIRECTORY:
            return SourcePackage.from_archive(self.files[code_path])
        prefix = f"{CODE_DIRECTORY}/{PACKAGE_PREFIX}"
        return SourcePackage(
            {
                path.split("/", 2)[2]: content
                for path, content in self.files.items()
                if path.startswith(prefix) and path.endswith(".py")
            }
        )

    @property
    def is_intact(self) -> bool:
        """Whether the checksum matches. Version 0.1 stored none, so its pickle is parsed."""
        try:
            if not (
                self.format_version and self.columns and self.python_version and self.requirements
            ):
                return False
            if (
                self.format_version > 1
                and self.package.name.encode() not in self.files[PICKLE_FILE][:64]
            ):
                return False
            if checksum := self._description["metadata"].get("sha256"):
                return hashlib.sha256(self.files[PICKLE_FILE]).hexdigest() == checksum
            stream = io.BytesIO(self.files[PICKLE_FILE])
            return bool(sum(1 for _ in pickletools.genops(stream))) and not stream.read(1)
        except yaml.YAMLError, LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error:
            return False

    def build_export_files(self, fitted_on: str, cautions: Sequence[str] = ()) -> dict[str, bytes]:
        """Return `files`, with the run id, `fitted_on` and any `cautions` in the description."""
        metadata = {**self._description["metadata"], "fitted_on": fitted_on}
        if cautions:
            metadata["cautions"] = list(cautions)
        description = {**self._description, "metadata": metadata, "run_id": self.run_id}
        environment = build_environment_files(self.python_version, self.requirements)
        return {**environment, **self.files, MLMODEL_FILE: dump_yaml(description)}

    def extract_package(self) -> StoredModel:
        """Return the same model with its source package as a directory, not an archive."""
        code_path = self._description["flavors"]["sklearn"]["code"]
        files = {path: content for path, content in self.files.items() if path != code_path}
        return self._replace_package(files, deepcopy(self._description), self.package)

    def _replace_package(
        self, files: dict[str, bytes], description: dict[str, Any], package: SourcePackage
    ) -> StoredModel:
        """Return a model of `files` and `description`, with `package` as a directory."""
        for flavor in description["flavors"].values():
            flavor["code"] = CODE_DIRECTORY
        for path, source in package.files.items():
            files[f"{CODE_DIRECTORY}/{package.name}/{path}"] = source
        return replace(self, files={**files, MLMODEL_FILE: dump_yaml(description)}, is_refit=True)

    def add_probability_loader(self) -> StoredModel:
        """Return the model with a pyfunc loader that also outputs class probabilities."""
        model = self.extract_package()
        loader_source = Path(__file__).with_name("served.py").read_bytes()
        loader_name = f"{LOADER_MODULE_PREFIX}_{hashlib.sha256(loader_source).hexdigest()[:16]}"
        description = deepcopy(model._description)
        description["flavors"]["python_function"]["loader_module"] = loader_name
        inputs = json.loads(description["signature"]["inputs"])
        input_names = {column["name"] for column in inputs}
        inputs += [
            {"type": "any", "name": name, "required": False}
            for name in self.id_columns
            if name not in input_names
        ]
        description["signature"]["inputs"] = json.dumps(inputs)
        files = {
            MLMODEL_FILE: dump_yaml(description),
            f"{CODE_DIRECTORY}/{loader_name}.py": loader_source,
        }
        return replace(model, files={**model.files, **files})

    def migrate(self) -> StoredModel:
        """Return the model in the current format.

        A format 1 model that cannot be converted keeps its bytecode and requirements, behind a
        check of the Python version. Its `bytecode_reason` gives the cause.
        """
        if self.format_version == MODEL_FORMAT.version:
            return self
        from harness.models.migration import create_release_package, migrate_pickle

        _require_code_execution()
        description = deepcopy(self._description)
        metadata = description["metadata"]
        user_sources = {
            path.removeprefix(f"{CODE_DIRECTORY}/"): source
            for path, source in self.files.items()
            if path.startswith(f"{CODE_DIRECTORY}/")
            and path != f"{CODE_DIRECTORY}/{LOADER_MODULE_PREFIX}.py"
        }
        package = create_release_package("0.2.0" if "sha256" in metadata else "0.1.0", user_sources)
        files = dict(self.files)
        try:
            files[PICKLE_FILE] = migrate_pickle(self.files[PICKLE_FILE], package)
        except Exception as error:  # unpickling runs the code of libraries and of the user
            metadata["bytecode_reason"] = f"it cannot be converted from format 1: {error}"
            files[PICKLE_FILE] = wrap_state(
                files[PICKLE_FILE], package.name, self.python_minor, compress=True
            )
        else:
            for path in user_sources:
                del files[f"{CODE_DIRECTORY}/{path}"]
            python_version = platform.python_version()
            files |= build_environment_files(
                python_version, pin_installed_versions(self.requirements)
            )
            description["flavors"]["python_function"]["python_version"] = python_version
            description["flavors"]["sklearn"]["sklearn_version"] = sklearn.__version__
        metadata["harness_format"] = MODEL_FORMAT.version
        metadata["sha256"] = hashlib.sha256(files[PICKLE_FILE]).hexdigest()
        return self._replace_package(files, description, package)

    def load(self) -> ModelInterface:
        """Unpickle the model, which is of the current format, with its bundled sources."""
        _require_code_execution()
        if not self.is_loadable:
            raise InputError(
                f"The model of run {self.run_id} runs only on Python {self.python_minor}, since "
                f"{self.bytecode_reason}. To run it in its recorded environment:\n"
                f"  harness export {shlex.quote(self.source or self.run_id)} --out pinned-model\n"
                f"  uv run --no-project --python {self.python_minor} --with-requirements "
                "pinned-model/requirements.txt mlflow models predict -m pinned-model "
                "--env-manager local -t csv -i FILE",
                code="model-python-mismatch",
            )
        return self.package.load_interface(self.files[PICKLE_FILE])


def _require_code_execution() -> None:
    if not MLFLOW_ALLOW_MODEL_CODE_EXECUTION.get():
        raise InputError(
            f"Loading a model runs its code, which {MLFLOW_ALLOW_MODEL_CODE_EXECUTION.name} "
            "forbids. Set that variable to true if you trust the model.",
            code="model-code-execution-disabled",
        )


def read_model(store: Store, run: Run) -> StoredModel | None:
    """Return the model of `run`, or None if `store` has none but a refit would produce one."""
    subject = f"The run {run.run_id} ({run.name})"
    if run.status is Status.FAILED:
        raise InputError(
            f"{subject} has no model: its job failed. See why with: harness show {run.run_id}",
            code="failed-run",
        )
    if run.metadata.no_model_reason:
        raise InputError(
            f"{subject} has no model: {run.metadata.no_model_reason}. For its output on its "
            f"training rows: harness show {run.run_id} --rows rows.csv",
            code="run-without-model",
        )
    files = store.read_files(run.run_id, MODEL_DIRECTORY) if run.has_model else {}
    if not {MLMODEL_FILE, PICKLE_FILE} <= files.keys():
        return None
    model = StoredModel(run.run_id, files)
    validate_model(model, subject, f"To fit it again: harness run --from {run.run_id} --force")
    return model


def validate_model(model: StoredModel, subject: str, hint: str) -> None:
    """Raise if `model` is corrupt or of a newer format. The message has `subject` and `hint`."""
    with suppress(yaml.YAMLError, LookupError, TypeError):  # `is_intact` detects these
        MODEL_FORMAT.check_version(model.format_version, f"{subject} has a model that")
    if not model.is_intact:
        raise InputError(
            f"{subject} has a damaged model: its files were truncated or modified. {hint}",
            code="corrupt-model",
        )
