import numpy as np
import pandas as pd
import pytest

from harness.data.schema_inference.missing_codes import infer_number_codes
from tests.data.helpers import ROWS, index_findings, load_columns, parse_new_columns

RANDOM = np.random.default_rng(0)
PRESSURE = RANDOM.normal(120, 15, 200).round(1)
CHANGE = RANDOM.normal(size=200).round(3)
AGE = RANDOM.integers(18, 90, 200)
RATING = RANDOM.integers(1, 6, 200)
DAYS = pd.Series(pd.date_range("2020-01-01", periods=200, freq="3D")).sample(frac=1, random_state=0)


def insert_codes(values, *codes):
    values = np.array(values, float)
    for offset, code in enumerate(codes):
        values[offset::17] = code
    return values


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (PRESSURE, [-999]),
        (PRESSURE, [-200]),
        (PRESSURE, [999.9]),
        (CHANGE, [-9999, 9999]),
        (CHANGE * 2_000, [-999]),
        (CHANGE, [-3.4e38]),
        (AGE, [-1]),
        (RATING, [97, 98, 99]),
        (RATING, [-9, -8, -7]),
        (ROWS % 2, [-99]),
    ],
)
def test_codes_are_detected(values, codes):
    assert infer_number_codes(insert_codes(values, *codes), is_target=False)["codes"] == codes


@pytest.mark.parametrize(
    "values",
    [
        insert_codes(AGE, 99),
        insert_codes(CHANGE, -1),
        ROWS % 3 - 1,
        ROWS % 20 - 9,
        ROWS % 7 * 100 - 300,
        np.minimum(RANDOM.lognormal(6, 1, 200), 999),
        insert_codes(RANDOM.choice([9, 19, 29, 49], 200), 999),
        RANDOM.lognormal(46, 2, 200),
    ],
    ids=["old", "change", "sign", "steps", "hundreds", "cap", "prices", "masses"],
)
def test_real_values_are_not_codes(values):
    assert "codes" not in infer_number_codes(values.astype(float), is_target=False)


def test_frequent_total_loss_is_real_target():
    assert "codes" not in infer_number_codes(np.where(ROWS % 2, PRESSURE, -100), is_target=True)


CODED_COLUMNS = {"a": insert_codes(PRESSURE, -999), "y": insert_codes(CHANGE[::-1], 0, -999)}


def test_codes_are_missing_and_reported():
    dataset = load_columns(CODED_COLUMNS)
    expected = load_columns(CODED_COLUMNS, na_values=[-999], missing_codes=False)
    finding = index_findings(dataset)["missing-code"]

    assert dataset.digest == expected.digest
    assert finding.value == {"codes": ["-999"], "cells": {"a": 12, "y": 12}}
    assert finding.undo == ("dataset.missing_codes=false",)


def test_disabled_detection_keeps_codes():
    dataset = load_columns(CODED_COLUMNS, missing_codes=False)

    assert dataset.y.min() == -999
    assert dataset.features["a"].min() == -999
    assert parse_new_columns(dataset, a=[-999])["a"].tolist() == [-999]


def test_negative_code_is_not_class():
    assert load_columns({"y": insert_codes(ROWS % 2, -999)}).classes == (0, 1)


def test_positive_code_may_be_class():
    dataset = load_columns({"y": insert_codes(ROWS % 2, 99)}, task="classification")

    assert dataset.classes == (0, 1, 99)


@pytest.mark.parametrize(
    ("date_format", "code"),
    [
        ("%Y-%m-%d", "9999-12-31"),
        ("%Y-%m-%d", "0001-01-01"),
        ("%Y-%m-%d", "0000-00-00"),
        ("%Y-%m-%d %H:%M:%S", "1970-01-01 00:00:00"),
        ("%d/%m/%Y", "31/12/9999"),
        ("%m/%d/%Y", "01/01/1900"),
        ("%Y%m%d", "99991231"),
    ],
)
def test_placeholder_dates_are_missing(date_format, code):
    dataset = load_columns({"end": DAYS.dt.strftime(date_format).where(ROWS % 9 > 0, code).array})

    assert dataset.digest == load_columns({"end": DAYS.where(ROWS % 9 > 0).array}).digest


def test_epoch_among_birth_dates_is_real():
    birth_dates = pd.date_range("1970-01-01", periods=200, freq="90D")

    assert load_columns({"born": birth_dates}).features["born"].notna().all()


def test_unseen_codes_in_new_rows_are_missing():
    dataset = load_columns({"a": PRESSURE, "b": insert_codes(AGE, -200), "end": DAYS.to_numpy()})

    parsed = parse_new_columns(
        dataset, a=[-999, -200, 99, 1234], end=["9999-12-31", "1900-01-01", "2031-01-01", None]
    )

    np.testing.assert_array_equal(parsed["a"], [np.nan, np.nan, 99, 1234])
    assert parsed["end"].isna().tolist() == [True, True, False, True]
