"""Renders the tables of a document as LaTeX, and its other blocks as comments."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.reporting.blocks import Block, Document, Section, Table
from harness.reporting.renderers.markdown import iter_markdown

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # Without braces, these would be parsed as options of the previous row's `\\`.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
# The non-ASCII letters and combining accents in pdfLaTeX's default fonts.
_SUPPORTED_LETTERS = "ßæÆøØœŒłŁ"
_SUPPORTED_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_PREAMBLE = "% Needs \\usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.\n"


def escape_latex(text: str) -> str:
    r"""Escape `text` so that it compiles with any LaTeX engine.

    >>> print(escape_latex("a_b 5% -0.5 é"))
    a\_b 5\% $-$0.5 é
    """
    return re.sub(r"(?<![\w.)])-(?=\d)", "$-$", "".join(map(_escape_character, text)))


def _escape_character(character: str) -> str:
    if not character.isprintable():
        return " "
    if character in _ESCAPES or character.isascii() or character in _SUPPORTED_LETTERS:
        return _ESCAPES.get(character, character)
    if character < "\u0180" and unicodedata.normalize("NFD", character)[-1] in _SUPPORTED_ACCENTS:
        return character
    # pdfLaTeX fails on any other character. XeLaTeX and LuaLaTeX, which define \Umathchar, do not.
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"


def render_latex(document: Document) -> str:
    parts = [_PREAMBLE]
    label_counts: Counter[str] = Counter()
    for title, block in _iter_leaf_blocks(document.blocks, document.title):
        if isinstance(block, Table):
            words = re.findall("[a-z0-9]+", f"{document.title} {block.label or title}".lower())
            label = f"tab:{'-'.join(words)}"
            label_counts[label] += 1
            if label_counts[label] > 1:
                label += f":{label_counts[label]}"
            parts.append(_render_table(block, block.caption or f"{title}.", label))
        elif lines := "\n".join(iter_markdown([block])).splitlines():
            parts.append("".join(f"% {line}\n" for line in lines))
    return "\n".join(parts)


def _iter_leaf_blocks(blocks: Sequence[Block], title: str) -> Iterator[tuple[str, Block]]:
    """Flatten the sections in `blocks`, pairing each block with its innermost `title`."""
    for block in blocks:
        if isinstance(block, Section):
            yield from _iter_leaf_blocks(block.blocks, block.title or title)
        else:
            yield title, block


def _render_table(table: Table, caption: str, label: str) -> str:
    cells = [list(map(escape_latex, row)) for row in (table.header, *table.rows)]
    for row, column in table.bold_cells:
        cells[row + 1][column] = rf"\textbf{{{cells[row + 1][column]}}}"
    header, *rows = [" & ".join(row) + r" \\" for row in cells]
    if table.footer_row_count:
        rows.insert(-table.footer_row_count, r"\midrule")
    alignment = "".join("l" if i in table.text_columns else "r" for i in range(len(table.header)))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape_latex(f'{caption} {table.note}'.strip())}}}",
            rf"\label{{{label}}}",
            r"\medskip\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )
