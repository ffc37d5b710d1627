"""The format-independent blocks of a document.

Every string in a block is unescaped text. Each renderer escapes it for its own format.
"""

import mimetypes
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

Tone = Literal["plain", "note", "good", "warning", "bad"]


@dataclass(frozen=True)
class Paragraph:
    text: str = ""
    lead: str = ""  # in bold, before `text`
    tone: Tone = "plain"


@dataclass(frozen=True)
class Code:
    """Lines that are never wrapped, so that commands and paths can be copied."""

    text: str


@dataclass(frozen=True)
class Item:
    """A list item, displayed as `tag label: text`."""

    label: str
    text: str
    tag: str = ""
    detail: Paragraph | Code | None = None


@dataclass(frozen=True)
class Answer:
    """A conclusion with its evidence. Only HTML displays `key_numbers` and `summary`."""

    subject: str
    headline: str
    evidence: str
    is_doubtful: bool = False
    key_numbers: Mapping[str, str] = field(default_factory=dict)
    summary: Mapping[str, str] = field(default_factory=dict)  # non-technical text, by heading


@dataclass(frozen=True)
class Fields:
    """A definition list. Only HTML displays it."""

    values: Mapping[str, str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class RowDetail:
    """The content of an expanded row of a sortable table."""

    settings: Sequence[str]
    command: str
    url: str = ""
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int]  # the other columns are numeric, and right-aligned
    note: str = ""
    caption: str = ""  # for LaTeX; defaults to the section's title
    highlighted_rows: Sequence[int] = ()
    is_sortable: bool = False  # HTML sorts, filters and paginates the rows
    bold_cells: Collection[tuple[int, int]] = ()  # (row, column)
    secondary_columns: Collection[int] = ()  # hidden on narrow screens and in print
    row_details: Sequence[RowDetail] = ()
    footer_row_count: int = 0  # the last rows, which summarize the others
    label: str = ""  # for LaTeX; defaults to the section's title


@dataclass(frozen=True)
class Image:
    """An encoded image. Only HTML displays it."""

    title: str
    content: bytes
    media_type: str = "image/png"
    is_wide: bool = False
    mobile_content: bytes = b""  # a PNG for narrow screens, without the title and the note
    note: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    color_index: int | None = None  # None for a dashed reference line


@dataclass(frozen=True)
class LineChart:
    """A line chart. Only HTML displays it."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    note: str = ""
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    length: float
    value: str
    remark: str = ""
    is_faint: bool = False


@dataclass(frozen=True)
class BarChart:
    """A horizontal bar chart. Only HTML displays it."""

    title: str
    bars: Sequence[Bar]
    note: str = ""
    max_length: float | None = None  # the length of a full bar; defaults to the longest


@dataclass(frozen=True)
class Section:
    """Blocks under an optional title. A section without blocks is falsy, and is not displayed."""

    title: str
    blocks: Sequence[Block]
    subtitle: str = ""
    anchor: str = ""  # the HTML id
    tone: Tone = "plain"
    is_collapsed: bool = False
    is_boxed: bool = False  # HTML puts it on one card, even if it has subsections

    def __bool__(self) -> bool:
        return any(self.blocks)


Block = Paragraph | Code | Item | Answer | Fields | Table | Image | LineChart | BarChart | Section


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    links: Mapping[str, str] = field(default_factory=dict)  # URLs by label, for HTML
    # For `blocks` in descending importance: a terminal is read from its last line.
    reverse_in_terminal: bool = False


def build_images(files: Mapping[str, bytes]) -> list[Image]:
    """Return a block for each of `files` that is an image, with its file name as the title."""
    return [
        Image(PurePosixPath(name).stem.replace("_", " "), content, media_type)
        for name, content in files.items()
        if (media_type := mimetypes.guess_type(name)[0] or "").startswith("image/")
    ]
