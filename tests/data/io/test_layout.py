"""Header detection, and the removal of rows that are not data."""

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import expect_input_error, load_frame

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "firm": RANDOM.choice(["Shell", "Eni"], 60),
        "size": RANDOM.normal(50, 9, 60).round(1),
        "staff": RANDOM.integers(5, 90, 60),
        "y": RANDOM.choice(["no", "yes"], 60),
    }
)
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
DIGEST = load_frame(FRAME).digest

SHORT_CSV = "city,größe,n,y\nNew York,1200.5,3,a\nOslo,-2.25,,b\nOslo,7,4,a\nNew York,0.5,1,b\n"
SHORT_HEADER, SHORT_BODY = SHORT_CSV.split("\n", 1)


@pytest.mark.parametrize(
    ("content", "target", "expected_names"),
    [
        (SHORT_BODY, "3", ["0", "1", "2"]),
        ("a,a,y\n1,2,u\n3,5,v\n", "y", ["a", "a.1"]),
        ("2019,2020,y\n7,2,u\n3,5,v\n", "y", ["2019", "2020"]),
        ("0,1,2\n7,2,1\n3,5,0\n", 2, ["0", "1"]),
        ("u,p,k\nv,q,m\nu,q,k\nv,p,m\n", -1, ["0", "1"]),
    ],
)
def test_header_detection(load_file, content, target, expected_names):
    assert list(load_file(content, target=target).features) == expected_names


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"Sales, by city\n\n{SHORT_CSV}", "Skipped 1 line"),
        (f"Sales,,,\n,,,\n{SHORT_CSV}", "Skipped 1 line"),
        (f"{SHORT_HEADER}\n\n,,,\n{SHORT_BODY}", "2 empty row(s), first on line 2"),
        (f"{SHORT_CSV}Total,1205.75,8,\nSource: our books\n", "2 row(s) of totals"),
        (f"{SHORT_CSV}{SHORT_HEADER}\n", "repeat(s) of the header, first on line 6"),
        (f"{SHORT_HEADER}\n,kg,items,\n{SHORT_BODY}", "row of units"),
        (f"{SHORT_HEADER}\n,-,-,\n{SHORT_BODY}", "row of units"),
        (f"{SHORT_CSV}```\n", "1 row(s) of totals or remarks"),
    ],
)
def test_non_data_rows_are_skipped_and_reported(load_file, content, note):
    dataset = load_file(content)

    assert dataset.digest == load_file(SHORT_CSV).digest
    assert note in " ".join(dataset.notes)


def test_sparse_last_row_is_data(load_file):
    assert len(load_file(SHORT_CSV + "San Jose,,,a\n").features) == 5


@pytest.mark.parametrize(
    "subheader",
    [
        "Response,Open-Ended Response,Open-Ended Response,Response",
        "Which firm?,How large?,How many?,Happy?",
        "Which firm?,How large?,How many?,Happy?\n"
        + ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(4)),
        ",kg,,",
        ",$,-,",
    ],
)
def test_subheader_rows_are_skipped(load_file, subheader):
    assert load_file(f"{HEADER}\n{subheader}\n{BODY}").digest == DIGEST


def test_checkbox_names_join_question_and_choice(load_file):
    body = "No,,Car,Van\nYes,Bike,Car,Van\nNo,Bike,Car,Van\n" * 20

    dataset = load_file(f"y,Own?,,\nResponse,Bike,Car,Van\n{body}")

    names = [column.name for column in dataset.columns]
    assert names == ["y", "Own?: Bike", "Own?: Car", "Own?: Van"]
    assert dataset.classes == ("No", "Yes")
    assert len(dataset.y) == 60


def test_first_row_with_rare_label_is_data(load_file):
    assert len(load_file("k,y\nc,u\n" + "a,u\nb,v\na,v\nb,u\na,v\nb,v\n" * 10).y) == 61


def test_company_named_total_is_data(load_file):
    assert len(load_file(f"{CSV}Total,51.5,12,yes\n").y) == 61


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
def test_aggregate_footer_is_skipped(load_file, aggregation):
    size, staff = FRAME[["size", "staff"]].agg(aggregation)

    assert load_file(f"{CSV}Total,{size:.2f},{staff:.2f},all\n").digest == DIGEST


def test_short_row_error_suggests_no_setting(load_file):
    with expect_input_error("ragged-row", "line 62") as error:
        load_file(f"{CSV}Eni,40,no\n{BODY}")

    assert "dataset." not in str(error.value)


@pytest.mark.parametrize(
    "separator",
    [
        f"\nSouth site\n{HEADER}\n",
        f"2024,,,\n{HEADER}\n",
        f"Total,1,2,\n\nSouth site, east wing\nSecond visit\n\n{HEADER}\n",
        "\nSouth site\n",
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 5])
def test_section_titles_are_skipped(load_file, separator, repeat_count):
    section = BODY * repeat_count
    expected = load_file(f"{HEADER}\n{section}{section}")

    dataset = load_file(f"North site\n{HEADER}\n{section}{separator}{section}")

    assert dataset.digest == expected.digest


def test_section_title_in_numeric_column_is_skipped(load_file):
    header, section = FRAME.drop(columns="firm").to_csv(index=False).split("\n", 1)

    assert len(load_file(f"{header}\n{section}South site,,\n{section}").y) == 120


def test_row_with_only_first_label_is_data(load_file):
    assert len(load_file(f"{CSV}Eni,,,\n{BODY}", target=None).features) == 121
