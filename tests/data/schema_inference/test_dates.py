import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

from harness.estimators.preprocessing.value_parsing import CellError
from tests.data.helpers import ROWS, expect_input_error, get_role, load_columns, parse_new_columns

HOURS = pd.Series(pd.date_range("2023-01-01", periods=200, freq="7h"))
DAYS = pd.Series(pd.date_range("2021-01-01", periods=200, freq="3D")).sample(frac=1, random_state=0)


def to_serial_days(dates):
    return ((dates - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).to_numpy()


@pytest.fixture
def load_csv(load_file):
    def write_and_load(columns, sep=",", decimal=".", **config):
        frame = pd.DataFrame({**columns, "y": np.random.default_rng(0).normal(size=200)})
        return load_file(frame.to_csv(index=False, sep=sep, decimal=decimal), **config)

    return write_and_load


@pytest.mark.parametrize(
    "clock_format",
    ["%H", "%H%M", "%H%M%S", "%H:%M", ":%H%M", " %H%M", " %H:%M:%S", "_%H%M%S", "T%H%M%S.%fZ"],
)
def test_compact_timestamp_equals_iso(load_csv, clock_format):
    dates = HOURS.mask(HOURS.index == 3)
    dataset = load_csv({"logged": dates.dt.strftime("%Y%m%d" + clock_format)})

    assert dataset.digest == load_csv({"logged": dates}).digest


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_unix_time_equals_iso(load_csv, unit):
    ticks = HOURS.astype(f"datetime64[{unit}]").astype(int)

    assert load_csv({"timestamp": ticks}).digest == load_csv({"timestamp": HOURS}).digest


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("phone", np.random.default_rng(0).integers(2_010_000_000, 2_029_999_999, 200)),
        ("order_id", HOURS.dt.strftime("%Y%m%d%H%M")),
        ("revenue", HOURS.astype("datetime64[s]").astype(int)),
        ("salary", to_serial_days(DAYS)),
        ("cost_per_day", to_serial_days(DAYS)),
        ("sensor", to_serial_days(DAYS) + np.arange(200) % 97 / 100),
        ("sensor", np.linspace(20_000, 70_000, 200).round()),
    ],
)
def test_number_resembling_date_stays_number(load_csv, name, values):
    assert load_csv({name: values}, keep=name).features[name].dtype == float


@pytest.mark.parametrize("name", ["signup", "dteday", "Day", "last_login", "shipped_on"])
def test_serial_days_with_date_name_equal_iso(load_csv, name):
    assert load_csv({name: to_serial_days(DAYS)}).digest == load_csv({name: DAYS.array}).digest


def test_serial_days_with_decimal_comma_equal_iso(load_csv):
    dataset = load_csv({"date": to_serial_days(HOURS)}, sep=";", decimal=",")

    assert dataset.digest == load_csv({"date": HOURS}).digest


def test_serial_days_in_time_column_equal_iso(load_csv):
    dataset = load_csv({"a": to_serial_days(HOURS)}, time="a")

    assert dataset.digest == load_csv({"a": HOURS}, time="a").digest


@pytest.mark.parametrize("serial_count", [40, 100, 160])
def test_serial_days_mixed_with_text_equal_iso(load_csv, serial_count):
    cells = [*to_serial_days(DAYS)[:serial_count], *DAYS.dt.strftime("%d/%m/%Y")[serial_count:]]

    assert load_csv({"a": cells}).digest == load_csv({"a": DAYS.array}).digest


def test_ambiguous_serial_days_raise_with_working_settings(load_csv):
    serial_days = to_serial_days(DAYS)
    columns = {"date": serial_days[::-1], "a": serial_days}
    with expect_input_error("ambiguous-serial-dates") as error:
        load_csv(columns)
    settings = [word for word in str(error.value).split() if "dataset." in word]
    as_dates, as_numbers = (
        load_csv(
            columns,
            keep="a",
            serial_dates=yaml.safe_load(shlex.split(word.rstrip(";"))[0].split("=")[1]),
        )
        for word in settings
    )

    assert as_dates.digest == load_csv({"date": DAYS.array[::-1], "a": DAYS.array}).digest
    assert [column.role for column in as_numbers.columns[:2]] == ["date", "number"]


@pytest.mark.parametrize(
    "cells",
    [
        to_serial_days(HOURS),
        [str(days).replace(".", ",") for days in to_serial_days(HOURS)],
        HOURS.dt.strftime("%Y%m%d%H%M").astype(int),
        HOURS.dt.strftime("%Y%m%d%H:%M"),
        HOURS.astype("datetime64[s]").astype(int),
    ],
)
def test_new_rows_in_other_date_format_equal_iso(load_csv, cells):
    assert parse_new_columns(load_csv({"a": HOURS}), a=cells)["a"].tolist() == HOURS.tolist()


def test_new_rows_with_distant_serial_day_raise(load_csv):
    with pytest.raises(CellError, match="day number"):
        parse_new_columns(load_csv({"a": HOURS}), a=[12_345])


@pytest.mark.parametrize("config", [{}, {"time": "Date"}])
@pytest.mark.parametrize(
    "encode_dates",
    [
        lambda dates: pd.to_numeric(dates.dt.strftime("%Y%m%d")),
        lambda dates: dates.dt.strftime("%Y%m%d").fillna("?"),
        to_serial_days,
    ],
)
def test_numeric_dates_in_frame_equal_iso(encode_dates, config):
    dates = pd.Series(pd.date_range("2021-11-20", periods=200))
    if not config:  # a time column must be complete
        dates[7] = pd.NaT

    dataset = load_columns({"Date": encode_dates(dates)}, **config)

    assert dataset.digest == load_columns({"Date": dates}, **config).digest


@pytest.mark.parametrize("start", ["1925-03-01", "1950-03-01", "1991-03-01", "2011-03-01"])
def test_two_digit_years_stay_contiguous(start):
    dates = pd.date_range(start, periods=200, freq="67D")

    dataset = load_columns({"born": dates.strftime("%d-%m-%y")})

    assert dataset.digest == load_columns({"born": dates}).digest


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", np.random.default_rng(1).integers(20_000_000, 21_000_000, 200)),
        ("update", ROWS * 7 + 22_000),
        ("Spend to date", ROWS * 50 + 12_000.25),
    ],
)
def test_amount_resembling_date_stays_number(name, values):
    assert get_role(load_columns({name: values}, keep=name), name) == "number"
