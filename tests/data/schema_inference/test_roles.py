import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import ROWS, get_role, load_columns

RANDOM = np.random.default_rng(1)
DATES = pd.date_range("2020-01-01", periods=200)


@pytest.mark.parametrize(
    ("name", "cells", "expected_role"),
    [
        ("a", ROWS + 1, "id"),
        ("a", RANDOM.permutation(200) + 5_000, "id"),
        ("a", [f"{row:x}-q" for row in ROWS], "id"),
        ("CustomerId", RANDOM.integers(10**7, 10**8, 200), "id"),
        ("a", [f"it was the {row}th best" for row in ROWS], "text"),
        ("a", 3, "dropped"),
        ("a", None, "dropped"),
        ("salary", RANDOM.integers(10**4, 10**6, 200), "number"),
        ("paid", RANDOM.integers(0, 500, 200), "number"),
        ("hour", ROWS % 24, "number"),
        ("year", ROWS + 1800, "number"),
        ("a", [f"{row / 4}%" for row in ROWS], "number"),
        ("a", pd.to_timedelta(ROWS / 7, "s"), "number"),
        ("a", [f"{value}kg" for value in ROWS % 77], "number"),
        ("a", [f"{value},000 mi." for value in ROWS % 77 + 1], "number"),
        ("a", [f"Rs. {value}" for value in ROWS % 77], "number"),
        ("a", ["0", "1", "2", "3+"] * 50, "category"),
        ("ZipCode", [98101, 98052] * 100, "category"),
        ("a", [f"Lot {value}" for value in ROWS % 7], "category"),
        ("a", [f"{value}A" for value in ROWS % 7], "category"),
        ("a", ["02134", "10001"] * 100, "category"),
        ("a", ["x", None] * 100, "category"),
        ("a", pd.Categorical(ROWS % 3), "category"),
        ("term", ["6 months", "1 year"] * 100, "category"),
        ("a", DATES.tz_localize("Europe/Oslo"), "date"),
        ("a", DATES.strftime("%d %b %Y"), "date"),
        ("a", DATES.strftime("%m/%d/%y %I:%M %p"), "date"),
        ("at", pd.date_range("2020", periods=200, freq="7min").strftime("%H:%M"), "date"),
    ],
    ids=range(28),
)
def test_role_inference(name, cells, expected_role):
    assert get_role(load_columns({name: cells}), name) == expected_role


def test_often_missing_category_gets_blank_level():
    alley = load_columns({"alley": ["NA", "NA", "Gravel", "Paved"] * 50}).features["alley"]

    assert alley.value_counts().to_dict() == {"(blank)": 100, "Gravel": 50, "Paved": 50}


@pytest.mark.parametrize(
    ("config", "expected_names"),
    [
        ({"features": ["constant", "id"]}, ["id", "constant"]),
        ({"keep": "id", "drop": "x"}, ["z", "id"]),
    ],
)
def test_required_columns_stay_features(config, expected_names):
    assert list(load_columns({"id": ROWS, "constant": 1}, **config).features) == expected_names


@pytest.mark.parametrize("value", [1, "x"])
@pytest.mark.parametrize("key", ["features", "keep"])
def test_required_checkbox_keeps_blank_level(value, key):
    columns = {"checked": [value, None] * 100}

    dataset = load_columns(columns, **{key: ["x", "z", "checked"]})

    assert dataset.digest == load_columns(columns).digest


@pytest.mark.parametrize(
    ("config", "expected_names"),
    [({}, ["x", "z", "town"]), ({"keep": "host_url"}, ["x", "z", "host_url", "town"])],
)
def test_id_alias_is_excluded_unless_required(config, expected_names):
    hosts = np.random.default_rng(0).integers(0, 60, 200)
    columns = {
        "host_id": hosts + 5_000,
        "host_url": [f"example.com/{host}" for host in hosts],
        "town": [f"town{host // 4}" for host in hosts],
    }

    assert list(load_columns(columns, **config).features) == expected_names
