import json
import os
import shutil
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import harness
from harness.core.errors import InputError
from tests.support.error_codes import raises_code
from tests.support.server import HOST, find_free_port, run_process, wait_for_port

pytestmark = pytest.mark.slow


@pytest.fixture
def new_rows(sample_project):
    """New rows from the distribution of the training table."""
    sample_project.get_runs("churn")
    rng = np.random.default_rng(1)
    age = rng.integers(18, 80, 400).astype(float)
    spend = rng.normal(50, 15, 400).round(3)
    plan = rng.choice(["basic", "plus", "max"], 400)
    churns = (spend - age) / 20 + (plan == "basic") + rng.normal(size=400) > 0.5
    table = pd.DataFrame({"age": age, "spend": spend, "plan": plan})
    table.loc[1::17, "age"] = table.loc[2::23, "plan"] = np.nan
    ids = [f"{number:06d}" for number in range(9000, 9400)]
    return table.assign(customer_id=ids, churn=np.where(churns, "Yes", "No"))


def run_evaluate(run, rows, **options):
    return harness.evaluate(run, rows, quiet=True, **{"log": False, **options})


def test_evaluate_matches_sklearn_metrics(new_rows, run_cli, tmp_path):
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    output = run_cli("evaluate", "churn", tmp_path / "new.csv", "--by", "plan", "--format", "json")
    result = json.loads(output.out)
    predictions = harness.predict("churn", new_rows, quiet=True)
    y = new_rows["churn"]
    labels = predictions["prediction"]
    probabilities = predictions["probability_Yes"]
    assert result["metrics"] == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, probabilities),
            "accuracy": metrics.accuracy_score(y, labels),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, labels),
            "f1_macro": metrics.f1_score(y, labels, average="macro"),
            "log_loss": metrics.log_loss(y, probabilities),
            "average_precision": metrics.average_precision_score(y, probabilities, pos_label="Yes"),
            "precision": metrics.precision_score(y, labels, pos_label="Yes"),
            "recall": metrics.recall_score(y, labels, pos_label="Yes"),
        }
    )
    basic = new_rows["plan"] == "basic"
    assert result["segments"][0]["score"] == pytest.approx(
        metrics.roc_auc_score(y[basic], probabilities[basic])
    )
    assert (result["state"], result["drift"], result["training_rows"]) == ("ok", [], 0)
    assert harness.history("churn").evaluations[-1]["score"] == result["metrics"]["roc_auc"]
    assert "new.csv" in run_cli("compare", "churn", "--history").out


def test_evaluate_excludes_training_rows(sample_project, new_rows):
    result = run_evaluate("churn", "customers.csv")
    assert (result.training_rows, result.rows) == (160, 40)
    assert result.metrics == pytest.approx(result.promised)
    assert run_evaluate("churn", pd.concat([new_rows, sample_project.customers])).rows == 440


def test_evaluate_regression_with_dataset_options(sample_project):
    sample_project.get_runs("legacy")
    with raises_code("no-new-labelled-rows", "200 are training rows"):
        run_evaluate("legacy", "legacy.csv")
    rows = sample_project.legacy.assign(age=np.arange(200) / 4 + 18.1)
    result = run_evaluate("legacy", rows)
    predictions = harness.predict("legacy", rows, quiet=True)
    assert result.metrics["r2"] == pytest.approx(
        metrics.r2_score(rows["spend"], predictions["prediction"])
    )
    assert result.state == "not judged"  # it was never scored on held-out rows


def test_drift_is_ranked_by_effect(new_rows, run_cli, tmp_path):
    broken = new_rows.assign(
        spend=new_rows["spend"] * 100, plan=new_rows["plan"].mask(new_rows.index % 2 == 0)
    )
    broken.to_csv(tmp_path / "new.csv", index=False)
    assert (
        "Worse than the reference score"
        in run_cli("evaluate", "churn", tmp_path / "new.csv", expect=1).out
    )
    output = run_cli("predict", "churn", tmp_path / "new.csv").err
    assert 0 < output.index("Drift: 'spend'") < output.index("Drift: 'plan' is missing in 5")


def test_evaluate_against_uses_paired_rows(sample_project, new_rows):
    sample_project.get_runs("forest")
    result = run_evaluate("forest", new_rows, against="churn")
    assert result.paired_comparison.score == run_evaluate("churn", new_rows).metrics["roc_auc"]
    assert (result.paired_comparison.verdict, result.exit_code) == ("worse", 1)
    assert run_evaluate("churn", new_rows, against="forest").paired_comparison.verdict == "better"
    assert run_evaluate("churn", new_rows, against="churn").paired_comparison.verdict == "tied"


def test_evaluate_parses_alternative_labels(new_rows):
    encoded = new_rows.assign(churn=new_rows["churn"].map({"Yes": 1, "No": 0}))
    assert run_evaluate("churn", encoded).metrics == run_evaluate("churn", new_rows).metrics
    renamed = new_rows.assign(churn=new_rows["churn"].mask(new_rows.index < 7)).rename(
        columns={"churn": "y"}
    )
    assert run_evaluate("churn", renamed, overrides=["dataset.target=y"]).unlabelled_rows == 7
    with pytest.raises(InputError, match="no column 'churn'"):
        run_evaluate("churn", renamed)
    with pytest.raises(InputError, match="holds 'Maybe'"):
        run_evaluate("churn", new_rows.replace({"churn": {"Yes": "Maybe"}}))


def test_exported_model_takes_precedence(sample_project, new_rows, tmp_path, monkeypatch):
    exported = harness.export(
        "churn", out=tmp_path / "m", refit=True, register="shipped", quiet=True
    )
    expected = harness.predict("churn", new_rows, refit=True, quiet=True)
    assert not expected.equals(harness.predict("churn", new_rows, quiet=True))
    for uri in (exported.uri, "models:/shipped/latest"):
        assert harness.predict(uri, new_rows, quiet=True).equals(expected)
    with raises_code("unknown-model-version", "models:/shipped/9"):
        harness.predict("models:/shipped/9", new_rows)
    monkeypatch.chdir(tmp_path)  # where there is no store
    assert harness.predict("m", new_rows, quiet=True).equals(expected)
    result = run_evaluate("m", pd.concat([new_rows, sample_project.customers]), log=True)
    assert (result.rows, result.training_rows, result.state) == (400, 200, "ok")
    assert not (tmp_path / "mlruns").exists()

    shutil.copytree("m", "old", ignore=shutil.ignore_patterns("*.json"))  # as version 0.1 wrote it
    old = run_evaluate("old", new_rows)
    assert old.metrics == result.metrics
    assert old.training_rows is None
    assert "0.1" in old.notes[0]


def test_served_model_matches_predict(new_rows, tmp_path):
    model = tmp_path / "model"
    port = find_free_port()
    harness.export("churn", out=model, probabilities=True, quiet=True)
    expected = harness.predict(model, new_rows, quiet=True)
    without_ids = mlflow.pyfunc.load_model(model).predict(new_rows.drop(columns="customer_id"))
    assert list(without_ids) == list(expected)[1:]

    (tmp_path / "bash").symlink_to(shutil.which("bash"))  # keeps docker off the PATH
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{tmp_path}"}
    serve = f"mlflow models serve --env-manager local --host {HOST} --port {port} -m".split()
    with (
        run_process([*serve, model], env=env) as server,
        closing(HTTPConnection(HOST, port)) as http,
    ):
        wait_for_port(port, server)
        body = f'{{"dataframe_records": {new_rows.to_json(orient="records")}}}'
        http.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        served = pd.DataFrame(json.load(http.getresponse())["predictions"])
    pd.testing.assert_frame_equal(served, expected, check_dtype=False, rtol=1e-12)


def test_evaluate_skips_missing_target_codes(sample_project):
    rows = sample_project.customers.assign(
        spend=sample_project.customers["spend"].mask(lambda s: s.index < 9, -999)
    )
    overrides = ["algorithm=ridge", "plots=none", "name=coded"]
    run = harness.run(overrides, data=rows[5:], target="spend", quiet=True)
    assert run_evaluate(run, rows).unlabelled_rows == 9


def test_show_segments_and_table_mismatch(sample_project, new_rows):
    sample_project.get_runs("forest")
    view = harness.show("forest", rows=True, by="plan", quiet=True)
    basic = view.rows[sample_project.customers["plan"] == "basic"]
    expected = metrics.roc_auc_score(basic["churn"], basic["probability_Yes"])
    assert view.segments[0].score == pytest.approx(expected)
    assert "basic" in view.render()
    assert "harness evaluate" in harness.show("forest", data=new_rows, quiet=True).notes[0]


def test_experiment_name_shadows_directory(sample_project, new_rows, run_cli, tmp_path):
    sample_project.get_runs("forest")
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    directory = harness.export("churn", out="forest", quiet=True).folder
    try:
        output = run_cli("predict", "forest", tmp_path / "new.csv").err
        assert sample_project.get_run_id("forest") in output
        assert "write ./forest" in output
        assert (
            sample_project.get_run_id("churn")
            in run_cli("predict", "./forest", tmp_path / "new.csv").err
        )
    finally:
        shutil.rmtree(directory)
