"""The protocol of a report section, and its input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from harness.analysis.results import Analysis
from harness.reporting.artifacts import ReportArtifacts
from harness.reporting.blocks import Block, Paragraph, Section
from harness.utils.formatting import format_count


@dataclass(frozen=True)
class ReportContext:
    """The input of every section."""

    analysis: Analysis
    format: str  # "table" (a terminal or a notebook), "md", "latex" or "html"
    figures: Sequence[Block] = ()  # only for HTML
    artifacts: ReportArtifacts | None = None  # only for HTML

    @property
    def is_truncated(self) -> bool:
        """Whether long lists are truncated."""
        return self.format == "table"

    @property
    def is_narrow(self) -> bool:
        """Whether tables have fewer columns."""
        return self.format in ("table", "latex")

    def truncate_blocks(
        self, blocks: Iterable[Block], total_count: int, max_count: int, noun: str
    ) -> list[Block]:
        """Return `blocks`, or in a truncated report the first `max_count` and a count of the rest.

        `blocks` is consumed lazily, so the caller passes its length as `total_count`.
        """
        if not self.is_truncated or total_count <= max_count:
            return list(blocks)
        omitted = format_count(total_count - max_count, f"more {noun}")
        note = Paragraph(f"{omitted}: see --format md or --html.", tone="note")
        return [*islice(blocks, max_count), note]


class SectionBuilder(Protocol):
    """A function that yields one part of the report, in every format. It may yield nothing."""

    def __call__(self, context: ReportContext, /) -> Iterable[Section]: ...
