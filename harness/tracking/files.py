"""Builds the artifacts of a run, with its model in the layout that stock MLflow loads.

MLflow's `log_model` is not used: it starts a process to infer requirements that are already known.
"""

import hashlib
import json
import platform
from functools import lru_cache
from typing import Any

import mlflow
import yaml

from harness.core.dataset import INFERRED_KEYS, Dataset, Role
from harness.core.job import Job
from harness.core.migrations import MODEL_FORMAT
from harness.core.run import JobResult
from harness.estimators.preprocessing.value_parsing import requires_text_dtype
from harness.models.requirements import select_libraries
from harness.models.serialization import PYTHON_VERSION, Manifest, wrap_state
from harness.models.source_package import collect_sources

CONFIG_FILE = "config.yaml"
MODEL_DIRECTORY = "model"
CODE_DIRECTORY = "code"
PLOTS_DIRECTORY = "plots"
PICKLE_FILE = "model.pkl"
MLMODEL_FILE = "MLmodel"
TRACEBACK_FILE = "traceback.txt"
# MLflow and `build_environment_files` can derive these from a model's conda.yaml.
DERIVABLE_FILES = (f"{MODEL_DIRECTORY}/requirements.txt", f"{MODEL_DIRECTORY}/python_env.yaml")
MIN_COMPRESSED_BYTES = 250_000


def build_run_files(job: Job, dataset: Dataset | None, result: JobResult) -> dict[str, bytes]:
    config = dict(job.config)
    if dataset:  # a stored config without these keys is read as one of version 0.1
        config["dataset"] = dict.fromkeys(INFERRED_KEYS, "auto") | config["dataset"]
    files = {CONFIG_FILE: dump_yaml(config), **result.files}
    if result.traceback:
        files[TRACEBACK_FILE] = result.traceback.encode()
    if dataset and result.model is not None:
        model_files = build_model_files(job, dataset, result.model)
        files |= {f"{MODEL_DIRECTORY}/{path}": content for path, content in model_files.items()}
    return files


def build_model_files(job: Job, dataset: Dataset, state: bytes) -> dict[str, bytes]:
    """Return the MLflow model directory of `job` on `dataset`, with the serialized `state`."""
    manifest = Manifest.from_state(state)
    package, imported_names = collect_sources(manifest.module_names, job.user_modules)
    libraries = select_libraries(job.libraries, manifest.module_names, imported_names)
    bytecode_version = PYTHON_VERSION if manifest.bytecode_functions else None
    compress = job.artifact_policy.is_compact and len(state) > MIN_COMPRESSED_BYTES
    model_pickle = wrap_state(state, package.name, bytecode_version, compress=compress)
    # One archive keeps the store small, and takes one request to upload.
    archive_path = f"{CODE_DIRECTORY}/{package.name}.zip"
    columns = tuple((column.name, column.role) for column in dataset.columns)
    text_columns = frozenset(
        column.name for column in dataset.columns if requires_text_dtype(column.parse_options)
    )
    files = {
        PICKLE_FILE: model_pickle,
        archive_path: package.archive,
        **_build_metadata_files(columns, dataset.id_columns, text_columns, libraries, archive_path),
    }
    metadata = {"sha256": hashlib.sha256(model_pickle).hexdigest()}
    if bytecode_version:
        metadata["bytecode_reason"] = f"there is no source for {manifest.bytecode_functions[0]}"
    # The cached description ends with its metadata, which these lines extend.
    files[MLMODEL_FILE] += dump_yaml({"metadata": metadata}).removeprefix(b"metadata:\n")
    return files


def build_environment_files(python: str, requirements: list[str]) -> dict[str, bytes]:
    conda = [f"python={python}", "pip", {"pip": requirements}]
    return {
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        "python_env.yaml": dump_yaml(
            {
                "python": python,
                "build_dependencies": ["pip", "setuptools", "wheel"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": dump_yaml(
            {"name": "model", "channels": ["conda-forge"], "dependencies": conda}
        ),
    }


@lru_cache(maxsize=16)
def _build_metadata_files(
    columns: tuple[tuple[str, Role], ...],
    id_columns: tuple[str, ...],
    text_columns: frozenset[str],
    libraries: tuple[tuple[str, str], ...],
    code_path: str,
) -> dict[str, bytes]:
    python = platform.python_version()
    requirements = [
        f"{name}=={version}" for name, version in (("mlflow", mlflow.__version__), *libraries)
    ]
    # MLflow's types would reject an integer column with missing values, and the model parses
    # its input itself. MLflow must not parse text in which 1.200 is 1200, or 3.10 is not 3.1.
    features = [name for name, role in columns if role.is_feature]
    inputs = [
        {"type": "string" if name in text_columns else "any", "name": name, "required": True}
        for name in features
    ]
    description = {
        "artifact_path": MODEL_DIRECTORY,
        "flavors": {
            "python_function": {
                "loader_module": "mlflow.sklearn",
                "model_path": PICKLE_FILE,
                "predict_fn": "predict",
                "python_version": python,
                "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
                "code": code_path,
            },
            "sklearn": {
                "pickled_model": PICKLE_FILE,
                "serialization_format": "pickle",
                "sklearn_version": dict(libraries)["scikit-learn"],
                "code": code_path,
            },
        },
        "signature": {"inputs": json.dumps(inputs), "outputs": None, "params": None},
        "mlflow_version": mlflow.__version__,
        "metadata": {
            "harness_format": MODEL_FORMAT.version,
            "columns": [name for name, _ in columns],
            "id_columns": list(id_columns),
        },
    }
    return {MLMODEL_FILE: dump_yaml(description), **build_environment_files(python, requirements)}


def dump_yaml(content: Any) -> bytes:
    return yaml.dump(
        content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, encoding="utf-8"
    )
