"""Prints a document in a terminal."""

import io
import re
from collections.abc import Sequence

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from harness.reporting import MAX_LINE_WIDTH
from harness.reporting.blocks import Answer, Block, Code, Document, Item, Paragraph, Section, Table

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STYLES = {"plain": "", "note": "dim", "good": "green", "warning": "yellow", "bad": "red"}


def render_text(document: Document) -> str:
    """Return the terminal output of `document`, without styles."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=MAX_LINE_WIDTH, color_system=None, force_jupyter=False)
    print_document(document, console)
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def print_document(document: Document, console: Console) -> None:
    print_blocks(
        document.blocks[::-1] if document.reverse_in_terminal else document.blocks, console
    )


def print_blocks(blocks: Sequence[Block], console: Console, indent: int = 0) -> None:
    width = min(console.width, MAX_LINE_WIDTH)

    def print_spans(*spans: tuple[str, str], indent: int = indent) -> None:
        print_wrapped(_build_text(*spans), console, width, indent)

    for index, block in enumerate(filter(None, blocks)):
        match block:
            case Section(title, children, subtitle, tone=tone):
                console.line(min(index, 1))
                has_heading = title and not isinstance(children[0], Section)
                if has_heading:
                    suffix = f": {subtitle}".removesuffix(": ")
                    print_spans((title, f"bold {_STYLES[tone]}"), (suffix, ""))
                print_blocks(children, console, 2 if has_heading else 0)
            case Paragraph(text, lead, tone):
                if lead and text:
                    lead += " "
                print_spans((lead, f"bold {_STYLES[tone]}"), (text, _STYLES[tone]))
            case Answer(subject, headline, evidence):
                print_spans((f"{subject}: {headline} ", "bold"), (evidence, ""))
            case Item(label, text, tag, detail):
                print_spans((f"{tag} ".lstrip(), "yellow"), (label, "bold"), (f": {text}", ""))
                if detail:
                    print_blocks([detail], console, indent + 2)
            case Code(text):
                for line in text.split("\n"):
                    style = "cyan" if line.startswith("harness ") else ""
                    console.print(_build_text((" " * indent + line, style)), soft_wrap=True)
            case Table():
                console.print(_build_table(block), width=width)
                if block.note:
                    print_spans((block.note, "dim"), indent=2)


def print_wrapped(text: Text, console: Console, width: int, indent: int = 0) -> None:
    """Print `text` in lines of at most `width` characters, including `indent` spaces."""
    for line in text.wrap(console, width - indent):
        line.rstrip()  # in place; rich leaves trailing spaces
        console.print(Text(" " * indent) + line, soft_wrap=True)


def _build_table(table: Table) -> rich.table.Table:
    rich_table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for index, title in enumerate(table.header):
        is_text = index in table.text_columns
        rich_table.add_column(
            _build_text((title, "")),
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=table.is_sortable and not is_text,
        )
    for index, row in enumerate(table.rows):
        rich_table.add_row(
            *(
                _build_text((cell, "bold" if (index, column) in table.bold_cells else ""))
                for column, cell in enumerate(row)
            ),
            style="green" if index in table.highlighted_rows else None,
            end_section=index + 1 + table.footer_row_count == len(table.rows),
        )
    return rich_table


def _build_text(*spans: tuple[str, str]) -> Text:
    """Join `spans` of (text, style), without interpreting markup or escape sequences."""
    return Text.assemble(*((_CONTROL_CHARACTERS.sub(" ", text), style) for text, style in spans))
