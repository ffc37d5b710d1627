import pandas as pd
import pytest

from harness.data.new_rows import adapt_column_specs, read_new_rows
from harness.data.schema_inference.type_inference import build_feature_specs
from harness.estimators.preprocessing.dates import SERIAL_DAYS
from harness.estimators.preprocessing.table import TableCleaner
from harness.estimators.preprocessing.value_parsing import CellError
from tests.data.helpers import load_columns


def parse_file(path, specs):
    table = read_new_rows(path, {}, specs)
    return TableCleaner(adapt_column_specs(table, specs, {})).transform(table.cells)


def parse_cells(directory, cells, role="number", **parse_options):
    path = directory / "new.csv"
    path.write_text("x,a\n" + "".join(f"1,{cell}\n" for cell in cells))
    return parse_file(path, [{"name": "a", "role": role, "spelling": parse_options}])["a"]


def test_dialect_may_differ_from_training(load_file, tmp_path):
    specs = build_feature_specs(load_file("d;a;y\n13/01/2024;1,5;u\n14/01/2024;2,5;v\n").columns)
    path = tmp_path / "new.csv"
    path.write_text("id,version,a,d\n007,1.10,1.234,13 Feb 2024\n")

    cells = read_new_rows(path, {}, specs).cells

    assert cells.loc[0, ["id", "version"]].tolist() == ["007", "1.10"]
    assert parse_file(path, specs).iloc[0].tolist() == [pd.Timestamp("2024-02-13"), 1.234]


@pytest.mark.parametrize("file_encoding", [None, "utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    ("training_encoding", "label"), [("cp1251", "Ѓорче база"), ("shift_jis", "東京、大阪")]
)
def test_training_code_page_applies_unless_unicode(
    tmp_path, file_encoding, training_encoding, label
):
    path = tmp_path / "new.csv"
    path.write_text(f"x,a\n1,{label}\n2,b\n", encoding=file_encoding or training_encoding)

    table = read_new_rows(
        path, {"encoding": training_encoding}, [{"name": "a", "role": "category"}]
    )

    assert table.cells["a"].tolist() == [label, "b"]
    assert table.notes == ()


@pytest.mark.parametrize("date_format", ["ISO8601", "%d/%m/%Y", "%Y%m%d", SERIAL_DAYS])
@pytest.mark.parametrize(
    "cells", [("2022-06-28", "", "2022-06-29"), (20220628, "", 20220629), (44740, "", 44741)]
)
def test_date_format_may_differ_from_training(tmp_path, date_format, cells):
    dates = parse_cells(tmp_path, cells, "date", date_format=date_format)

    assert dates.dropna().dt.strftime("%F").tolist() == ["2022-06-28", "2022-06-29"]


@pytest.mark.parametrize(
    ("cell", "parse_options", "message"),
    [
        ("220 lb", {"unit": "kg"}, "'220 lb', which is not a number in kg"),
        ("12%", {}, "'12%', which is not a number"),
        ("0.12", {"unit": "%"}, "may be fractions"),
        ("220628", {"role": "date", "date_format": "%Y%m%d"}, "not a date"),
        ("0", {"role": "date", "date_format": SERIAL_DAYS}, "not a date"),
    ],
)
def test_different_unit_raises(tmp_path, cell, parse_options, message):
    with pytest.raises(CellError, match=message):
        parse_cells(tmp_path, [cell], **parse_options)


def test_unit_is_optional(tmp_path):
    assert parse_cells(tmp_path, ["12", "0.5"], unit="%").tolist() == [12, 0.5]


def test_currency_sign_is_accepted(tmp_path):
    assert parse_cells(tmp_path, ["$12"]).tolist() == [12]


def test_boolean_synonyms_are_accepted(tmp_path):
    parse_options = load_columns({"a": [True, False] * 100}).columns[-1].parse_options

    labels = parse_cells(tmp_path, [1, "no"], "category", **parse_options)

    assert labels.tolist() == ["True", "False"]
