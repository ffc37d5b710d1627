"""Renders a document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator, Sequence

from harness.reporting.blocks import Answer, Block, Code, Document, Item, Paragraph, Section, Table

# An underscore inside a word is never emphasis, so n_neighbors needs no escape.
_SPECIAL_CHARACTERS = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: object) -> str:
    r"""Escape `text` for a table cell or the middle of a line.

    >>> print(escape_markdown("<b> a|b $x$ n_neighbors"))
    \<b\> a\|b \$x\$ n_neighbors
    """
    return _SPECIAL_CHARACTERS.sub(r"\\\g<0>", " ".join(str(text).splitlines()))


def render_markdown(document: Document, level: int = 1) -> str:
    """Render `document`, with its title as a heading of `level`."""
    return "\n\n".join(iter_markdown([Section(document.title, document.blocks)], level)) + "\n"


def iter_markdown(blocks: Sequence[Block], level: int = 1) -> Iterator[str]:
    """Yield the Markdown paragraphs of `blocks`, whose outermost headings have `level`."""
    for block in filter(None, blocks):
        match block:
            case Section(title, children, subtitle):
                if title:
                    yield f"{'#' * level} {escape_markdown(title)}"
                if subtitle:
                    yield _escape_line(subtitle)
                yield from iter_markdown(children, level + 1)
            case Paragraph(text, lead=""):
                yield _escape_line(text)
            case Paragraph(text, lead):
                yield f"{_format_bold(lead)} {escape_markdown(text)}".strip()
            case Answer(subject, headline, evidence):
                yield f"{_format_bold(f'{subject}: {headline}')} {escape_markdown(evidence)}"
            case Item():
                yield from _iter_item_paragraphs(block)
            case Code(text):
                fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
                yield f"{fence}\n{text}\n{fence}"
            case Table():
                yield _render_table(block)
                if block.note:
                    yield _escape_line(block.note)


def _iter_item_paragraphs(item: Item) -> Iterator[str]:
    lead = _format_bold(item.tag or item.label)
    if item.tag:
        lead += f" ({escape_markdown(item.label)})"
    yield f"- {lead}: {escape_markdown(item.text)}"
    if item.detail:
        (paragraph,) = iter_markdown([item.detail])
        yield "\n".join(f"  {line}" for line in paragraph.splitlines())


def _render_table(table: Table) -> str:
    rows = [list(map(escape_markdown, row)) for row in table.rows]
    for row, column in table.bold_cells:
        rows[row][column] = _format_bold(table.rows[row][column])
    alignment = [":--" if i in table.text_columns else "--:" for i in range(len(table.header))]
    header = list(map(escape_markdown, table.header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))


def _escape_line(text: str) -> str:
    """Escape `text` for the start of a line, where it could also begin a list or a rule."""
    return re.sub(r"^(\d+(?=[.)])|(?=[-+]))", r"\1\\", escape_markdown(text).strip())


def _format_bold(text: str) -> str:
    return f"**{escape_markdown(text).strip()}**"
