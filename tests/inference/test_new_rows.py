"""`predict` and a model served by stock MLflow parse new rows equally, row by row."""

import io
import json
import re

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations

import harness
from harness.core.errors import InputError

pytestmark = pytest.mark.slow


ROW = {
    "amount": "12500",
    "count": "2000",
    "rate": "12%",
    "day": "2021-12-01",
    "when": "2021-07-03 06:00",
    "took": "1h 30m",
    "version": "3.10",
    "shop": "S1",
}


@pytest.fixture(scope="module")
def model(session_project):
    rng = np.random.default_rng(0)
    row_count = 900
    timestamps = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(0, 9e5, 2 * row_count), "min")
    table = {
        "amount": [f"{n:,}".replace(",", ".") for n in rng.integers(1_000, 30_000, row_count)],
        "count": rng.integers(0, 30_000, row_count),
        "rate": [f"{n}%" for n in rng.integers(1, 30, row_count)],
        "day": timestamps[:row_count].strftime("%d/%m/%Y"),
        "when": timestamps[row_count:].strftime("%F %T"),
        "took": [f"{n // 60}h {n % 60}m" for n in rng.integers(1, 600, row_count)],
        "version": rng.choice(["3.1", "3.9", "3.10"], row_count),
        "shop": [f"S{n % 300}" for n in range(row_count)],
        "y": rng.normal(size=row_count),
    }
    pd.DataFrame(table).to_csv(
        session_project.directory / "formatted.csv", sep=";", decimal=",", index=False
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(session_project.directory)
        overrides = ["algorithm=ridge", "split=none", "plots=none", "dataset.keep=[shop]"]
        overrides += ["dataset.decimal=comma"]
        (run,) = harness.run(overrides, data="formatted.csv", target="y", quiet=True).runs
        harness.export(run.run_id, out="formatted-model")
    return run.run_id, mlflow.pyfunc.load_model(str(session_project.directory / "formatted-model"))


@pytest.fixture
def predict_cells(model, sample_project, tmp_path):
    """A function that predicts variants of `ROW` both ways, or returns None if both fail."""
    run_id, pyfunc_model = model

    def predict_with_both(name, *cells):
        text = pd.DataFrame([{**ROW, name: cell} for cell in cells]).to_csv(index=False)
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        request = text, "text/csv", pyfunc_model, pyfunc_model.metadata.get_input_schema()
        try:
            predictions = harness.predict(run_id, tmp_path / "new.csv").prediction.tolist()
        except InputError:
            with pytest.raises(mlflow.MlflowException):
                invocations(*request)
            return None
        assert json.loads(invocations(*request).response)["predictions"] == pytest.approx(
            predictions
        )
        return predictions

    return predict_with_both


@pytest.mark.parametrize(
    ("name", "equivalents", "other"),
    [
        ("amount", ["12.500", "12500", "€12.500,0"], "12,5"),
        ("count", ["2000", "2,000", "\uff12000"], "2500"),
        ("count", ["", "-999"], "999"),
        ("rate", ["12%", "12"], "0.5%"),
        ("day", ["01/12/2021", "2021-12-01", "1 Dec 2021", "20211201"], "12/01/2021"),
        ("day", ["", "31/12/9999"], "13/01/2021"),
        ("took", ["1h 30m", "01:30:00", "90 min"], "1h"),
        ("version", ["3.10"], "3.1"),
    ],
)
def test_rows_are_parsed_independently(predict_cells, name, equivalents, other):
    single_predictions = [predict_cells(name, cell)[0] for cell in (*equivalents, other)]
    assert predict_cells(name, *equivalents, other) == pytest.approx(single_predictions)
    assert single_predictions[:-1] == pytest.approx(single_predictions[:1] * len(equivalents))
    assert single_predictions[-1] != pytest.approx(single_predictions[0])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("rate", ["0.12"]),
        ("count", ["12.345"]),
        ("count", ["1,234", "2,5"]),
        ("day", ["01/12/2021", "06/13/2021"]),
        ("when", ["2021-07-03 06:00:00-07:00"]),
        ("when", ["03/04/2021", "13/04/2021"]),
        ("took", ["90"]),
    ],
)
def test_ambiguous_values_are_rejected(predict_cells, name, cells):
    assert predict_cells(name, *cells) is None


@pytest.mark.parametrize(
    ("name", "cell", "meanings"),
    [
        ("when", "03/04/2021", ["2021-04-03", "2021-03-04"]),
        ("day", "06/13/2021", ["2021-06-13"]),
        ("count", "12.345", ["12.3450001", "12345"]),
        ("count", "many", [""]),
    ],
)
def test_suggested_overrides_resolve_ambiguity(
    model, predict_cells, run_cli, tmp_path, name, cell, meanings
):
    expected = predict_cells(name, *meanings)
    assert predict_cells(name, cell) is None
    arguments = "predict", model[0], tmp_path / "new.csv"
    hints = re.findall(r"dataset\.\w+=\w+", run_cli(*arguments, expect=2).err)
    actual = [pd.read_csv(io.StringIO(run_cli(*arguments, hint).out)).iloc[0, -1] for hint in hints]
    assert actual == pytest.approx(expected)


def test_unseen_categories_are_counted(predict_cells, capsys):
    predict_cells("shop", "NEW", "NEW", "NEWER", *(f"S{n}" for n in range(300)))
    output = capsys.readouterr().err
    assert "'shop' has a category that the model never saw in 3 row(s): 'NEW', 'NEWER'." in output


def test_ambiguous_decimal_requires_override(sample_project, tmp_path):
    (tmp_path / "new.csv").write_text("age;spend;plan\n30;1.200;max\n")
    with pytest.raises(InputError, match=r"line 2.*dataset\.decimal=comma"):
        harness.predict(sample_project.get_run_id("churn"), tmp_path / "new.csv")
    with_override = harness.predict(
        sample_project.get_run_id("churn"), tmp_path / "new.csv", ["dataset.decimal=comma"]
    )
    plain = pd.DataFrame({"age": [30], "spend": [1200], "plan": ["max"]})
    pd.testing.assert_frame_equal(
        with_override, harness.predict(sample_project.get_run_id("churn"), plain)
    )


@pytest.mark.parametrize("overrides", ["algorithm=dummy,ridge", "algorithm=dummy metric=rmse"])
def test_regression_settings_determine_task(sample_project, overrides):
    table = sample_project.customers.assign(stars=np.arange(200) % 5 + 1)
    runs = harness.run(
        [*overrides.split(), "name=stars", "plots=none"], data=table, target="stars"
    ).runs
    assert {(run.task, run.settings["dataset.task"]) for run in runs} == {("regression",) * 2}
