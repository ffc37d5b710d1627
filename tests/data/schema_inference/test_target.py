import numpy as np
import pandas as pd
import pytest

from harness.data import load_dataset, make_splits
from tests.data.helpers import ROWS, expect_input_error, index_findings, load_columns

RETURNS = np.random.default_rng(0).normal(5, 4, 200).round(3)


def insert_code(values, code):
    return np.where(ROWS % 20 == 7, code, values)


@pytest.mark.parametrize("code", [-100, -99, -200, 99, 999])
def test_ambiguous_target_code_raises(code):
    with expect_input_error("ambiguous-target-value") as error:
        load_columns({"y": insert_code(RETURNS, code)})

    assert "dataset.missing_codes=false" in str(error.value)
    assert f"dataset.na_values=[{code}]" in str(error.value)


@pytest.mark.parametrize(
    ("config", "expected_count"),
    [({"missing_codes": False}, 200), ({"na_values": [-100]}, 190), ({"missing_codes": True}, 190)],
)
def test_ambiguous_target_code_follows_setting(config, expected_count):
    assert len(load_columns({"y": insert_code(RETURNS, -100)}, **config).y) == expected_count


def test_target_code_also_in_features_is_missing():
    columns = {name: np.roll(insert_code(RETURNS, -200), ord(name)) for name in "xyz"}

    assert len(load_columns(columns).y) == 190


def test_total_loss_also_in_features_raises():
    with expect_input_error("ambiguous-target-value"):
        load_columns({name: np.roll(insert_code(RETURNS, -100), ord(name)) for name in "xyz"})


@pytest.mark.parametrize("values", [[123456.7], [-5000.5], [4000.5, 123456.7]])
def test_target_outliers_are_reported_and_retained(values):
    y = RETURNS.copy()
    y[123 : 123 + len(values)] = values
    dataset = load_columns({"y": y})
    finding = index_findings(dataset)["target-outlier"]

    assert len(dataset.y) == 200
    assert sorted(finding.value) == list(range(123, 123 + len(values)))
    assert f"{values[0]} (the DataFrame, row 123)" in finding.message


@pytest.mark.parametrize("y", [RETURNS, np.exp(RETURNS / 3), np.where(ROWS % 10, 0, RETURNS**2)])
def test_skewed_target_has_no_outliers(y):
    assert "target-outlier" not in index_findings(load_columns({"y": y}))


@pytest.mark.parametrize("split_config", [{}, {"method": "holdout"}])
def test_class_absent_from_test_file_is_not_rare(split_config):
    table = pd.DataFrame({"x": RETURNS, "y": np.array([*"abz"])[ROWS % 3]})
    config = {"target": "y", "test": True}
    dataset = load_dataset(config, table[:150], test_frame=table[150:].query("y != 'z'"))

    findings = make_splits(dataset, split_config).findings

    assert [(finding.code, finding.value) for finding in findings] == [("untested-class", ["z"])]


def test_test_rows_keep_ambiguous_target_values():
    table = pd.DataFrame({"x": insert_code(RETURNS[::-1], -100), "y": RETURNS})
    test_table = pd.DataFrame({"x": 1.0, "y": [-100, -99, -9999, 9.97e36]})

    dataset = load_dataset({"target": "y", "test": True}, table, test_frame=test_table)

    assert dataset.y[200:].tolist() == [-100, -99]


@pytest.mark.parametrize(
    ("labels", "config", "expected_classes", "expected_positive_index"),
    [
        (["Yes", "Yes", "Yes", "No"], {}, ("No", "Yes"), 1),
        (["Yes", "No"], {"positive": False}, ("No", "Yes"), 0),
        (["bad", "good", "good", "good"], {}, ("bad", "good"), 0),
        ([True, False], {}, (False, True), 1),
        (["1.0", "0"], {"positive": 0}, (0, 1), 0),
        (["a", "b", "c", "d"], {"positive": "b"}, ("b", "not b"), 0),
        (["Yes", "No", "Maybe", "No"], {"classes": [True, False]}, ("No", "Yes"), 1),
        (["None", "Mild", "Bad", "Bad"], {}, ("Bad", "Mild", "None"), None),
        (["10mg", "20mg", "40mg", "10mg"], {}, ("10mg", "20mg", "40mg"), None),
        ([10, 9, 2, 2], {}, (2, 9, 10), None),
    ],
)
def test_class_encoding(labels, config, expected_classes, expected_positive_index):
    dataset = load_columns({"y": labels * (200 // len(labels))}, **config)

    assert dataset.classes == expected_classes
    assert list(map(type, dataset.classes)) == list(map(type, expected_classes))
    assert dataset.positive_index == expected_positive_index


def test_one_vs_rest_encodes_positive_rows():
    dataset = load_columns({"y": list("abcd") * 50}, positive="b")

    np.testing.assert_array_equal(dataset.y == dataset.positive_index, ROWS % 4 == 1)


@pytest.mark.parametrize(
    ("y", "expected_task", "other_task"),
    [(ROWS % 6 + 3, "regression", "classification"), (ROWS % 3, "classification", "regression")],
)
def test_integer_target_notes_working_override(y, expected_task, other_task):
    dataset = load_columns({"y": y})

    assert dataset.task == expected_task
    assert f"dataset.task={other_task}" in dataset.notes[0]
    assert load_columns({"y": y}, task=other_task).task == other_task
