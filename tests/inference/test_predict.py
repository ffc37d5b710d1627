import io
import platform
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

import harness
from harness.inference import prediction

pytestmark = pytest.mark.slow


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"customer_id": str})


def test_predict_matches_sklearn_pipeline(sample_project, run_cli, reference_pipeline, tmp_path):
    run_id = sample_project.get_run_id("churn")
    customers = sample_project.customers
    train, _ = train_test_split(customers, test_size=0.2, random_state=0, stratify=customers.churn)
    reference_pipeline.fit(train, train.churn)
    new = customers.sample(50, replace=True, random_state=1)
    new.to_csv(tmp_path / "new.csv", index=False)

    output = run_cli("predict", "churn", tmp_path / "new.csv")

    predictions = parse_csv(output.out)
    assert run_id in output.err
    assert list(predictions) == ["customer_id", "prediction", "probability_No", "probability_Yes"]
    assert list(predictions.customer_id) == list(new.customer_id)
    assert list(predictions.prediction) == list(reference_pipeline.predict(new))
    np.testing.assert_allclose(
        predictions.iloc[:, 2:], reference_pipeline.predict_proba(new), atol=1e-8
    )


WRITERS = {
    "semicolons.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "utf16.tsv": lambda table, path: table.to_csv(
        path, index=False, sep="\t", encoding="utf-16", na_rep="?"
    ),
    "no-target.csv": lambda table, path: table.drop(columns="churn").to_csv(path, index=False),
    "reordered.csv": lambda table, path: (
        table.iloc[:, ::-1].assign(extra="x").to_csv(path, index=False)
    ),
    "no-header.csv": lambda table, path: table.to_csv(path, index=False, header=False),
    "neither.csv": lambda table, path: table.drop(columns="churn").to_csv(
        path, index=False, header=False, sep=";", decimal=","
    ),
    "new.csv.gz": lambda table, path: table.to_csv(path, index=False),
    "new.parquet": lambda table, path: table.to_parquet(path),
    "new.xlsx": lambda table, path: table.to_excel(path, index=False),
    "new.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 2), slice(2, 3), slice(0, 30)])
def test_predict_file_formats_match_dataframe(sample_project, tmp_path, rows):
    run_id = sample_project.get_run_id("churn")
    table = sample_project.customers[rows].reset_index(drop=True)
    expected = harness.predict(run_id, table)
    for name, write in WRITERS.items():
        write(table, tmp_path / name)
        predictions = harness.predict(run_id, tmp_path / name)
        pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, obj=name)


@pytest.mark.parametrize(
    ("title", "separator", "encoding"),
    [("Export\n", ";", "cp1251"), ("", ",", "cp1251"), ("", ";", "utf-8"), ("", "\t", "utf-16")],
)
def test_predict_applies_compatible_dataset_options(
    sample_project, tmp_path, title, separator, encoding
):
    run_id = sample_project.get_run_id("legacy")
    file = tmp_path / "new.csv"
    file.write_text(
        title + sample_project.legacy.to_csv(index=False, sep=separator), encoding=encoding
    )
    fitted = harness.show(run_id, rows=True).rows
    np.testing.assert_allclose(harness.predict(run_id, file).prediction, fitted.prediction)


def test_predict_headerless_file_without_target(sample_project, tmp_path):
    run_id = sample_project.get_run_id("headerless")
    sample_project.customers[["age", "spend"]].to_csv(
        tmp_path / "new.csv", index=False, header=False
    )
    predictions = harness.predict(run_id, tmp_path / "new.csv")
    pd.testing.assert_frame_equal(predictions, harness.predict(run_id, "headerless.csv"))
    assert len(predictions) == len(sample_project.customers)


def test_predict_preserves_input_index(sample_project):
    frame = sample_project.customers.set_index("customer_id")
    before = frame.copy()
    predictions = harness.predict(sample_project.get_run_id("churn"), frame)
    assert predictions.index.equals(frame.index)
    assert "customer_id" not in predictions
    pd.testing.assert_frame_equal(frame, before)


def test_predict_batches_match_single_pass(sample_project, monkeypatch):
    rows = sample_project.customers.sample(2_500, replace=True, random_state=0)
    expected = harness.predict(sample_project.get_run_id("churn"), rows)
    monkeypatch.setattr(prediction, "MAX_BATCH_CELLS", 1)
    pd.testing.assert_frame_equal(
        harness.predict(sample_project.get_run_id("churn"), rows), expected
    )


@pytest.mark.parametrize(("index", "column"), [(0, "cluster"), (1, "component_2")])
def test_predict_unsupervised_matches_fit(sample_project, index, column):
    run_id = sample_project.get_runs("segments")[index].run_id
    fitted = harness.show(run_id, rows=True).rows
    np.testing.assert_allclose(harness.predict(run_id, "customers.csv")[column], fitted[column])


def test_model_bundles_threshold_and_code(sample_project, edit_file, monkeypatch):
    before = harness.predict(sample_project.get_run_id("custom"), sample_project.customers)
    assert list(before.prediction == "Yes") == list(before.probability_Yes >= 0.3)
    edit_file(sample_project.directory / "squash_helper.py", "np.tanh(X)", "X * 0")
    monkeypatch.syspath_prepend(sample_project.directory)
    edited = __import__("squash_helper")
    try:
        pd.testing.assert_frame_equal(harness.predict("custom", sample_project.customers), before)
        assert sys.modules["squash_helper"] is edited
    finally:
        del sys.modules["squash_helper"]


def test_predict_ignores_letter_case(sample_project, tmp_path, capsys):
    uppercase = sample_project.customers.assign(plan=sample_project.customers["plan"].str.upper())
    uppercase.rename(columns=lambda name: name.upper().replace("_", " ")).to_csv(
        tmp_path / "new.csv", index=False
    )
    predictions = harness.predict(sample_project.get_run_id("churn"), tmp_path / "new.csv")
    pd.testing.assert_frame_equal(
        predictions, harness.predict(sample_project.get_run_id("churn"), "customers.csv")
    )
    assert "never saw" not in capsys.readouterr().err


def test_predict_reports_unseen_category(sample_project, capsys):
    assert (
        len(
            harness.predict(
                sample_project.get_run_id("churn"), sample_project.customers.assign(plan="gold")
            )
        )
        == 200
    )
    assert "never saw in 200 row(s): 'gold'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("customer_id,spend\n1,2\n", "needs: 'age', 'plan'"),
        ("ages,spend,plan\n1,2,max\n", "Did you mean 'ages'?"),
        ("1,2\n3,4\n", "2 columns and no header"),
        ("age,spend,plan\n30,1,max\nold,2,max\n", "line 3: column 'age' holds 'old'"),
        ("age,spend,plan\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_predict_invalid_table_writes_nothing(sample_project, run_cli, tmp_path, text, message):
    new = tmp_path / "new.csv"
    out = tmp_path / "out.csv"
    new.write_text(text)
    assert (
        message
        in run_cli("predict", sample_project.get_run_id("churn"), new, "--out", out, expect=2).err
    )
    assert not out.exists()


def test_predict_protects_input_file(sample_project, run_cli, tmp_path):
    before = (sample_project.directory / "customers.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to(sample_project.directory / "customers.csv")
    for out in ("./customers.csv", tmp_path / "link.csv"):
        run_cli(
            "predict", sample_project.get_run_id("churn"), "customers.csv", "--out", out, expect=2
        )
    assert (sample_project.directory / "customers.csv").read_bytes() == before


def test_predict_escapes_formulas_in_csv(sample_project, run_cli, tmp_path):
    sample_project.customers[:2].assign(customer_id=["=1+1", "007"]).to_csv(
        tmp_path / "new.csv", index=False
    )
    arguments = ("predict", sample_project.get_run_id("churn"), tmp_path / "new.csv")
    assert list(parse_csv(run_cli(*arguments).out).customer_id) == ["'=1+1", "007"]
    run_cli(*arguments, "--out", tmp_path / "deep" / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "deep" / "out.parquet").customer_id) == ["=1+1", "007"]


@pytest.mark.parametrize(("index", "hint"), [(0, "harness run --from"), (1, "harness show")])
def test_predict_without_model_suggests_command(sample_project, run_cli, index, hint):
    run_id = sample_project.get_runs("erratic")[index].run_id
    assert f"{hint} {run_id}" in run_cli("predict", run_id, "customers.csv", expect=2).err


def test_predict_ignores_recorded_python_version(sample_project, edit_file):
    run_id = sample_project.get_run_id("churn")
    expected = harness.predict(run_id, "customers.csv")
    edit_file(
        sample_project.get_artifact_directory(run_id) / "model" / "MLmodel",
        platform.python_version(),
        "3.99.1",
    )

    assert harness.predict(run_id, "customers.csv").equals(expected)


@pytest.mark.parametrize(
    ("cell", "other_label", "rows"), [("(yes/no)", "No", 3), ("(yes/no)", "", 3), ("Yes", "No", 4)]
)
def test_predict_drops_target_unit_row(sample_project, tmp_path, cell, other_label, rows):
    text = f"age,spend,plan,churn\n,,,{cell}\n" + f"30,40,max,{other_label}\n" * 3
    (tmp_path / "new.csv").write_text(text)
    assert len(harness.predict(sample_project.get_run_id("churn"), tmp_path / "new.csv")) == rows
