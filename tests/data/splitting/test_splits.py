from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection

from harness.core.errors import InputError
from harness.data import load_dataset, make_full_data_splits, make_splits
from tests.data.helpers import (
    ROWS,
    expect_input_error,
    load_columns,
    load_frame,
    read_shipped_config,
)

SKLEARN = "sklearn.model_selection."


def assert_folds_equal(splits, rows, expected_pairs):
    for fold, (train, held_out) in zip(splits.folds, expected_pairs, strict=True):
        np.testing.assert_array_equal(fold.train, rows[train])
        np.testing.assert_array_equal(fold.held_out, rows[held_out])


@pytest.mark.parametrize(
    ("name", "splitter_class"),
    [("wine", model_selection.StratifiedKFold), ("diabetes", model_selection.KFold)],
)
@pytest.mark.parametrize("seed", [0, 3])
def test_cv_equals_sklearn(name, splitter_class, seed):
    dataset = load_dataset(read_shipped_config(name))
    y = dataset.y
    train, test = model_selection.train_test_split(
        np.arange(len(y)), test_size=0.2, random_state=seed, stratify=y if dataset.classes else None
    )
    splitter = splitter_class(5, shuffle=True, random_state=seed)

    splits = make_splits(dataset, read_shipped_config("cv", "split", seed=seed))

    assert_folds_equal(splits, train, splitter.split(train, y[train]))
    np.testing.assert_array_equal(splits.final.held_out, test)
    assert splits.info.is_exchangeable
    assert splits.findings == ()


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("cv", ("val", 5, 40)),
        ("holdout", ("test", 0, 40)),
        ("ordered", ("test", 0, 40)),
        ("none", ("train", 0, 0)),
    ],
)
def test_shipped_split_info(option, expected):
    info = make_splits(load_columns(), read_shipped_config(option, "split")).info

    assert (info.ranks_on, info.fold_count, info.test_row_count) == expected


def test_ordered_split_holds_out_last_rows():
    splits = make_splits(load_columns(rows="100:"), {"name": "ordered"})

    assert splits.final.held_out.tolist() == list(range(80, 100))


def test_train_rows_are_source_positions():
    config = {"name": "holdout", "train_rows": list(range(110, 200))}

    assert make_splits(load_columns(rows="100:"), config).final.held_out.tolist() == list(range(10))


def test_full_data_split_trains_on_all_rows():
    assert make_full_data_splits(load_columns(rows="100:")).final.train.tolist() == list(range(100))


def test_user_splitter_receives_keys_and_seed():
    dataset = load_columns()
    config = {"_target_": SKLEARN + "RepeatedStratifiedKFold", "n_splits": 3, "repeats": 2}
    expected = model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=4)

    splits = make_splits(dataset, {**config, "seed": 4, "test_size": 0})

    assert_folds_equal(splits, ROWS, expected.split(ROWS, dataset.y))


def test_time_series_splitter_receives_unshuffled_rows():
    splits = make_splits(load_columns(), {"_target_": SKLEARN + "TimeSeriesSplit", "gap": 2})

    assert_folds_equal(splits, ROWS, model_selection.TimeSeriesSplit(gap=2).split(ROWS[:160]))
    assert not splits.info.is_exchangeable


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.sampled_from(["g", None]), st.sampled_from(["t", None]), st.integers(0, 99), st.booleans()
)
def test_splits_respect_groups_and_time(group_name, time_name, seed, is_panel):
    random = np.random.default_rng(seed)
    time = random.integers(0, 25, 400)
    groups = random.integers(0, 30, 400) if is_panel else time + random.integers(0, 2, 400)
    frame = pd.DataFrame(
        {"x": random.random(400), "g": groups, "t": time, "y": random.integers(0, 2, 400)}
    )

    splits = make_splits(load_frame(frame, groups=group_name, time=time_name), {"seed": seed})

    assert len(splits.folds) == 5
    assert all({*fold.train, *fold.held_out} <= set(splits.final.train) for fold in splits.folds)
    for split in splits.parts:
        assert len(split.held_out)
        assert set(split.train).isdisjoint(split.held_out)
        if group_name:
            assert set(groups[split.train]).isdisjoint(groups[split.held_out])
        if time_name:
            assert time[split.train].max() < time[split.held_out].min()


def test_train_size_is_nested_and_stratified():
    dataset = load_columns({"y": ROWS % 4 == 0})

    all_splits = [make_splits(dataset, {"train_size": size}) for size in (0.25, 0.5, 1)]

    assert [splits.info.train_row_count for splits in all_splits] == [40, 80, 160]
    for small_splits, large_splits in pairwise(all_splits):
        assert small_splits.info.digest == large_splits.info.digest
        for small, large in zip(small_splits.parts, large_splits.parts, strict=True):
            assert set(small.train) < set(large.train)
            assert dataset.y[small.train].mean() == 0.25
            np.testing.assert_array_equal(small.held_out, large.held_out)


def test_rare_classes_are_trained_and_reported():
    dataset = load_columns({"y": ["a", "b"] * 98 + ["few"] * 3 + ["single"]})

    splits = make_splits(dataset, {})

    (finding,) = splits.findings
    assert all(len(set(dataset.y[split.train])) == 4 for split in splits.parts)
    assert finding.code == "rare-class"
    assert finding.value == ["few", "single"]


def test_rare_class_reduces_fold_count():
    dataset = load_columns({"y": ROWS < 4})

    splits = make_splits(dataset, {})

    assert [len(set(dataset.y[split.held_out])) for split in splits.parts] == [2] * 4
    assert splits.findings[0].value == 3


@pytest.mark.parametrize(
    ("dataset_config", "split_config", "code", "detail"),
    [
        ({}, {"fold": 3}, "unknown-key", "Did you mean 'folds'"),
        ({}, {"folds": 1}, "invalid-value", "split.folds .*from 2"),
        ({}, {"folds": 500}, "cannot-split", "500 folds"),
        ({}, {"test_size": 1.5}, "invalid-value", "split.test_size .*a fraction"),
        ({}, {"test_size": 200}, "cannot-split", "200 test rows"),
        ({}, {"name": "holdout", "test_size": 0}, "conflicting-options", "split.test_size"),
        ({}, {"train_rows": [999]}, "invalid-value", "no row 999"),
        ({}, {"train_rows": [1, 1]}, "invalid-value", "split.train_rows"),
        ({"groups": "g"}, {"_target_": SKLEARN + "ShuffleSplit"}, "leaky-split", "dataset.groups"),
        ({"time": "g"}, {"_target_": SKLEARN + "KFold"}, "leaky-split", "dataset.time"),
        ({"time": "g"}, {"repeats": 2}, "conflicting-options", "split.repeats=1"),
        ({"groups": "g"}, {"folds": 9}, "cannot-split", "8 group"),
    ],
)
def test_invalid_split_raises(dataset_config, split_config, code, detail):
    dataset = load_columns({"g": ROWS // 20}, **dataset_config)

    with expect_input_error(code, detail):
        make_splits(dataset, split_config)


def test_unimportable_splitter_raises():
    with pytest.raises(InputError, match=r"Cannot import.*no\.such"):
        make_splits(load_columns(), {"_target_": "no.such"})
