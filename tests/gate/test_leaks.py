from dataclasses import replace
from pathlib import Path

import pytest

from harness.core.dataset import Finding
from harness.gate.baseline import build_baseline
from harness.gate.baseline_file import serialize_baseline
from tests.support.checks import get_states, run_gate
from tests.support.runs import make_run


def make_leaking_run(columns, algorithm="knn", **fields):
    finding = Finding("leak", "wine", "message", columns)
    return make_run(algorithm, 0.99, findings=(finding,), **fields)


@pytest.fixture
def leak_result():
    return run_gate([make_run(score=0.7)], [make_leaking_run(["refund"], data_digest="changed")])


def test_check_new_leak_exits_with_1(leak_result):
    assert leak_result.exit_code == 1


def test_check_new_leak_overrides_improvement(leak_result):
    assert get_states(leak_result) == {"knn": "new leak"}
    assert "Improvements" not in leak_result.render()


def test_check_new_leak_names_column(leak_result):
    assert "refund" in leak_result.outcomes[0].reasons[0]


def test_check_accepted_leak_passes_on_changed_data():
    runs = [make_leaking_run(["refund"], name, data_digest="changed") for name in ("knn", "svm")]

    assert get_states(run_gate([make_leaking_run(["refund"])], runs)) == {"knn": "ok", "svm": "new"}


def test_check_second_leak_fails():
    run = make_leaking_run(["refund", "total"], data_digest="changed")

    assert get_states(run_gate([make_leaking_run(["refund"])], [run])) == {"knn": "new leak"}


def test_check_unchanged_data_without_recorded_leaks_passes():
    assert run_gate([make_run(score=0.99)], [make_leaking_run(["refund"])]).passed


def test_update_with_leak_names_column_in_headline():
    runs = [make_leaking_run(["refund"])]
    result = replace(run_gate(runs, runs), updates=True, baseline=Path("ci.json"))

    assert "target leak in refund" in result.headline


def test_baseline_without_leak_omits_key():
    assert "leaks" not in serialize_baseline(build_baseline([make_run()]))
