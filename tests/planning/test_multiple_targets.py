"""The targets of a sweep are not features for each other."""

import numpy as np
import pandas as pd
import pytest

from tests.support.jobs import make_plan

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=["x", "z", "a", "b"])


def get_features(*overrides, **arguments):
    sweep = make_plan("algorithm=ridge", *overrides, **arguments)
    return {data.dataset.target: list(data.dataset.features) for data in sweep.split_data.values()}


@pytest.fixture
def path(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_targets_of_frame_are_not_features():
    assert get_features(data=TABLE, target=["a", "b"]) == {"a": ["x", "z"], "b": ["x", "z"]}


def test_targets_of_file_extend_dataset_drop(path):
    assert get_features("dataset.drop=[z]", data=path, target=["a", "b"]) == {
        "a": ["x"],
        "b": ["x"],
    }


def test_swept_targets_are_not_features(path):
    assert get_features("dataset.target=a,b", data=path) == {"a": ["x", "z"], "b": ["x", "z"]}


def test_target_in_dataset_keep_stays_feature():
    assert get_features("dataset.keep=[a]", data=TABLE, target=["a", "b"])["b"] == ["x", "z", "a"]


def test_target_of_other_table_stays_feature():
    assert get_features(data=[TABLE, TABLE * 2], target=["a", "b"])["a"] == ["x", "z", "b"]


def test_config_records_dropped_target():
    jobs = make_plan("algorithm=ridge", data=TABLE, target=["a", "b"]).jobs

    assert [job.config["dataset"]["drop"] for job in jobs] == [["b"], ["a"]]
