from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

import harness
from harness.inference.refit import Replay
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store
from tests.support.error_codes import raises_code

pytestmark = pytest.mark.slow


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def remove_predictions(run):
    """Return `run` as version 0.1 stored it."""
    return replace(run, metadata=replace(run.metadata, targets_file=None))


def test_show_draws_missing_plots_once(sample_project, run_cli, monkeypatch):
    run = sample_project.get_runs("churn")[0]
    before = read_files(sample_project.get_artifact_directory(run.run_id))
    logged = sample_project.client.get_run(run.run_id).data

    output = run_cli("show", "churn").out

    plots = {Path(line.strip()) for line in output.splitlines() if "/plots/" in line}
    assert {"roc", "coefficients", "confusion_matrix"} <= {plot.stem for plot in plots}
    after = read_files(sample_project.get_artifact_directory(run.run_id))
    assert plots <= after.keys()
    assert before.items() <= after.items()
    assert sample_project.client.get_run(run.run_id).data.metrics == logged.metrics
    for text in ("max_iter: 1000", f"{run.metrics['test_roc_auc']:.4f}", "plan=basic"):
        assert text in output
    assert f"harness run --from {run.run_id}" in output
    monkeypatch.delattr(Replay, "fit_with_all_plots")
    assert run_cli("show", run.run_id).out == output


def test_show_rows_match_sklearn_predictions(sample_project, run_cli, reference_pipeline, tmp_path):
    customers = sample_project.customers
    train, test = train_test_split(
        customers, test_size=0.2, random_state=0, stratify=customers.churn
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    expected = np.empty(len(customers))
    out_of_fold = cross_val_predict(
        reference_pipeline, train, train.churn, cv=folds, method="predict_proba"
    )
    expected[train.index] = out_of_fold[:, 1]
    expected[test.index] = reference_pipeline.fit(train, train.churn).predict_proba(test)[:, 1]

    run_cli("show", sample_project.get_run_id("churn"), "--rows", tmp_path / "rows.csv")

    rows = pd.read_csv(tmp_path / "rows.csv", dtype={"customer_id": str})
    assert list(rows.row) == list(customers.index)
    assert rows[["customer_id", "churn"]].equals(customers[["customer_id", "churn"]])
    assert set(rows.index[rows.split == "test"]) == set(test.index)
    np.testing.assert_allclose(rows.probability_Yes, expected, atol=1e-8)
    assert list(rows.prediction == "Yes") == list(expected > 0.5)


def test_show_rows_skip_training_rows(sample_project):
    rows = harness.show(sample_project.get_run_id("custom"), rows=True).rows
    assert rows.split.value_counts().to_dict() == {"train": 160, "test": 40}
    assert list(rows.prediction.isna()) == list(rows.split == "train")


def test_show_rows_protects_input_file(sample_project, run_cli):
    run_cli("show", sample_project.get_run_id("churn"), "--rows", "customers.csv", expect=2)
    assert list(pd.read_csv("customers.csv")) == list(sample_project.customers)


def test_show_cluster_profiles_use_original_units(sample_project):
    view = harness.show(sample_project.get_run_id("segments"), rows=True)
    members = sample_project.customers.groupby(view.rows.cluster)
    np.testing.assert_allclose(view.profiles[["age", "spend"]], members[["age", "spend"]].mean())
    assert list(view.profiles.rows) == view.fitted_values["cluster_sizes"]
    assert list(view.profiles.plan) == [plans.mode()[0] for _, plans in members.plan]
    assert f"{view.profiles.spend[0]:.2f}" in repr(view)


@pytest.mark.parametrize(
    ("file", "change", "reason"),
    [
        ("customers.csv", (",plus", ",max"), "the data changed"),
        ("customers.csv", (), "customers.csv"),
        ("squash_helper.py", ("tanh", "sin"), "the module squash_helper changed"),
        ("squashing.py", (), "squashing"),
    ],
)
def test_show_changed_inputs_skip_refit(
    sample_project, run_cli, edit_file, tmp_path, file, change, reason
):
    run_id = sample_project.get_run_id("custom")
    with open_store(StoreLocation.find()) as store:  # simulates plots=none
        store.update_run(replace(store.find_run(run_id), plots=()))
    before = read_files(sample_project.get_artifact_directory(run_id))
    edit_file(sample_project.directory / file, *change)

    view = harness.show(run_id)

    assert reason in view.notes[0]
    assert "coefficients" in view.fitted_values
    assert reason in run_cli("show", run_id, "--rows", tmp_path / "rows.csv").err
    assert "customer_id" not in pd.read_csv(tmp_path / "rows.csv")
    assert reason in run_cli("export", run_id, "--refit", expect=2).err
    assert read_files(sample_project.get_artifact_directory(run_id)) == before


def test_show_rejects_unreproducible_refit(sample_project):
    view = harness.show(sample_project.get_run_id("erratic"))
    assert not view.plots
    assert not view.fitted_values
    assert "random and not seeded" in view.notes[0]
    with open_store(StoreLocation.find()) as store:
        store.update_run(remove_predictions(view.run))
    with raises_code("refit-score-mismatch", "not seeded"):
        harness.show(sample_project.get_run_id("erratic"), rows=True)


def test_refit_verifies_scores_after_upgrade(sample_project):
    run = remove_predictions(sample_project.get_runs("headerless")[0])
    older = replace(
        run, fingerprint_inputs={**run.fingerprint_inputs, "scipy": "0.1"}, fingerprint="older"
    )
    with open_store(StoreLocation.find()) as store:
        store.update_run(older)
        assert len(harness.show(run.run_id, rows=True).rows) == 200
        store.update_run(replace(older, fold_scores={"val_roc_auc": (0.1,) * 5}))
        for verb, flag in ((harness.show, "rows"), (harness.export, "refit")):
            with raises_code("refit-score-mismatch", r"scipy.* 0\.1"):
                verb(run.run_id, **{flag: True})


def test_show_failed_run_escapes_traceback(sample_project, run_cli):
    run_id = sample_project.get_runs("erratic")[1].run_id
    output = run_cli("show", run_id).out
    assert 'erratic.py", line' in output
    assert "no luck [red]<b>today" in output
    page = harness.show(run_id)._repr_html_()
    assert "&lt;b&gt;today" in page
    assert "<b>" not in page


def test_show_dataframe_run_requires_data(sample_project):
    frame = sample_project.customers[["age", "spend"]]
    overrides = ("algorithm=ridge", "artifacts=none", "split.test_size=0", "name=frame")
    harness.run(overrides, data={"mine": frame}, target="spend", quiet=True)
    assert "pass it again as data=" in harness.show("frame").notes[0]
    assert "the data changed" in harness.show("frame", data=frame[1:]).notes[0]

    np.random.seed(1)
    view = harness.show("frame", data=frame)

    assert np.random.rand() == np.random.RandomState(1).rand()
    assert not view.notes
    assert "residuals.png" in view.plots
    assert "age" in repr(view)
    assert view._repr_html_().count("data:image/png") == len(view.plots)
    assert harness.show("frame", data=frame, rows=True).rows.prediction.notna().all()
