"""The blend, from a sweep to its exported model."""

import subprocess
import sys

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

import harness
from harness.core.errors import InputError
from tests.support.jobs import make_plan
from tests.support.mixed_table import INDEPENDENT, MIXED_TABLE, NOISE

pytestmark = pytest.mark.slow

QUICK = ("plots=none", "dataset.groups=null", "dataset.time=null", "recommend=best")


def make_table(row_count=400, seed=0):
    """Return a target with a linear term, which trees fit badly, and a step, which lines do."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 5)), columns=list("abcde"))
    step = 4 * (table.a.abs() > 0.7)
    return table.assign(y=table[list("bcde")].sum(axis=1) + step + rng.normal(0, 0.3, row_count))


def run_sweep(*overrides, data="t.csv", **options):
    return harness.run(*overrides, data=data, target="y", quiet=True, **options)


def get_blend_run(sweep):
    (run,) = [run for run in sweep.runs if run.algorithm == "blend"]
    assert run.error is None, run.error
    return run


def export_model(run, output_directory, **options):
    harness.export(run.run_id, out=output_directory, quiet=True, **options)
    return mlflow.sklearn.load_model(str(output_directory))


def test_best_blend_recommended_reused_and_refitted(project, tmp_path):
    make_table(1000).to_csv("t.csv", index=False)
    new_rows = make_table(2000, seed=1)
    overrides = ("algorithm=ridge,tree,blend", "algorithm.max_depth=3", "plots=none")

    sweep = run_sweep(*overrides)
    blend = get_blend_run(sweep)
    assert sweep.verdicts[0].recommended == blend.run_id, str(sweep)
    assert set(blend.metadata.blend.weights) == {"ridge", "tree max_depth=3"}
    assert "The best single model is" in " ".join(str(sweep).split())
    predictions = export_model(blend, tmp_path / "stored").predict(new_rows)
    r2 = 1 - np.mean((predictions - new_rows.y) ** 2) / new_rows.y.var()
    assert r2 == pytest.approx(blend.metrics["val_r2"], abs=0.06)
    assert run_sweep(*overrides).ran == 0

    unstored = get_blend_run(run_sweep(*overrides, "artifacts=none", "name=b"))
    assert not unstored.has_model
    rebuilt = export_model(unstored, tmp_path / "rebuilt")
    np.testing.assert_allclose(rebuilt.predict(new_rows), predictions)

    refit_predictions = export_model(blend, tmp_path / "refit", refit=True).predict(new_rows)
    assert not np.allclose(refit_predictions, predictions)
    assert np.corrcoef(refit_predictions, new_rows.y)[0, 1] > 0.8

    repeated = get_blend_run(harness.run(from_run=blend.run_id, force=True, quiet=True))
    assert repeated.fold_scores["val_r2"] == blend.fold_scores["val_r2"]


def test_blend_random_labels_scores_chance(project):
    """Weights selected on the rows that score them would overfit among so many members."""
    table = MIXED_TABLE[["town", "unit", "colour", "size"]].assign(y=NOISE > 0)[:300]

    sweep = run_sweep(
        "algorithm=tree,knn,lightgbm,blend",
        "grid.tree.max_depth=range(1,13)",
        "grid.tree.splitter=random",
        "grid.knn.n_neighbors=range(1,13)",
        "artifacts=none",
        *INDEPENDENT,
        data=table,
    )

    blend = get_blend_run(sweep)
    best_member_score = max(run.metrics["val_roc_auc"] for run in sweep.runs if run is not blend)
    assert abs(blend.metrics["val_roc_auc"] - 0.5) < 0.08
    assert blend.metrics["val_roc_auc"] < best_member_score
    assert sweep.verdicts[0].recommended != blend.run_id


@pytest.mark.parametrize("class_count", [2, 3])
def test_exported_blend_reproduces_test_scores(project, tmp_path, class_count):
    """The members include an SVM without probabilities, a booster and a kernel machine."""
    table = make_table(360)
    table["y"] = pd.qcut(table.y, class_count, ["bad", "good", "fair"][:class_count]).astype(str)
    table["note"] = [
        f"{town} came to {label} on the road"
        for town, label in zip(MIXED_TABLE.town[:360], table.y[::-1], strict=True)
    ]
    test = table[260:]
    table[:260].to_csv("t.csv", index=False)
    test.to_csv("new.csv", index=False)
    sweep = run_sweep(
        "algorithm=svm,logistic,lightgbm,kernel_machine,blend",
        "algorithm.n_estimators=20",
        "dataset.text=[note]",
        *QUICK,
        test="new.csv",
    )
    blend = get_blend_run(sweep)

    model = export_model(blend, tmp_path / "model")

    probabilities = model.predict_proba(test)
    assert log_loss(test.y, probabilities) == pytest.approx(blend.metrics["test_log_loss"])
    batched = model.predict_proba(pd.concat([test] * 60))  # in blocks, on several threads
    np.testing.assert_allclose(batched, np.tile(probabilities, (60, 1)), atol=1e-4)
    if class_count == 2:
        auc = roc_auc_score(test.y, probabilities[:, 1])
        assert auc == pytest.approx(blend.metrics["test_roc_auc"])
        assert auc > 0.8
        code = (
            "import sys; sys.modules['harness'] = None; import mlflow, pandas; "
            "print(*mlflow.pyfunc.load_model('model').predict(pandas.read_csv('new.csv')))"
        )
        output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
        assert output.split() == list(model.predict(test))


def test_blend_clips_extrapolating_member(project, tmp_path):
    table = make_table()
    sweep = run_sweep(
        "algorithm=polynomial,random_forest,blend",
        "algorithm.n_estimators=20",
        "algorithm.degree=2",
        *QUICK,
        data=table,
    )
    blend = get_blend_run(sweep)

    predictions = export_model(blend, tmp_path / "model").predict(table[:5].assign(a=1000.0))

    assert blend.metadata.blend.weights["polynomial degree=2"] > 0.2
    assert np.abs(predictions).max() < 2 * table.y.abs().max()


@pytest.mark.parametrize("threshold", ["auto", "tune", 0.2])
def test_blend_refit_keeps_threshold(project, tmp_path, threshold):
    table = make_table(600)
    table["y"] = table.b + np.random.default_rng(2).normal(0, 1.2, 600) > 2
    table.to_csv("t.csv", index=False)
    overrides = ("algorithm=logistic,naive_bayes,blend", f"threshold={threshold}", "artifacts=none")
    blend = get_blend_run(run_sweep(*overrides, *QUICK))

    model = export_model(blend, tmp_path / "model")

    expected = model.predict_proba(table)[:, 1] >= blend.metadata.effective_threshold
    assert blend.metadata.threshold < 0.4
    assert (model.predict(table) == expected).all()


@pytest.mark.parametrize(
    ("overrides", "expected_reason"),
    [
        (["algorithm=knn,blend"], "needs two other jobs"),
        (["algorithm=knn,svm,blend", "split=holdout"], "needs folds"),
    ],
)
def test_impossible_blend_skipped(overrides, expected_reason):
    (reason,) = make_plan(*overrides).plan.skipped_counts

    assert expected_reason in reason


def test_blend_alone_adds_default_members():
    assert {"blend", "knn", "tree"} <= {job.algorithm for job in make_plan("algorithm=blend").jobs}


def test_blend_unknown_parameter_raises():
    with pytest.raises(InputError, match="'C'"):
        make_plan("algorithm=knn,tree,blend", "grid.blend.C=1")


def test_float32_refit_verifies_on_more_threads(project):
    make_table(2500).to_csv("t.csv", index=False)
    sweep = run_sweep(
        "algorithm=kernel_machine,mlp_ensemble",
        "algorithm.width=256",
        "algorithm.n_networks=1",
        "algorithm.max_epochs=10",
        "split=holdout",
        "artifacts=none",
        *QUICK,
    )

    with threadpool_limits(2):
        predictions = [harness.predict(run.run_id, "t.csv", quiet=True) for run in sweep.runs]

    assert [len(table) for table in predictions] == [2500, 2500]
