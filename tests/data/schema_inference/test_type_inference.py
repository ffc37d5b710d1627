import re

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import ROWS, expect_input_error, load_columns


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "firm": random.choice(["Shell", "Eni Group"], 300),
            "size": random.normal(50, 9, 300).round(1),
            "staff": random.integers(5, 90, 300),
            "y": random.choice(["no", "yes"], 300),
        }
    )


@pytest.mark.parametrize(
    ("variants", "canonical"),
    [
        (
            ["Yes", "No", "YES", "Yes", "no", "No", "Yes", "No"],
            ["Yes", "No", "Yes", "Yes", "No", "No", "Yes", "No"],
        ),
        (["OK", "OK", "ok", "Fail"], ["OK", "OK", "OK", "Fail"]),
        (["CA", "CA", "ca", "NY"], ["CA", "CA", "CA", "NY"]),
        (["TRUE"] * 3 + ["1"] + ["FALSE"] * 3 + ["0"], ["TRUE"] * 4 + ["FALSE"] * 4),
        (["Yes", "Yes", "Y", "No"], ["Yes", "Yes", "Yes", "No"]),
        (["Y", "N", "y", "Y"], ["Y", "N", "Y", "Y"]),
        ([">50K", "<=50K", ">50K.", ">50K"], [">50K", "<=50K", ">50K", ">50K"]),
        (["McKay", "MCKAY", "McKay", "Li"], ["McKay", "McKay", "McKay", "Li"]),
    ],
)
@pytest.mark.parametrize("name", ["y", "kind"])
def test_label_variants_merge_unless_categorical(variants, canonical, name):
    columns = {name: np.resize(variants, 200)}

    dataset = load_columns(columns)

    assert dataset.digest == load_columns({name: np.resize(canonical, 200)}).digest
    assert any("dataset.categorical" in note for note in dataset.notes)
    assert load_columns(columns, categorical=name).digest != dataset.digest


@pytest.mark.parametrize(
    "codes",
    [
        ["AA", "Aa", "aa", "AA"],
        ["AaBb", "AABb", "aabb", "AABB"],
        ["AAA", "AAa", "Aaa", "aaa"],
        list("TFNT"),
        ["Co", "CO"] * 2,
    ],
)
def test_case_sensitive_codes_stay_distinct(codes):
    assert set(load_columns({"gene": codes * 50}).features["gene"]) == set(codes)


@pytest.mark.parametrize("space", ["\u00a0", "\u00a0 ", "  "])
def test_whitespace_variants_merge(load_file, frame, space):
    text = frame.to_csv(index=False)

    assert load_file(text.replace(" ", space, 2)).digest == load_file(text).digest


def test_full_width_characters_equal_ascii(load_file, frame):
    to_full_width = {code: code + 0xFEE0 for code in range(0x21, 0x7F) if chr(code) != ","}
    lines = frame.to_csv(index=False).splitlines()
    expected = load_file("\n".join(lines))
    lines[1::4] = [line.translate(to_full_width) for line in lines[1::4]]

    assert load_file("\n".join(lines)).digest == expected.digest


@pytest.mark.parametrize(
    "format_minutes",
    [
        lambda minutes: str(pd.Timedelta(minutes=minutes)),
        lambda minutes: str(pd.Timedelta(minutes=minutes).to_pytimedelta()),
        lambda minutes: pd.Timedelta(minutes=minutes).isoformat(),
        lambda minutes: f"{minutes // 60}h {minutes % 60}m".removeprefix("0h ").removesuffix(" 0m"),
        lambda minutes: f"{minutes // 60} hours and {minutes % 60} mins",
        lambda minutes: f"{minutes // 60}h{minutes % 60:02d}",
        lambda minutes: f"{minutes // 60:02d}:{minutes % 60:02d}:00",
        lambda minutes: f"{minutes}:00",
    ],
)
def test_durations_parse_as_seconds(format_minutes):
    minutes = ROWS * 37 % 2_000 + 5

    dataset = load_columns({"took": list(map(format_minutes, minutes.tolist()))})

    np.testing.assert_array_equal(dataset.features["took"], minutes * 60)


def test_versions_stay_distinct(load_file):
    versions = ("3.1", "3.10", "3.9")
    text = "x,y\n" + "".join(f"{row % 7},{versions[row % 3]}\n" for row in range(60))

    assert load_file(text).classes == versions
    assert set(load_file(text, target="x").features["y"]) == set(versions)


def test_late_version_in_label_column_stays_distinct(load_file):
    text = "x,y\n" + "1,3.1\n2,4.5\n" * 150 + "3,3.10\n" * 2

    assert load_file(text, task="classification").classes == ("3.1", "3.10", "4.5")
    assert load_file(text, target="x", categorical="y").features["y"].nunique() == 3


def test_prices_with_trailing_zeros_are_numbers(load_file):
    prices = ("2.5", "2.50", "3.1", "3.10", "4.7")

    dataset = load_file("a,y\n" + "".join(f"{prices[row % 5]},{row % 2}\n" for row in range(60)))

    assert set(dataset.features["a"]) == {2.5, 3.1, 4.7}


def test_invalid_cells_raise_once_with_working_setting(load_file, frame):
    frame = frame.astype(str).assign(day=pd.date_range("2020", periods=300).strftime("%F"))
    frame.loc[20:34, "size"] = [f"{number} or so" for number in range(15)]
    frame.loc[99, ["staff", "day"]] = ["no", "soon"]
    with expect_input_error("invalid-cell") as error:
        load_file(frame.to_csv(index=False))
    message = str(error.value)

    dataset = load_file(**dict(re.findall(r"dataset\.(\w+)=(\w+)", message)))

    locations = re.findall(r"line (\d+): column '(\w+)'", message)
    assert locations == [("22", "size"), ("101", "staff"), ("101", "day")]
    assert dataset.features.isna().sum().tolist() == [0, 15, 1, 1]
    assert dataset.classes == ("no", "yes")
    assert len(dataset.y) == 300
