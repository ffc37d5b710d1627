"""One table has the same digest in every format and dialect."""

import gzip
import io
import os
import zipfile

import pandas as pd
import pytest

from harness.data.io import limits
from tests.data.helpers import expect_input_error, load_frame

CSV = "city,größe,n,y\nNew York,1200.5,3,a\nOslo,-2.25,,b\nOslo,7,4,a\nNew York,0.5,1,b\n"
HEADER, BODY = CSV.split("\n", 1)
ARFF = """@relation r
@attribute city {'New York',Oslo} % {comment}
@attribute 'größe' real
@attribute n real
@attribute y {a,b}
@data % it's here
% comment
'New York',1200.5,3,a % checked, twice
Oslo, -2.25,?,b%sic
{0 Oslo,1 7,2 4}
'New York',.5,1,b
"""
FRAME = pd.read_csv(io.StringIO(CSV))
DIGEST = load_frame(FRAME).digest


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        *(CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CSV.replace(",", separator) for separator in ("\t", "|", " , ")),
        CSV.replace("New York", '"New York"').replace(",,", ",?,").replace(",", "   "),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", ",,\n"),
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        CSV.replace("1200.5", '"1,200.50"').replace(",,", ",#N/A,"),
    ],
)
def test_csv_dialects_have_equal_digest(load_file, content):
    assert load_file(content).digest == DIGEST


@pytest.mark.parametrize(
    ("file_name", "write_file"),
    [
        ("t.arff", lambda path: path.write_text(ARFF, encoding="utf-8")),
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(CSV.encode()))),
        ("t.parquet", FRAME.to_parquet),
        ("t.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("t.json", lambda path: FRAME.to_json(path, orient="records", indent=2)),
        ("t.dta", lambda path: FRAME.to_stata(path, write_index=False, version=118)),
    ],
)
def test_formats_have_equal_digest(load_file, tmp_path, file_name, write_file):
    write_file(tmp_path / file_name)

    assert load_file(file_name=file_name).digest == DIGEST


def test_parquet_directory_has_equal_digest(load_file, tmp_path):
    FRAME.assign(part=[0, 0, 1, 2]).to_parquet(tmp_path / "parts", partition_cols=["part"])

    assert load_file(file_name="parts", drop="part").digest == DIGEST


@pytest.fixture
def zip_path(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", f"A title\n\n{CSV}")
        archive.writestr("__MACOSX/._t.csv", "metadata")
    return tmp_path / "t.csv.zip"


def test_zip_ignores_metadata_members(load_file, zip_path):
    assert load_file(file_name=zip_path.name).digest == DIGEST


def test_zip_with_two_tables_raises(load_file, zip_path):
    with zipfile.ZipFile(zip_path, "a") as archive:
        archive.writestr("more.csv", "a")

    with expect_input_error("unsupported-archive", r"'t\.csv', 'more\.csv'"):
        load_file(file_name=zip_path.name)


@pytest.fixture(scope="module")
def workbook():
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as writer:
        pd.DataFrame({"About": ["a cover"]}).to_excel(writer, sheet_name="cover")
        FRAME.to_excel(writer, sheet_name="2024", index=False, startrow=2, startcol=1)
    return stream.getvalue()


@pytest.mark.parametrize("sheet", [None, 2024])
def test_excel_sheet_has_equal_digest(load_file, workbook, sheet):
    assert load_file(workbook, "t.xlsx", sheet=sheet).digest == DIGEST


def test_excel_unknown_sheet_raises(load_file, workbook):
    with expect_input_error("unknown-sheet", "Did you mean 'cover'"):
        load_file(workbook, "t.xlsx", sheet="covers")


def test_excel_percentages_equal_csv_export(load_file, tmp_path):
    frame = pd.DataFrame({"rate": [0.12, 0.075, None, 1], "y": list("abab")})
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        frame.to_excel(writer, index=False)
        for cell in writer.sheets["Sheet1"]["A"]:
            cell.number_format = "0.0%"
    expected = load_file("rate,y\n12.0%,a\n7.5%,b\n,a\n100.0%,b\n")

    assert load_file(file_name="t.xlsx").digest == expected.digest


def test_arff_value_keeps_percent_sign(load_file):
    arff = "@attribute k string\n@attribute y {a,b}\n@data\n'5 % off',a\nup9%,b\n"

    assert set(load_file(arff, "t.arff").features["k"]) == {"5 % off", "up9%"}


def build_sas_transport_file():
    def build_header(kind, suffix="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{suffix}  ".encode()

    def pad_records(content):
        return content + b" " * (-len(content) % 80)

    def build_variable(index, name, type_code):
        start = b"".join(n.to_bytes(2) for n in (type_code, 0, 8, index + 1)) + name.ljust(56)
        return (start + bytes(8) + b" " * 8 + bytes(4) + (8 * index).to_bytes(4)).ljust(140, b"\0")

    dates = (b"01JAN20:00:00:00" * 2).ljust(96)
    rows = [bytes([0x41, 16 * x, *bytes(6)]) + y.ljust(8) for x, y in ((1, b"no"), (5, b"yes"))]
    return b"".join(
        [
            build_header("LIBRARY"),
            b"SAS     SAS     SASLIB".ljust(64) + dates,
            build_header("MEMBER", "000000000000000001600000000140"),
            build_header("DSCRPTR"),
            b"SAS     T       SASDATA".ljust(64) + dates,
            build_header("NAMESTR", "000000000200000000000000000000"),
            pad_records(build_variable(0, b"x", 1) + build_variable(1, b"y", 2)),
            build_header("OBS"),
            pad_records(b"".join(rows) * 5),
        ]
    )


def test_sas_transport_file_loads(load_file):
    dataset = load_file(build_sas_transport_file(), "t.xpt")

    assert dataset.features["x"].tolist() == [1, 5] * 5
    assert dataset.classes == ("no", "yes")


@pytest.mark.parametrize(("early_cell", "expected"), [("2,5", 1234), ("2.5", 1.234)])
def test_late_number_uses_file_decimal(load_file, early_cell, expected):
    content = "a;b;y\n" + f"{early_cell};1;u\n3;2;v\n" * 200 + "1.234;1.234;u\n"

    assert load_file(content).features.iloc[-1].tolist() == [expected, expected]


def test_single_column_keeps_decimal_commas(load_file):
    dataset = load_file("Wert in kg\n3,25\n12,07\n4\n1.200,5\n", target=None)

    assert dataset.features.to_dict("list") == {"Wert in kg": [3.25, 12.07, 4, 1200.5]}


def test_separator_option_overrides_detection(load_file):
    dataset = load_file("Pairs\n3,25\n12,7\n3,7\n", target=None, separator="comma")

    assert dataset.features.shape == (3, 2)


@pytest.mark.parametrize(
    ("content", "detail", "config", "expected"),
    [
        ("a;y\n1.234;u\n2.500;v\n", "line 2.*dataset.decimal", {"decimal": "comma"}, 1234),
        ("a\ty\n1,234\tu\n2,500\tv\n", "line 2.*dataset.decimal", {"decimal": ","}, 1.234),
        (
            "a,y\n1,u\n2,v\n3,u\nerr,v\n",
            "line 5.*stray_values=missing",
            {"stray_values": "missing"},
            1,
        ),
        (
            "a,y\n01/02/2024,u\n03/04/2024,v\n",
            "line 2.*dataset.date_order",
            {"date_order": "dmy"},
            pd.Timestamp("2024-02-01"),
        ),
    ],
)
def test_ambiguous_cell_raises_with_working_setting(load_file, content, detail, config, expected):
    with expect_input_error("invalid-cell", detail):
        load_file(content)

    assert load_file(content, **config).features["a"][0] == expected


@pytest.mark.parametrize(
    ("content", "code", "detail"),
    [
        ("", "empty-file", "t.csv"),
        ("\n\n", "no-rows", "t.csv"),
        (HEADER, "no-rows", "t.csv"),
        (CSV + "Oslo,1,2,3,a\n", "ragged-row", "line 6: 5 cells where 4"),
        (CSV + BODY * 100 + "Oslo,1,2,3,a\n", "ragged-row", "line 406: 5 cells where 4"),
        (CSV + BODY * 100 + "Oslo,x,2,a\n", "invalid-cell", "line 406: column 'größe' holds 'x'"),
        (CSV + '"Oslo,1,2,a\n', "unclosed-quote", "line 6"),
        ("a b y\n1 2 u\n3 v\n4 5 u\n", "ragged-row", "line 3: 2 cells"),
    ],
    ids=range(8),
)
def test_malformed_text_raises(load_file, content, code, detail):
    with expect_input_error(code, detail):
        load_file(content)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.gz", "zip", "dta", "sas7bdat", "xpt"])
def test_corrupt_binary_file_raises(load_file, suffix):
    with expect_input_error("unreadable-file"):
        load_file(CSV * 20, f"t.{suffix}")


def test_unsupported_format_raises(load_file):
    with expect_input_error("unsupported-format", r"\.xls"):
        load_file(CSV, "t.xls")


def test_size_limit_counts_decompressed_bytes(load_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000)

    with expect_input_error("file-too-large"):
        load_file(gzip.compress((CSV + BODY * 100).encode()), "t.csv.gz")


def test_cache_detects_change_with_equal_mtime(load_file, tmp_path):
    load_file(CSV)
    path = tmp_path / "t.csv"
    stat = path.stat()
    path.write_text(CSV.replace("7", "8"), encoding="utf-8")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    assert load_file().features["größe"][2] == 8
