"""The text formats of a comparison, and how each escapes the user's text."""

import csv
import io
import json
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.api.results.comparison import Comparison
from harness.core.errors import InputError
from harness.reporting import FORMATS
from harness.reporting.renderers.markdown import escape_markdown
from harness.reporting.renderers.spreadsheet import render_csv
from tests.support.runs import make_failed_run, make_run, make_runs_for_all_figures

MARKUP_SAMPLES = ["<b>", "=1+1", "$x$", "a|b", "[red]", "[/x]", "__x__", ":smile:", "&amp;"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def list_unformatted_spans(markdown):
    """Return the cells and lines of `markdown` that parse as text without any formatting."""
    spans = [token.children for token in MARKDOWN.parse(markdown) if token.type == "inline"]
    return [span[0].content for span in spans if len(span) == 1 and span[0].type == "text"]


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture(scope="module")
def json_document():
    """The JSON of runs with non-finite values. Parsing fails on NaN or Infinity."""
    runs = [*make_runs_for_all_figures(), make_run("odd", math.nan, {"limit": math.inf})]
    return json.loads(Comparison("x", runs).render("json"), parse_constant=pytest.fail)


@pytest.fixture(scope="module", params=MARKUP_SAMPLES)
def markup_comparison(request):
    """A comparison whose name is markup, and is also a dataset's name and a setting's value."""
    return Comparison(request.param, make_runs_for_all_figures(request.param, request.param))


def test_json_has_documented_keys(json_document):
    assert list(json_document) == ["runs", "verdicts", "findings", "across"]
    for verdict in json_document["verdicts"]:
        assert list(verdict) == ["dataset", "metric", "best", "tied", "recommended", "answer"]


def test_json_best_run_has_rank_1(json_document):
    ranks = {run["run_id"]: run["rank"] for run in json_document["runs"]}

    assert {ranks[verdict["best"]] for verdict in json_document["verdicts"]} == {1}


def test_json_finding_has_value(json_document):
    values = {finding["code"]: finding.get("value") for finding in json_document["findings"]}

    assert values["elbow"] == 3


@pytest.mark.parametrize("format", FORMATS)
def test_output_includes_failure(format):
    comparison = Comparison("x", [make_run("a"), make_failed_run("c")])

    assert "ValueError: no" in comparison.render(format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("runs", [[], [make_failed_run()], [make_run(score=math.nan)]])
def test_output_without_scores_recommends_nothing(runs, format):
    text = Comparison("x", runs).render(format)

    assert text.endswith("\n")
    assert "Use " not in text


def test_unknown_format_raises():
    with pytest.raises(InputError, match="Did you mean 'latex'") as error:
        Comparison("x", []).render("tex")

    assert error.value.code == "unknown-format"


def test_terminal_prints_markup_literally(markup_comparison):
    markup = markup_comparison.name

    text = " ".join(repr(markup_comparison).split())

    assert f"{markup}: Use knn n_neighbors=5 weights={markup}." in text


def test_markdown_escapes_markup(markup_comparison):
    markup = markup_comparison.name

    spans = list_unformatted_spans(markup_comparison.render("md"))

    assert {markup, f"knn n_neighbors=9 weights={markup}"} <= set(spans)


def test_csv_preserves_markup(markup_comparison):
    markup = markup_comparison.name
    expected = f"'{markup}" if markup.startswith("=") else markup

    assert any(expected in row for row in parse_csv(markup_comparison.render("csv")))


def test_notebook_escapes_html(markup_comparison):
    assert "<b>" not in markup_comparison._repr_html_()


def test_terminal_drops_escape_sequence():
    assert "\x1b" not in repr(Comparison("x", [make_run(dataset="\x1b[2J")]))


def test_wrapped_title_has_no_trailing_space():
    lines = repr(Comparison("x", [make_run(dataset="long name " * 12)])).splitlines()

    assert [line for line in lines if line.endswith(" ")] == []


def test_latex_escapes_special_characters():
    text = Comparison("x", [make_run(r"a_b&c%$x$\d")]).render("latex")

    assert r"1 & a\_b\&c\%\$x\$\textbackslash{}d & " in text


@given(st.text("ab1_*`<>|[]()!\\$~&#;: ", min_size=1).map(str.strip).filter(bool))
def test_markdown_cell_round_trips(text):
    assert list_unformatted_spans(f"| {escape_markdown(text)} |\n|---|") == [text]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_csv_escapes_only_formulas(dtype):
    cells = ["=1+1", "+a", "-2+3", "@x", " =1", "-2", "-1e-3", "a=b", None]
    table = pd.DataFrame({"=name": pd.Series(cells, dtype=dtype), "n": -1.5})

    rows = parse_csv(render_csv(table))

    formulas = ["'=name", "'=1+1", "'+a", "'-2+3", "'@x", "' =1"]
    assert [row[0] for row in rows] == [*formulas, "-2", "-1e-3", "a=b", ""]
    assert rows[1][1] == "-1.5"
    assert table.iloc[0, 0] == "=1+1"
