import tracemalloc

import numpy as np
import pandas as pd
import pytest

from harness.executors import shared_data

ROWS = 100_000
NUMBERS = np.random.default_rng(0).normal(size=(ROWS, 8))
TEXT = pd.array(["some words"] * ROWS, "string[pyarrow]")
TABLE = pd.DataFrame(NUMBERS).assign(text=TEXT, kind=pd.Categorical(["a", "b"] * 50_000))


@pytest.mark.parametrize(
    "value",
    [NUMBERS, NUMBERS.T, NUMBERS[::2, 1:], TABLE, TABLE.iloc[10:-10]],
    ids=["array", "transposed", "strided", "table", "table slice"],
)
def test_large_arrays_round_trip_without_copy(value, tmp_path):
    shared_data.write_value({"value": value}, tmp_path / "file")
    tracemalloc.start()
    loaded = shared_data.map_value(tmp_path / "file")["value"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < NUMBERS.nbytes / 20
    assert pd.DataFrame(loaded).equals(pd.DataFrame(value))


def test_mapped_array_writes_are_private(tmp_path):
    shared_data.write_value(NUMBERS, tmp_path / "file")
    shared_data.map_value(tmp_path / "file")[:] = 0
    np.testing.assert_array_equal(shared_data.map_value(tmp_path / "file"), NUMBERS)


@pytest.mark.parametrize(
    "array",
    [np.array([]), np.array(["a", None, 1] * 9, dtype=object)[::2], np.arange(9).astype("M8[D]")],
)
def test_other_arrays_round_trip(array, tmp_path):
    shared_data.write_value(array, tmp_path / "file")
    np.testing.assert_array_equal(shared_data.map_value(tmp_path / "file"), array, strict=True)
