"""The table of scores by segment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.reporting.blocks import Section, Table
from harness.utils.formatting import format_interval, format_number

if TYPE_CHECKING:
    from harness.metrics.segments import Segment


def build_segments_section(metric: str, segments: Sequence[Segment], note: str = "") -> Section:
    rows = [
        [
            segment.column,
            segment.value,
            f"{segment.row_count:,}",
            format_number(segment.score),
            format_interval(segment.interval),
        ]
        for segment in segments
    ]
    table = Table(["column", "segment", "rows", metric, "95% interval"], rows, [0, 1], note)
    return Section("Segments", [table] if rows else [])
