"""Reads and writes a baseline as JSON, with sorted keys and one value on a line, for diffs."""

import json
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from harness.core.errors import InputError
from harness.core.migrations import BASELINE_FORMAT
from harness.core.schema import dump_record, load_record
from harness.gate.baseline import Baseline

KEYS_OMITTED_IF_EMPTY = ("errors", "segments", "leaks", "data")


def serialize_baseline(baseline: Baseline, costs: Collection[str] = ()) -> str:
    """Serialize `baseline` with only the named `costs`, since costs differ at every fit."""
    document = _drop_empty_keys(dump_record(baseline, BASELINE_FORMAT))
    document["jobs"] = [_drop_empty_keys(job) for job in document["jobs"]]
    for job in document["jobs"]:
        job["costs"] = {name: cost for name, cost in job["costs"].items() if name in costs}
    return _format_json(document) + "\n"


def parse_baseline(content: bytes, path: str) -> Baseline:
    """Parse and validate `content`, the baseline file at `path`."""
    try:
        return _load_baseline(content, path)
    except ValueError as error:
        raise InputError(
            f"The baseline {path} is damaged: {error}. "
            "Restore it from version control, or write it again with --update.",
            code="damaged-baseline",
        ) from None


def _load_baseline(content: bytes, path: str) -> Baseline:
    """Raise `ValueError` with the cause if `content`, read from `path`, is invalid."""
    if b"\n=======" in content:
        raise ValueError("it contains a merge conflict")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON ({error})") from None
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise ValueError("it has no format version")
    document = BASELINE_FORMAT.upgrade_document(document, f"The baseline {path}")
    try:
        baseline = load_record(Baseline, document)
    except ValidationError as error:
        match error.errors()[0]["loc"]:
            case ("jobs", int(index), key, *_):
                raise ValueError(f"job {index + 1} has no valid '{key}'") from None
            case location:
                raise ValueError(f"it has no valid '{location[0]}'") from None
    if not baseline.jobs:
        raise ValueError("it lists no jobs")
    for number, job in enumerate(baseline.jobs, 1):
        if job.scores.get(job.metric) is None:
            raise ValueError(f"job {number} has no score for {job.metric}")
    return baseline


def _drop_empty_keys(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if value or key not in KEYS_OMITTED_IF_EMPTY}


def _format_json(value: Any, indent: str = "") -> str:
    """Format `value` at `indent` like `json.dumps`, but keep each list of scalars on one line."""
    child_indent = f"{indent}  "
    if isinstance(value, dict) and value:
        brackets = "{}"
        lines = [
            f"{_format_json(key)}: {_format_json(value[key], child_indent)}"
            for key in sorted(value)
        ]
    elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        brackets = "[]"
        lines = [_format_json(item, child_indent) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    body = ",\n".join(child_indent + line for line in lines)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}"
