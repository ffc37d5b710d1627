"""The stored format of a run: from a `Run` to MLflow's tags and params, and back."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import count, takewhile
from typing import Any, NamedTuple

from harness.analysis import selection
from harness.core.errors import InputError
from harness.core.migrations import RUN_FORMAT
from harness.core.run import Run, Status
from harness.core.schema import dump_record, load_record
from harness.metrics.name_inference import MAX, MIN, add_fold_means, remove_fold_index

KIND_TAG = "harness.kind"
IDENTITY_TAG = "harness.identity"
FINGERPRINT_TAG = "harness.fingerprint"
FOLD_PREFIX = "fold_"
RESCORED_PREFIX = "rescored_"  # marks a score of `compare --metric`, logged only for the UI
RECORD_TAG = "harness.record"
VERDICT_TAG = "harness.verdict"
VERDICT_BY_METRIC_TAG = "harness.verdict_by_metric"  # from the last `compare --metric`
RANKED_IN_TAG = "harness.ranked_in"  # the dataset whose leaderboard includes the run
NOT_RANKED = "(not ranked)"
VERDICT_TAG_KEYS = (VERDICT_TAG, VERDICT_BY_METRIC_TAG, RANKED_IN_TAG)
LAST_USED_TAG = "harness.used"  # on an experiment: the start time of its last sweep
MAX_TAG_LENGTH = 4_990  # servers up to MLflow 2.16 truncate a tag at 5,000 characters
MAX_KEY_LENGTH = 250
MAX_RUN_NAME_LENGTH = 240
INVALID_METRIC_KEY_PATTERN = re.compile(r"[^\w.: /-]|^[./]|[./]$|(?<=[./])/|(?<=/)\.(?=[./])")

VerdictTags = Mapping[str, str]  # the tags that depend on the experiment's other runs


class CorruptRecordError(InputError):
    """A run's record cannot be read."""


class StoredRun(NamedTuple):
    """The parts of an MLflow run that a `Run` is read from."""

    run_id: str
    name: str
    status: str
    tags: Mapping[str, str]
    metrics: Mapping[str, float]
    artifact_uri: str = ""

    @classmethod
    def from_mlflow_run(cls, run: Any) -> StoredRun:
        info = run.info
        data = run.data
        return cls(
            info.run_id, info.run_name, info.status, data.tags, data.metrics, info.artifact_uri
        )


def encode_tags(run: Run) -> dict[str, str]:
    """Encode `run` as a JSON record that spans one or more tags, plus searchable plain tags."""
    record = dump_record(run, RUN_FORMAT)
    if escaped_metrics := [name for name in run.metrics if encode_metric_key(name) != name]:
        record["escaped_metrics"] = escaped_metrics
    text = json.dumps(record, separators=(",", ":"))
    tags = {
        KIND_TAG: "job",
        IDENTITY_TAG: run.identity,
        FINGERPRINT_TAG: run.fingerprint,
        "harness.data_digest": run.data_digest,
        "harness.versions": " ".join(
            f"{name}=={version}" for name, version in run.versions.items()
        ),
        "harness.error": run.error,
        "harness.warnings": "\n".join(run.warnings),
        "harness.steps": "\n".join(finding.full_text for finding in run.findings if finding.undo),
        "harness.positive_class": run.metadata.positive_class,
        "harness.threshold": run.metadata.effective_threshold,
        "harness.check": run.check_id,
        "harness.budget": f"{run.budget_seconds:g}" if run.budget_seconds else None,
        "harness.blend": "\n".join(
            f"{weight:.0%} {name}" for name, weight in run.member_weights.items()
        ),
        "mlflow.source.git.commit": run.commit,
        "mlflow.source.git.branch": run.branch,
    }
    for index, start in enumerate(range(0, len(text), MAX_TAG_LENGTH)):
        tags[_get_record_tag(index)] = text[start : start + MAX_TAG_LENGTH]
    return {
        key: str(value)[:MAX_TAG_LENGTH] for key, value in tags.items() if value not in (None, "")
    }


def get_initial_verdict_tags(run: Run) -> VerdictTags:
    """Return the most likely verdict tags of the new `run`, so that few need an update."""
    if reason := selection.get_unranked_reason(run):
        return {VERDICT_TAG: reason, RANKED_IN_TAG: NOT_RANKED}
    return {RANKED_IN_TAG: encode_dataset_label(run.dataset)}


def encode_dataset_label(label: str) -> str:
    """Return `label` as a value of `RANKED_IN_TAG`. MLflow's filters cannot escape quotes."""
    return re.sub(r"""['"`\\]""", "_", label)[:MAX_KEY_LENGTH]


def encode_run_name(run: Run) -> str:
    """Return the name of `run` with its dataset last, since the UI truncates names."""
    name = run.name
    if run.has_dataset:
        name = f"{name.removeprefix(f'{run.dataset} ')} on {run.dataset}"
    return name[:MAX_RUN_NAME_LENGTH]


def encode_params(run: Run) -> dict[str, str]:
    """Return the settings of `run`, except null defaults, and the digest of its data."""
    if not run.has_standard_settings:
        return {encode_app_param_key(key): str(value) for key, value in run.params.items()}
    explicit_keys = {*run.explicit_keys, *run.swept_keys}
    params = {
        encode_param_key(key): str(value)
        for key, value in run.settings.items()
        if value is not None or key in explicit_keys or key.startswith("algorithm.")
    }
    return params | {"data_digest": run.data_digest}


@cache
def encode_param_key(key: str) -> str:
    """Escape the characters that MLflow rejects in `key`, which may include a class label."""
    return re.sub(r"[^\w. -]", lambda match: f"_{ord(match[0]):x}", key)[:MAX_KEY_LENGTH]


def encode_app_param_key(key: str) -> str:
    """Escape `key`, but preserve the slash of a nested config group such as `model/head`."""
    return "/".join(map(encode_param_key, re.split(r"(?<=\w)/(?=\w)", key)))[:MAX_KEY_LENGTH]


@cache
def encode_metric_key(metric: str) -> str:
    """Return `metric` with the characters that MLflow rejects in a key escaped.

    >>> encode_metric_key("val/acc@1"), encode_metric_key("acc#1")
    ('val/acc_at_1', 'acc_x23_1')
    """
    key = metric.replace("@", "_at_")
    key = INVALID_METRIC_KEY_PATTERN.sub(lambda match: f"_x{ord(match[0]):x}_", key)
    return key[:MAX_KEY_LENGTH]


def decode_run(stored: StoredRun) -> Run:
    """Decode the record of `stored`, or raise `CorruptRecordError`."""
    try:
        return _decode_record(stored)
    except ValueError, TypeError, LookupError, AttributeError, RecursionError:
        raise CorruptRecordError(
            f"The {RECORD_TAG} tag of run {stored.run_id} is damaged. Delete that run, and its "
            "sweep will fit the job again.",
            code="corrupt-run-record",
        ) from None


def _decode_record(stored: StoredRun) -> Run:
    keys = takewhile(stored.tags.__contains__, map(_get_record_tag, count()))
    # An earlier, longer record may have left trailing chunks.
    record, _ = json.JSONDecoder().raw_decode("".join(stored.tags[key] for key in keys))
    record = RUN_FORMAT.upgrade_document(record, f"The run {stored.run_id}")
    metrics = _read_metrics(stored, record)
    status = Status.FINISHED
    if stored.status != Status.FINISHED or record.get("error") is not None:
        status = Status.FAILED
    elif record.get("facts", {}).get("dropped"):
        status = Status.DROPPED
    name = stored.name
    if name.endswith(suffix := f" on {record['dataset']}"):
        name = f"{record['dataset']} {name.removesuffix(suffix)}"
    mlflow_fields = {"run_id": stored.run_id, "name": name, "status": status, "metrics": metrics}
    run = load_record(Run, record | mlflow_fields)
    if not run.has_split_metrics and run.directions is None:
        return _upgrade_app_run(run)
    return run


def _read_metrics(stored: StoredRun, record: Mapping[str, Any]) -> dict[str, float]:
    """Return the metrics of `stored` by their original names, except those only for the UI."""
    hidden_prefixes = [RESCORED_PREFIX]
    if record.get("folds"):
        hidden_prefixes.append(FOLD_PREFIX)
    names = {encode_metric_key(name): name for name in record.get("escaped_metrics", ())}
    return {
        names.get(key, key): value
        for key, value in stored.metrics.items()
        if not key.startswith(tuple(hidden_prefixes))
    }


def _upgrade_app_run(run: Run) -> Run:
    """Return a `run` of version 0.2 without its guessed direction, and scored over all folds."""
    overrides = dict(argument.partition("=")[::2] for argument in run.overrides)
    metric = run.metric if "harness.metric" in overrides else remove_fold_index(run.metric)
    directions = {}
    if "harness.direction" in overrides:
        directions[metric] = MIN if run.metric in run.lower_is_better else MAX
    return replace(run, metric=metric, metrics=add_fold_means(run.metrics), directions=directions)


def _get_record_tag(index: int) -> str:
    return f"{RECORD_TAG}.{index}" if index else RECORD_TAG
