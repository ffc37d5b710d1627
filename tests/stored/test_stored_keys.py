"""Stored keys never change. A new field only appends its key to `EXPECTED_KEYS`."""

import json
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from harness.analysis.results import Verdict
from harness.api.results.evaluation import PairedComparison
from harness.core.dataset import Finding, RanksOn
from harness.core.migrations import RUN_FORMAT
from harness.core.run import Run, RunMetadata
from harness.core.schema import dump_record
from harness.gate.baseline import Baseline
from harness.gate.baseline_file import parse_baseline, serialize_baseline
from harness.inference.model_card import ModelCard
from harness.inspection.explanation import Explanation
from harness.metrics.segments import Segment
from harness.monitoring.drift import Shift
from harness.monitoring.training_summary import TrainingSummary
from harness.tracking import codec
from tests.support.runs import make_run

# By record class, then by the path of a nested record.
EXPECTED_KEYS = {
    Run: {
        "": (
            "algorithm branch budget check chosen commit complexity data_digest dataset "
            "directions dirty error exact_digest expired_budget facts findings fingerprint folds "
            "grid_place has_model identity ingredients is_trial lower_is_better metric "
            "metric_digest overrides plots protocol recommend replaces settings simplicity source "
            "swept target task time warnings"
        ),
        "protocol": (
            "digest exchangeable fold_train_rows fold_val_rows folds ranks_on test_rows train_rows"
        ),
        "facts": (
            "alpha_max app blend coefficients constant drivers dropped halves holds_rows "
            "intervals large_model miscalibration moved_threshold no_model positive sampled "
            "shared_fit targets threshold usual_threshold"
        ),
        "facts.moved_threshold": "false_alarms found found_before rare",
        "facts.miscalibration": "actual claimed share",
        "facts.dropped": (
            "folds for_time leader leader_name leader_score metric sample_rows score"
        ),
        "facts.app": "is_foreign metric resolved steps written",
        "facts.blend": "members mixes",
        "facts.blend.mixes": "power rows shares threshold",
        "facts.blend.mixes.shares": "member offset reach slope weight",
        "findings": "advice code dataset message undo value",
        "findings.advice": "command settings text",
        "source": "digest is_file name stamp",
    },
    Baseline: {
        "": "data jobs versions",
        "jobs": (
            "algorithm code costs data_digest dataset errors folds leaks lower_is_better metric "
            "metric_digest scored_on scores seeds segments settings split_digest swept"
        ),
        "jobs.segments": "error metric rows score segment",
        "data": "balance columns cuts missing rows target",
    },
    ModelCard: {
        "": (
            "cautions dataset experiment holds_training_rows job metric own_metric positive "
            "promised promised_on reference_rows target task"
        ),
    },
    TrainingSummary: {
        "": "columns roles seen target_gaps",
        "columns": "edges inflation levels missing role rows shares",
        "seen": "bits chance ids probes",
    },
    Explanation: {
        "": "columns effects is_by_error notes output overall rows segment_metric segments sizes",
        "columns": "missing name role summary",
        "effects": (
            "alike column direction error importance influence is_date is_unrelated labels "
            "outputs positions"
        ),
        "segments": "high low name rows score",
    },
    Verdict: {
        "": "best dataset metric recommended tied",
    },
    PairedComparison: {
        "": "difference interval model score verdict",
    },
    Segment: {
        "": "column interval rows score value",
    },
    Shift: {
        "": "change column size",
    },
}
RUN = make_run(
    metadata=RunMetadata(intervals={"accuracy": [0.8, 0.9]}, threshold=0.0),
    findings=(Finding("leak", "wine", "It leaks."),),
    warnings=("x" * 20_000,),
)


def collect_keys(annotation, path=""):
    """Map `path` and each nested path to the stored keys of the records in `annotation`."""
    keys_by_path = {}
    for argument in get_args(annotation):
        keys_by_path |= collect_keys(argument, path)
    if is_dataclass(annotation):
        keys_by_path[path] = set()
        for field in fields(annotation):
            assert "alias" in field.metadata, f"Declare {field.name} with stored_as"
            if not field.metadata["exclude"]:
                key = field.metadata["alias"]
                keys_by_path[path].add(key)
                field_type = get_type_hints(annotation)[field.name]
                keys_by_path |= collect_keys(field_type, f"{path}.{key}".lstrip("."))
    return keys_by_path


def read_run(tags):
    return codec.decode_run(codec.StoredRun(RUN.run_id, RUN.name, "FINISHED", tags, RUN.metrics))


@pytest.mark.parametrize("record_class", EXPECTED_KEYS)
def test_record_declares_expected_keys(record_class):
    expected = {path: set(keys.split()) for path, keys in EXPECTED_KEYS[record_class].items()}

    assert collect_keys(record_class) == expected


def test_dump_record_writes_declared_keys():
    assert dump_record(RUN).keys() == collect_keys(Run)[""]


def test_run_round_trip_preserves_values():
    assert read_run(codec.encode_tags(RUN)) == RUN


def test_run_round_trip_accepts_fractional_complexity_rank():
    run = replace(RUN, complexity_rank=2.5)

    assert read_run(codec.encode_tags(run)) == run


def test_run_round_trip_preserves_enums():
    assert read_run(codec.encode_tags(RUN)).split_info.ranks_on is RanksOn.VAL


def test_run_unknown_keys_are_ignored():
    document = dump_record(RUN, RUN_FORMAT)
    for node in (document, document["protocol"], document["facts"], document["findings"][0]):
        node["unknown_key"] = [1]

    assert read_run({codec.RECORD_TAG: json.dumps(document)}) == RUN


def test_run_absent_key_uses_default():
    document = dump_record(RUN, RUN_FORMAT)
    del document["warnings"]

    assert read_run({codec.RECORD_TAG: json.dumps(document)}) == replace(RUN, warnings=())


def test_released_baseline_round_trip_is_identical():
    path = Path(__file__).parent / "baseline-1.json"

    assert serialize_baseline(parse_baseline(path.read_bytes(), path.name)) == path.read_text()


@pytest.mark.slow
def test_importing_records_defers_pydantic():
    script = "import sys, harness.core; sys.exit('pydantic' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
