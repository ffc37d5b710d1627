"""Models that were pickled on Python 3.11 give the same predictions, without a refit."""

import importlib.metadata
import json
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from pytest import approx

import harness

pytestmark = pytest.mark.slow

EXPERIMENTS = ["churn", "text", "forest", "boosting", "lightgbm", "xgboost", "kernel", "own"]
EXPERIMENTS += ["splines", "lookup", "blend", "keras", "catboost", "network"]
OPTIONAL_LIBRARIES = {"catboost": "catboost", "network": "tensorflow"}


@pytest.fixture
def run_ids(project_0_2):
    """The run of each experiment, in a project without its training file and source files."""
    for path in ("customers.csv", "networks.py", "lookup.py", "gain.txt"):
        Path(path).unlink()
    shutil.rmtree("myproject")
    return json.loads(Path("expected/run_ids.json").read_text())


def assert_predictions_match(reference, experiment):
    actual = harness.predict(reference, "new.csv", quiet=True)
    expected = pd.read_csv(f"expected/{experiment}.csv")
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_predict_matches_release(run_ids, experiment):
    pytest.importorskip(OPTIONAL_LIBRARIES.get(experiment, "sklearn"))

    assert_predictions_match(run_ids[experiment], experiment)


@pytest.mark.usefixtures("run_ids")
@pytest.mark.parametrize(
    ("reference", "experiment"),
    [
        ("churn", "churn"),
        ("./exported", "churn"),
        ("models:/churn/1", "churn"),
        ("models:/forest/1", "forest"),
    ],
)
def test_predict_by_reference_matches_release(reference, experiment):
    assert_predictions_match(reference, experiment)


@pytest.mark.usefixtures("run_ids")
@pytest.mark.parametrize("reference", ["churn", "./exported", "models:/churn/1"])
def test_evaluate_matches_release(reference):
    expected = json.loads(Path("expected/evaluate.json").read_text())["metrics"]

    actual = harness.evaluate(reference, "new.csv", quiet=True).metrics

    assert {name: actual[name] for name in expected} == approx(expected)


@pytest.mark.usefixtures("run_ids")
@pytest.mark.parametrize("reference", ["forest", "./exported", "models:/churn/1"])
def test_show_prints_stored_scores(reference):
    assert "test_roc_auc" in harness.show(reference, quiet=True).metrics


@pytest.mark.parametrize("experiment", ["forest", "own", "blend"])
def test_export_loads_in_mlflow(project_0_2, run_ids, experiment):
    exported = harness.export(run_ids[experiment], out="model", register="new", quiet=True)
    expected = pd.read_csv(f"expected/{experiment}.csv").prediction.tolist()
    client = project_0_2.client

    for uri in ("model", client.get_model_version_download_uri("new", "1")):
        assert mlflow.pyfunc.load_model(uri).predict(pd.read_csv("new.csv")).tolist() == expected
    assert_predictions_match(exported.uri, experiment)


@pytest.mark.usefixtures("run_ids")
def test_export_pins_installed_libraries():
    harness.export("forest", out="model", quiet=True)

    requirements = Path("model/requirements.txt").read_text().split()

    assert f"scikit-learn=={importlib.metadata.version('scikit-learn')}" in requirements


@pytest.mark.usefixtures("run_ids")
def test_export_of_exported_directory_keeps_probabilities():
    harness.export("./exported", out="model", quiet=True)

    actual = mlflow.pyfunc.load_model("model").predict(pd.read_csv("new.csv"))

    assert actual.probability_Yes.tolist() == approx(
        pd.read_csv("expected/churn.csv").probability_Yes.tolist()
    )


@pytest.fixture
def run_without_source(run_ids):
    """A run whose model needs a class that exists only as bytecode."""
    for directory in list(Path("mlruns").rglob("code/myproject")):
        shutil.rmtree(directory)
    return run_ids["own"]


def test_predict_without_source_names_python_version(run_without_source):
    with pytest.raises(harness.InputError, match=r"--python 3\.11") as error:
        harness.predict(run_without_source, "new.csv", quiet=True)

    assert error.value.code == "model-python-mismatch"


def test_export_without_source_refuses_other_python(run_without_source):
    harness.export(run_without_source, out="model", quiet=True)

    assert "scikit-learn==1.9.1" in Path("model/requirements.txt").read_text()
    with pytest.raises(RuntimeError, match=r"Python 3\.11 bytecode"):
        mlflow.pyfunc.load_model("model")


def test_predict_without_source_refits_from_training_file(project_0_2):
    for directory in list(Path("mlruns").rglob("code/myproject")):
        shutil.rmtree(directory)

    assert_predictions_match("own", "own")
