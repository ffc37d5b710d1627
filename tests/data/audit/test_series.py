"""Detection of time series: in a date, in several columns, in row order and in panels."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.traps import get_triggered_rules
from harness.core.dataset import Role
from harness.data import load_dataset, make_splits
from harness.data.split_options import get_split_constraints
from tests.data.helpers import get_role, load_frame

DATES = pd.date_range("2020", periods=300)
NOISE = np.random.default_rng(0).normal(size=300)
RANDOM_WALK = NOISE.cumsum()


def make_trend():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(450, 3))).add_prefix("x")
    frame["meter"] = random.uniform(0, 2, 450).cumsum()
    walk = random.normal(0.01, 0.3, 450).cumsum()
    return frame.assign(y=frame.x0 + walk + random.normal(0, 0.5, 450))


def make_panel(year_count, drift=0.3):
    random = np.random.default_rng(0)
    countries, years = np.indices((80, year_count)).reshape(2, -1)
    walks = random.normal(drift, 1, (80, year_count)).cumsum(axis=1) + random.normal(70, 5, (80, 1))
    frame = pd.DataFrame({"x": random.normal(size=len(years)), "Year": 2000 + years})
    return frame.assign(y=walks.ravel(), Country=[f"country {index}" for index in countries])


def make_monthly_series(month_format):
    dates = pd.date_range("2010", periods=120, freq="MS")
    columns = {"Month": dates.strftime(month_format), "Year": dates.year, "y": RANDOM_WALK[:120]}
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


def assert_trains_on_past(dataset, time):
    for split in make_splits(dataset, {}).parts:
        held_out_times = time.iloc[split.held_out]
        assert held_out_times.notna().all()
        assert time.iloc[split.train].max() < held_out_times.min()


def test_dated_series_trains_on_past():
    frame = pd.DataFrame({"date": DATES, "y": RANDOM_WALK})
    frame.loc[7::100, "date"] = pd.NaT
    frame = frame.sample(frac=1, random_state=0)

    dataset = load_frame(frame)

    assert get_role(dataset, "date") is Role.DATE
    assert_trains_on_past(dataset, frame.date)


def test_named_time_may_be_only_feature():
    dataset = load_frame(pd.DataFrame({"date": DATES, "y": RANDOM_WALK}), time="date")

    assert list(dataset.features) == ["date"]


def test_step_number_may_be_only_feature():
    dataset = load_frame(pd.DataFrame({"t": range(300), "y": RANDOM_WALK}))

    assert list(dataset.features) == ["t"]
    assert dataset.time is not None


@pytest.fixture
def dated_frame():
    return pd.DataFrame(
        {"date": DATES, "x": np.random.default_rng(1).random(300), "y": RANDOM_WALK}
    )


def test_inferred_time_equals_named_time(dated_frame):
    inferred = load_frame(dated_frame)
    named = load_frame(dated_frame, time="date")

    pd.testing.assert_frame_equal(inferred.features, named.features)
    assert inferred.id_columns == ("date",)
    assert named.id_columns == ("date",)


def test_dropped_time_still_orders_rows(dated_frame):
    dataset = load_frame(dated_frame, time="date", drop="date")

    assert list(dataset.features) == ["x"]
    assert dataset.id_columns == ("date",)
    np.testing.assert_array_equal(dataset.time, load_frame(dated_frame, time="date").time)


def test_early_single_class_folds_are_skipped():
    dataset = load_frame(pd.DataFrame({"date": DATES, "y": np.arange(300) // 20 % 4 == 3}))

    folds = make_splits(dataset, {}).folds

    assert [len(set(dataset.y[fold.train])) for fold in folds] == [2] * 4


@pytest.mark.parametrize("month_format", ["%m", "%b", "%B"])
def test_year_and_month_form_time(month_format):
    frame = make_monthly_series(month_format)

    dataset = load_frame(frame)

    assert list(dataset.features) == ["Month", "Year"]
    assert_trains_on_past(dataset, frame.index.to_series())


@pytest.mark.parametrize("month_format", ["%m", "%b", "%B"])
def test_birth_year_and_month_are_not_time(month_format):
    names = {"Month": "birthMonth", "Year": "birthYear"}

    assert load_frame(make_monthly_series(month_format).rename(columns=names)).time is None


@pytest.mark.parametrize("month_format", ["%m", "%b", "%B"])
def test_independent_target_has_no_time(month_format):
    assert load_frame(make_monthly_series(month_format).assign(y=NOISE[120:240])).time is None


def test_row_order_trend_trains_on_past():
    frame = make_trend()

    assert_trains_on_past(load_frame(frame), frame.index.to_series())


def test_null_time_disables_row_order_rule():
    assert load_frame(make_trend(), time=None).time is None


def test_row_order_with_user_splitter_only_warns():
    constraints = get_split_constraints({"_target_": "sklearn.model_selection.ShuffleSplit"})

    dataset = load_dataset({"target": "y"}, make_trend(), constraints)

    assert [finding.code for finding in dataset.findings] == ["needs-time"]


@pytest.mark.parametrize(("year_count", "drift"), [(16, 0.3), (16, 0), (4, 1)])
def test_panel_trains_on_past(year_count, drift):
    frame = make_panel(year_count, drift).sample(frac=1, random_state=0)

    assert_trains_on_past(load_frame(frame), frame.Year)


def test_short_panel_reduces_fold_count():
    splits = make_splits(load_frame(make_panel(4, drift=1)), {})

    assert [(finding.code, finding.value) for finding in splits.findings] == [("few-periods", 2)]


def test_panel_of_subjects_is_split_by_group():
    frame = make_panel(8).rename(columns={"Country": "patient"})

    assert get_triggered_rules(load_frame(frame)) == {"split-by-group": "patient"}
