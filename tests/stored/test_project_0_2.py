"""The runs, predictions, explanation, evaluation and baseline of version 0.2.0 still open."""

import json
from pathlib import Path

import pytest
from pytest import approx

import harness

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project_0_2")]


def read_expected(name):
    return json.loads(Path(f"expected/{name}.json").read_text())


@pytest.mark.parametrize(("experiment", "file_name"), [("churn", "compare"), ("train", "train")])
def test_compare_returns_stored_metrics(experiment, file_name):
    actual_runs = json.loads(harness.compare(experiment).render("json"))["runs"]
    expected_runs = read_expected(file_name)["runs"]

    assert len(actual_runs) == 2
    for actual, expected in zip(actual_runs, expected_runs, strict=True):
        assert actual["run_id"] == expected["run_id"]
        assert actual["params"] == expected["params"]
        assert {key: actual["metrics"][key] for key in expected["metrics"]} == approx(
            expected["metrics"]
        )


def test_blend_run_keeps_members():
    view = harness.show(read_expected("run_ids")["blend"], quiet=True)

    assert len(view.run.metadata.blend.member_names) == 3


def test_show_rows_without_training_file_reads_stored_predictions():
    Path("customers.csv").unlink()

    rows = harness.show("churn", rows=True, quiet=True).rows

    assert rows.prediction.count() == 240


def test_report_shows_stored_explanation():
    Path("customers.csv").unlink()

    page = harness.compare("churn").html()

    assert "shuffled, on 240 rows" in page


def test_history_lists_stored_evaluation():
    assert "new.csv" in harness.history("churn").render("json")


def test_check_passes_stored_baseline():
    sweep = ("dataset=wine", "algorithm=logistic,tree", "split.folds=3", "artifacts=none")

    assert harness.check(*sweep, "name=gate", baseline="baseline.json").exit_code == 0
