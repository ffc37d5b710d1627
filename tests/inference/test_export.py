import mlflow
import numpy as np
import pytest
import requests

import harness
from harness.tracking.location import StoreLocation
from harness.tracking.server import serve_ui
from tests.support.server import find_free_port

pytestmark = pytest.mark.slow


def test_export_writes_scored_model(sample_project, run_cli, tmp_path):
    run_id = sample_project.get_run_id("churn")
    assert run_cli("export", "churn", "--out", tmp_path).out == f"{tmp_path}\n"
    scored = (sample_project.get_artifact_directory(run_id) / "model" / "model.pkl").read_bytes()
    assert (tmp_path / "model.pkl").read_bytes() == scored
    assert mlflow.pyfunc.load_model(tmp_path).metadata.run_id == run_id


def test_export_default_directory_name(sample_project, run_cli):
    run_id = sample_project.get_run_id("churn")
    assert run_cli("export", run_id).out == f"customers-logistic-{run_id[:8]}\n"
    assert (sample_project.directory / f"customers-logistic-{run_id[:8]}" / "MLmodel").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--out", "."), "is not empty"),
        (("--out", "customers.csv"), "is a file"),
        (("--out", "customers.csv/model"), "is a file"),
        (("--out", "new", "--register", "a/b"), "cannot name a registered model"),
    ],
)
def test_export_overwrites_nothing(sample_project, run_cli, arguments, message):
    run_id = sample_project.get_run_id("churn")
    before = set(sample_project.directory.iterdir())
    assert message in run_cli("export", run_id, *arguments, expect=2).err
    assert set(sample_project.directory.iterdir()) == before


def test_export_refit_preserves_run_model(sample_project, reference_pipeline, tmp_path):
    run_id = sample_project.get_run_id("churn")
    customers = sample_project.customers
    scored = harness.predict(run_id, customers)

    first = harness.export(run_id, register="churn model")
    second = harness.export(run_id, register="churn model", refit=True, out=tmp_path)

    assert (first.uri, second.uri) == ("models:/churn model/1", "models:/churn model/2")
    on_all_rows = reference_pipeline.fit(customers, customers.churn).predict_proba(customers)[:, 1]
    sources = [sample_project.client.get_model_version_download_uri("churn model", v) for v in "12"]
    expected = [scored.probability_Yes, on_all_rows, on_all_rows]
    for source, probabilities in zip([*sources, str(tmp_path)], expected, strict=True):
        model = mlflow.sklearn.load_model(source)
        np.testing.assert_allclose(model.predict_proba(customers)[:, 1], probabilities, atol=1e-8)
    assert harness.predict(run_id, customers).equals(scored)


def test_verbs_work_through_server(project, monkeypatch):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with serve_ui(StoreLocation.find(), port):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        project.env["MLFLOW_TRACKING_URI"] = url
        harness.run("dataset=noisy_line", "algorithm=linear", "name=line", quiet=True)

        assert harness.show("line", rows=True).rows.prediction.notna().all()
        view = harness.show("line")
        assert view.plot_locations["residuals.png"].startswith(f"{url}/#/experiments/")
        query = {"run_uuid": view.run.run_id, "path": "plots/residuals.png"}
        assert requests.get(f"{url}/get-artifact", query).content == view.plots["residuals.png"]

        project.write_file("new.csv", "x\n0\n")
        line = harness.predict("line", "new.csv").prediction
        assert abs(line[0]) < 2  # y = 3x with noise
        assert harness.export("line", refit=True, register="line").uri == "models:/line/1"
        assert project.client.get_model_version("line", "1").run_id == view.run.run_id
