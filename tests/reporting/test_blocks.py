"""Every block type, in every renderer."""

from html.parser import HTMLParser
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from harness.api.results.comparison import Comparison
from harness.reporting import document
from harness.reporting.blocks import (
    Answer,
    Bar,
    BarChart,
    Block,
    Code,
    Document,
    Fields,
    Image,
    Item,
    LineChart,
    Paragraph,
    Section,
    Series,
    Table,
)
from harness.reporting.result import DocumentResult
from tests.support.runs import make_run

MARKDOWN = MarkdownIt("commonmark").enable("table")
HTML_RENDERERS = {
    "page": DocumentResult.html,
    "notebook": DocumentResult._repr_html_,
    "md": lambda result: MARKDOWN.render(result.render("md")),
}


class AllBlocksResult(DocumentResult):
    """One block of each type, with `text` in every text field."""

    def __init__(self, text):
        self.blocks = [
            Paragraph(text, text),
            Answer(text, text, text),
            Item(text, text, text, Code(text)),
            Fields({text: text}),
            LineChart(text, text, text, [Series(text, [0, 1], [2, 2], 0)], text),
            BarChart(text, [Bar(text, 1, text, text)], text),
            Code(text),
            Table([text], [[text]], [0], text),
            Image(text, b""),
            Section(text, [Paragraph(text)], text),
        ]

    def _build_document(self, format):
        return Document("title", [Section("section", self.blocks)])


def parse_html(html):
    """Return the start tags and the text of `html`."""
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(html)
    return tags, "".join(texts)


def test_fixture_covers_all_block_types():
    assert {type(block) for block in AllBlocksResult("").blocks} == set(get_args(Block))


# Markdown has no charts or definition lists.
@pytest.mark.parametrize(("view", "expected_count"), [("page", 28), ("notebook", 28), ("md", 16)])
def test_renderer_includes_all_text_fields(view, expected_count):
    _, text = parse_html(HTML_RENDERERS[view](AllBlocksResult("WORD")))

    assert text.count("WORD") == expected_count


@pytest.mark.parametrize("render", HTML_RENDERERS.values(), ids=HTML_RENDERERS)
@pytest.mark.parametrize("markup", ['"><b>x</b>', "```", "1. x", "- x", "a|*b*", "[x](y)", "---"])
def test_renderer_escapes_markup(render, markup):
    expected_tags, reference_text = parse_html(render(AllBlocksResult("WORD")))

    tags, text = parse_html(render(AllBlocksResult(markup)))

    assert tags == expected_tags
    assert text == reference_text.replace("WORD", markup)


def test_latex_comments_out_multiline_text():
    lines = AllBlocksResult("a\n\\input{b}\r\\input{c}").render("latex").splitlines()

    assert not any("\\input" in line for line in lines if not line.startswith("%"))


def test_registered_section_appears_in_all_formats(monkeypatch):
    def build_extra_section(context):
        yield Section("Extra", [Table(["name"], [["a new cell"]], [0])])

    monkeypatch.setattr(document, "SECTIONS", (*document.SECTIONS, build_extra_section))
    comparison = Comparison("x", [make_run()])

    texts = [comparison.render(format) for format in ("table", "md", "latex")]

    for text in (*texts, comparison.html(), comparison._repr_html_()):
        assert "Extra" in text
        assert "a new cell" in text
