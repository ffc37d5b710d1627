"""Identify the file or DataFrame that each dataset of a sweep comes from."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.dataset import DataSource

if TYPE_CHECKING:
    from harness.planning.job_templates import JobTemplate, SweepConfig


def identify_sources(sweep: SweepConfig, frames: Mapping[str, Any]) -> dict[str, DataSource | None]:
    """Return the source of each dataset in `sweep`, by name. `frames` are the in-memory tables."""
    templates = {template.dataset["name"]: template for template in sweep.templates}
    return {
        name: _identify_source(template, frames, sweep.options.name)
        for name, template in templates.items()
    }


def _identify_source(
    template: JobTemplate, frames: Mapping[str, Any], experiment: str
) -> DataSource | None:
    """Return the file of `template`, or its DataFrame if it and `experiment` have default names."""
    frame = frames.get(template.choices["dataset"])
    if frame is not None:
        if template.dataset["name"] != "data" or experiment != "default":
            return None
        import joblib  # deferred: `compare` imports this module for the file functions

        return DataSource(joblib.hash(frame)[:8], is_file=False)
    if not template.dataset.get("path") or template.dataset.get("_target_"):
        return None
    unresolved_path = str(template.config["dataset"].get("path"))
    if "oc.env" in repr(template.config) and unresolved_path != template.dataset["path"]:
        return DataSource(unresolved_path)  # values from the environment are never stored
    path = os.path.relpath(Path(str(template.dataset["path"])).expanduser())
    with suppress(OSError):  # the data loader reports it
        if stamp := get_file_stamp(path):
            return DataSource(path, digest=compute_file_digest(path), stamp=stamp)
    return DataSource(path)


def get_file_stamp(path: str) -> str:
    """Return the size and change time of the regular file `path`, or "" if there is none."""
    if not Path(path).is_file():  # a pipe can be read only once
        return ""
    status = Path(path).stat()
    return f"{status.st_size}:{status.st_ctime_ns}"


def compute_file_digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
