"""Every release reads the files of all previous ones. The fixtures are never rewritten."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.analysis import analyze_runs
from harness.core.errors import InputError
from harness.gate.baseline import build_baseline
from harness.gate.baseline_file import parse_baseline
from harness.gate.limits import Limits
from harness.gate.rules import State, evaluate_gate
from harness.planning.fingerprint_changes import describe_changes
from harness.tracking.codec import StoredRun, decode_run
from harness.tracking.files import build_environment_files
from harness.tracking.models import read_model

FIXTURE_DIRECTORY = Path(__file__).parent
FORMAT_1_RUN = StoredRun(**json.loads((FIXTURE_DIRECTORY / "run-1.json").read_text()))
FORMAT_1_MLMODEL = (FIXTURE_DIRECTORY / "MLmodel-1").read_bytes()


def read_stored_model(mlmodel):
    files = {"MLmodel": mlmodel, "model.pkl": b"N.", **build_environment_files("3.11", ["numpy"])}
    return read_model(SimpleNamespace(read_files=lambda *_: files), decode_run(FORMAT_1_RUN))


def test_format_1_run_is_ranked():
    (ranking,) = analyze_runs([decode_run(FORMAT_1_RUN)]).rankings

    assert ranking.recommended.name == "knn n_neighbors=7"
    assert ranking.recommended.get_mean("val_accuracy") == approx(0.951232, abs=1e-6)
    assert len(ranking.recommended.get_fold_scores("val_accuracy")) == 5


def test_format_2_run_keeps_added_fields():
    run = decode_run(StoredRun(**json.loads((FIXTURE_DIRECTORY / "run-2.json").read_text())))

    assert run.source.name == "t.csv"
    assert run.has_model
    assert run.metadata.threshold == 2 / 9
    assert analyze_runs([run]).rankings[0].best.run == run


def test_format_1_baseline_matches_run():
    path = FIXTURE_DIRECTORY / "baseline-1.json"
    baseline = parse_baseline(path.read_bytes(), path.name)
    current = build_baseline([decode_run(FORMAT_1_RUN)])

    (outcome,) = evaluate_gate(baseline, current, Limits(), describe_changes)

    assert outcome.state is State.SAME
    assert list(outcome.changes) == []


def test_format_1_model_lists_columns():
    model = read_stored_model(FORMAT_1_MLMODEL)

    assert model.columns[0] == "alcohol"
    assert len(model.columns) == 14
    assert model.id_columns == []


def test_newer_run_format_is_rejected():
    tags = {
        key: value.replace('"format":1', '"format":99') for key, value in FORMAT_1_RUN.tags.items()
    }

    with pytest.raises(InputError) as error:
        decode_run(FORMAT_1_RUN._replace(tags=tags))

    assert error.value.code == "newer-format"


def test_newer_model_format_is_rejected():
    with pytest.raises(InputError) as error:
        read_stored_model(FORMAT_1_MLMODEL.replace(b"harness_format: 1", b"harness_format: 99"))

    assert error.value.code == "newer-format"
