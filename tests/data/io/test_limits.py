import gzip
import json
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from harness.core.errors import InputError
from harness.data import load_dataset
from harness.data.io import limits

TABLE = pd.DataFrame({"note": ["a", "b", "c"] * 20, "y": [0, 1] * 30})
WRITERS = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.csv.gz": lambda table, path: table.to_csv(path, index=False),
    "t.csv.zip": lambda table, path: table.to_csv(path, index=False),
    "t.json": lambda table, path: table.to_json(path, orient="records"),
    "t.jsonl.xz": lambda table, path: table.to_json(path, orient="records", lines=True),
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.dta": lambda table, path: table.to_stata(path, write_index=False),
    "t.arff": lambda table, path: path.write_text(
        "@attribute note string\n@attribute y real\n@data\n"
        + table.to_csv(index=False, header=False)
    ),
}


def get_error_code(path):
    with pytest.raises(InputError) as error:
        load_dataset({"path": str(path), "target": "y"})
    return error.value.code


@pytest.mark.parametrize("file_name", WRITERS)
@pytest.mark.parametrize(
    ("name", "limit", "expected_code"),
    [
        ("MAX_ROWS", 50, "too-many-rows"),
        ("MAX_COLUMNS", 1, "too-many-columns"),
        ("MAX_CELL_CHARACTERS", 100, "cell-too-long"),
        ("get_memory_limit", lambda: 5_000, "table-exceeds-memory"),
    ],
)
def test_load_over_limit_raises(tmp_path, monkeypatch, file_name, name, limit, expected_code):
    WRITERS[file_name](TABLE.replace("c", "c" * 101), tmp_path / file_name)
    monkeypatch.setattr(limits, name, limit)

    assert get_error_code(tmp_path / file_name) == expected_code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "prefix", "repeated_text", "expected_code"),
    [
        ("t.csv.gz", "x,y\n", "1,0\n", "too-many-rows"),
        ("t.csv.gz", "x,y\n1,", "text", "row-too-long"),
        ("t.csv.gz", 'x,y\n1,"', 'a ""quoted"" line of text\n', "row-too-long"),
        ("t.json.gz", '[{"y": "', "text", "row-too-long"),
    ],
)
def test_large_archive_raises_in_bounded_memory(
    tmp_path, file_name, prefix, repeated_text, expected_code
):
    block = gzip.compress((repeated_text * (2**20 // len(repeated_text))).encode())
    (tmp_path / file_name).write_bytes(gzip.compress(prefix.encode()) + block * 200)

    tracemalloc.start()
    try:
        code = get_error_code(tmp_path / file_name)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert code == expected_code
    assert peak_bytes < 150 * 2**20


def test_csv_literal_quote_is_not_long_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 100)
    monkeypatch.setattr("harness.data.io.delimited.MAX_ROW_CHARACTERS", 200)
    (tmp_path / "t.csv").write_text('size,y\n12" pipe,0\n' + "small,0\nlarge,1\n" * 100)

    assert len(load_dataset({"path": str(tmp_path / "t.csv"), "target": "y"}).y) == 201


@pytest.mark.slow
def test_parquet_repeated_string_counts_decoded_size(tmp_path):
    notes = pa.DictionaryArray.from_arrays([0] * 10_000, ["x" * 900_000])
    parquet.write_table(pa.table({"y": notes}), tmp_path / "t.parquet", store_schema=False)

    assert get_error_code(tmp_path / "t.parquet") == "file-too-large"


def test_excel_distant_cell_raises_memory_error(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 2**30)
    book = openpyxl.Workbook()
    book.active["A1"] = "y"
    book.active["XFD10000"] = 1
    book.save(tmp_path / "t.xlsx")

    assert get_error_code(tmp_path / "t.xlsx") == "table-exceeds-memory"


def test_excel_long_string_raises_before_parsing(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<t>{'x' * 5_000_000}</t>")

    assert get_error_code(tmp_path / "t.xlsx") == "row-too-long"


@pytest.mark.slow
def test_json_distinct_keys_raise_before_padding(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps([{"a": {index: 1}} for index in range(60_000)]))

    assert get_error_code(tmp_path / "t.json") == "too-many-columns"


@pytest.mark.parametrize("text", ["[" * 100_000, '{"y":' * 200 + "1" + "}" * 200], ids=["[", "{"])
def test_json_deep_nesting_raises(tmp_path, text):
    (tmp_path / "t.json").write_text(text)

    assert get_error_code(tmp_path / "t.json") == "nesting-too-deep"


def test_json_brackets_in_strings_are_not_nesting(tmp_path):
    TABLE.replace("c", '"' + "[" * 200).to_json(tmp_path / "t.json", orient="records")

    assert len(load_dataset({"path": str(tmp_path / "t.json"), "target": "y"}).y) == 60
