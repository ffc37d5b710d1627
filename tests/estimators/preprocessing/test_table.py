import io
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from harness.estimators.preprocessing import encoders, scalers
from harness.estimators.preprocessing.table import TableCleaner, TableEncoder
from harness.estimators.preprocessing.value_parsing import CellError

SCALERS = {"standard": StandardScaler(), "minmax": MinMaxScaler(), None: "passthrough"}


def make_columns(options=None, **roles):
    return [{"name": name, "role": role, "spelling": options or {}} for name, role in roles.items()]


def clean_cells(cells, role, **options):
    return TableCleaner(make_columns(options, a=role)).transform(pd.DataFrame({"a": cells}))["a"]


def fit_encoder(rows, scale="standard", **roles):
    """Return an encoder that is fitted on the raw `rows`, and their typed table."""
    table = TableCleaner(make_columns(**roles)).transform(rows)
    return TableEncoder(make_columns(**roles), scale).fit(table), table


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(2, 300), st.integers(1, 12), st.sampled_from(list(SCALERS)), st.integers(0, 99))
def test_scaling_equals_sklearn_exactly(row_count, column_count, scale, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2 * row_count, column_count))
    X = X * 10.0 ** rng.integers(-3, 6, column_count) + 7
    X[:, rng.random(column_count) < 0.2] = 0.1
    X[1:][rng.random(X[1:].shape) < 0.1] = np.nan
    table = pd.DataFrame(X).add_prefix("x").assign(kind="a")
    roles = {**dict.fromkeys(table, "number"), "kind": "category"}
    reference = make_pipeline(SimpleImputer(strategy="median"), SCALERS[scale])
    encoder = TableEncoder(make_columns(**roles), scale, add_indicator=False)

    with patch.object(encoders, "MAX_BLOCK_SIZE", 64), patch.object(scalers, "MAX_BLOCK_SIZE", 64):
        train_matrix = encoder.fit_transform(table[:row_count])
    test_matrix = encoder.transform(table[row_count:])

    assert train_matrix.flags.c_contiguous
    np.testing.assert_array_equal(train_matrix[:, :-1], reference.fit_transform(X[:row_count]))
    np.testing.assert_array_equal(test_matrix[:, :-1], reference.transform(X[row_count:]))


def test_one_hot_encoding_equals_sklearn():
    cells = np.array(["b", "a", np.nan, "b", "c", "new", np.nan], dtype=object)[:, None]
    table = TableCleaner(make_columns(kind="category")).transform(cells)
    reference = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(cells[:5])

    encoder = clone(TableEncoder(make_columns(kind="category"))).fit(table[:5])

    np.testing.assert_array_equal(encoder.transform(table), reference.transform(cells))
    assert encoder.get_feature_names_out().tolist() == ["kind=a", "kind=b", "kind=c"]


def test_missing_indicators_equal_sklearn():
    numbers = np.random.default_rng(0).normal(size=(40, 2))
    numbers[::5, 0] = np.nan
    table = pd.DataFrame(numbers, columns=["a", "b"]).assign(k=["u", "u", "v", None] * 10)
    encoder = TableEncoder(make_columns(a="number", b="number", k="category"), None)
    reference = SimpleImputer(strategy="median", add_indicator=True)

    matrix = encoder.fit_transform(table)

    expected_names = ["a", "b", "k=u", "k=v", "k=(missing)", "a is missing"]
    assert encoder.get_feature_names_out().tolist() == expected_names
    np.testing.assert_array_equal(matrix[:, [0, 1, 5]], reference.fit_transform(numbers))
    np.testing.assert_array_equal(matrix[:4, 2:5], [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])


def test_high_cardinality_column_has_bounded_width():
    cells = [f"v{index % 5_000}" for index in range(20_000)] + ["common"] * 50
    encoder, table = fit_encoder({"kind": cells}, kind="category")

    matrix = encoder.transform(pd.DataFrame({"kind": ["common", "never"]}))

    names = encoder.get_feature_names_out()
    assert len(names) == 256
    assert names[matrix.argmax(axis=1)].tolist() == ["kind=common", "kind=(infrequent)"]
    assert (encoder.transform(table).sum(axis=1) == 1).all()


@pytest.mark.parametrize("scale", SCALERS)
def test_inverse_transform_restores_original_units(scale):
    rows = {
        "k": ["a", "b", "a"],
        "n": [1.5, 4, 9],
        "w": [350, 10, 90],
        "d": ["2020-01-01", "2020-03-05 12:00", "2021-06-01"],
    }
    encoder, table = fit_encoder(rows, scale, k="category", n="number", w="angle", d="date")

    matrix = encoder.transform(table)

    assert matrix.shape[1] == len(encoder.get_feature_names_out())
    pd.testing.assert_frame_equal(encoder.inverse_transform(matrix), table)


def test_angle_encoding_wraps_around():
    encoder, table = fit_encoder({"w": [359, 1, 180]}, w="angle")

    west_of_north, east_of_north, south = encoder.transform(table)

    assert np.linalg.norm(west_of_north - east_of_north) < 0.04
    assert np.linalg.norm(west_of_north - south) > 1.99


def test_empty_columns_encode_as_finite():
    rows = {"n": [None, None], "k": [None, None], "d": [None, None]}

    encoder, table = fit_encoder(rows, n="number", k="category", d="date")

    assert np.isfinite(encoder.transform(table)).all()


def test_custom_encoder_receives_only_training_targets():
    class MeanEncoder(encoders.Encoder):
        def fit(self, rows):
            self.scaled = self.names
            self.means = pd.Series(rows.y).groupby(rows["k"].to_numpy()).mean()

        def write_dense(self, rows, scaled, unscaled):
            scaled[:, 0] = self.means.reindex(rows["k"].to_numpy())

    table = pd.DataFrame({"k": list("aabc"), "n": [1.0, 2, 3, 4]})
    column_encoders = [encoders.NumberEncoder(["n"]), MeanEncoder(["k"])]
    encoder = TableEncoder(make_columns(k="category", n="number"), None, column_encoders)

    encoder.fit_transform(table, np.array([1.0, 3, 8]), rows=np.arange(3))

    assert encoder.get_feature_names_out().tolist() == ["n", "k"]
    assert encoder.transform(table).tolist() == [[1, 2], [2, 2], [3, 8], [4, 2]]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([" 1.5", " ", "?", None, pd.NA, "N/A"], {}, [1.5, *[np.nan] * 5]),
        (pd.array([1, None], dtype="Int64"), {}, [1, np.nan]),
        ([1.0, np.inf, -200], {"na_values": [-200]}, [1, np.nan, np.nan]),
        (
            ["-200,0", "1.234,5", "2.5"],
            {"decimal": ",", "na_values": [-200]},
            [np.nan, 1234.5, 2.5],
        ),
        (["1,5", 1.234], {"decimal": ","}, [1.5, 1.234]),
        (["$1,200.50", "($3)", "\u22124"], {"unit": "$"}, [1200.5, -3, -4]),
    ],
)
def test_cleaner_parses_numbers(cells, options, expected):
    np.testing.assert_array_equal(clean_cells(cells, "number", **options), expected)


@pytest.mark.parametrize(
    ("role", "cell"), [("number", "ten"), ("number", "1,5,0"), ("date", "soon")]
)
def test_cleaner_rejects_invalid_cell(role, cell):
    with pytest.raises(CellError, match=f"column 'a' holds '{cell}'"):
        clean_cells([None, cell], role)


def test_cleaner_converts_time_zone_to_utc():
    dates = clean_cells(["2023-07-03 06:00-07:00"], "date", zoned=True)

    assert dates[0] == np.datetime64("2023-07-03T13:00")


@pytest.mark.parametrize("convert", [str, pd.Timestamp])
@pytest.mark.parametrize(
    ("cell", "zoned"), [("2023-07-03 06:00", True), ("2023-07-03 06:00-07:00", False)]
)
def test_cleaner_rejects_time_zone_mismatch(convert, cell, zoned):
    with pytest.raises(CellError, match="time zone"):
        clean_cells([convert(cell)], "date", zoned=zoned)


@pytest.mark.parametrize(
    ("cells", "expected"), [([1, 1.0, "1", " 01", "1.0"], "1"), ([True, "TRUE", "true"], "True")]
)
def test_cleaner_normalizes_category_labels(cells, expected):
    assert clean_cells(cells, "category").tolist() == [expected] * len(cells)


def test_cleaner_restores_literal_none_category():
    cells = pd.read_csv(io.StringIO("a\nNone\nGold\n"))["a"]

    assert clean_cells(cells, "category", literal="None").tolist() == ["None", "Gold"]


@pytest.mark.parametrize(
    "rows", [pd.DataFrame({"x": [0], " n ": ["1"], "k": ["a"]}), [{"n": 1, "k": "a"}]]
)
def test_cleaner_matches_columns_by_name(rows):
    cleaner = TableCleaner(make_columns(k="category", n="number"))

    pd.testing.assert_frame_equal(cleaner.transform(rows), cleaner.transform([["a", 1]]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame({"n": [1], "other": [2]}), "columns: 'k'"),
        (np.ones((1, 3)), "rows of 2 values"),
    ],
)
def test_cleaner_rejects_mismatched_columns(rows, message):
    with pytest.raises(ValueError, match=message):
        TableCleaner(make_columns(k="category", n="number")).transform(rows)
