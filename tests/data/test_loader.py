import numpy as np
import pandas as pd
import pytest

from harness.data import load_dataset
from tests.data.helpers import ROWS, expect_input_error, load_columns


def test_names_match_case_insensitively():
    dataset = load_columns(target="Y", positive="no", drop="X")

    assert dataset.digest == load_columns(positive="No", drop="x").digest


def test_exact_name_takes_precedence():
    dataset = load_columns({"X": np.random.default_rng(1).normal(size=200)}, drop="X")

    assert list(dataset.features) == ["x", "z"]


@pytest.mark.parametrize("rows", [[1, 9], "1:9"])
def test_row_slice_skips_unlabelled_rows(rows):
    dataset = load_columns({"y": ["a", "b", None, "a"] * 50, "w": ROWS}, rows=rows, weight="w")

    assert dataset.source_rows.tolist() == [1, 3, 4, 5, 7, 8]
    assert dataset.weight.tolist() == [1, 3, 4, 5, 7, 8]
    assert "Left out 2 row(s)" in dataset.notes[0]
    assert dataset.non_features.index.equals(dataset.features.index)


def test_input_frame_is_not_modified():
    frame = pd.DataFrame({0: ["1", " ", "3"], ("a", 1): [1.5, 2, 0], 7: list("uvu")}, [5, 5, 2])
    original = frame.copy()

    dataset = load_dataset({"target": 7}, frame)

    pd.testing.assert_frame_equal(frame, original)
    assert dataset.target == "7"
    assert dataset.features.shape == (3, 2)


@pytest.mark.parametrize(
    ("config", "code", "detail"),
    [
        ({"target": "yy"}, "unknown-column", "Did you mean 'y'"),
        ({"feature": ["x"]}, "unknown-key", "Did you mean 'features'"),
        ({"task": "regression"}, "invalid-cell", "column 'y'"),
        ({"rows": [500, 600]}, "too-few-rows", "0 of its 200"),
        ({"positive": "Yess"}, "unknown-class", "Did you mean 'Yes'"),
        ({"features": ["x", "y"]}, "conflicting-options", "'y'"),
        ({"drop": ["x", "z"]}, "no-features", "'x'.*'z'"),
        ({"target": None, "task": "regression"}, "missing-target", "dataset.target"),
        ({"weight": "x"}, "missing-row-value", "dataset.weight.*'x'"),
    ],
)
def test_invalid_config_raises(config, code, detail):
    with expect_input_error(code, detail):
        load_columns(**config)


@pytest.mark.parametrize(
    ("columns", "config", "code", "detail"),
    [
        (
            {"day": [0] * 4 + [*range(20220601, 20220629)] * 7},
            {},
            "invalid-cell",
            "row 0.*'0'.*stray_values",
        ),
        (
            {"use": ["0 km/kg", *(f"{row % 90} kmpl" for row in ROWS[1:])]},
            {},
            "invalid-cell",
            "row 0: .*'0 km/kg'",
        ),
        ({"y": "a"}, {}, "constant-target", "'a'"),
        ({"y": [f"n{row}" for row in ROWS]}, {}, "too-many-classes", "200 classes"),
        ({"g": [None, "a"] * 100}, {"groups": "g"}, "missing-row-value", "row 0.*100 row"),
        ({"t": ["a", "b"] * 100}, {"time": "t"}, "invalid-cell", "'a'.*date"),
        ({"t": ["a", "b"] * 100}, {"angles": "t"}, "invalid-cell", "'a'.*number"),
    ],
)
def test_invalid_column_raises(columns, config, code, detail):
    with expect_input_error(code, detail):
        load_columns(columns, **config)
