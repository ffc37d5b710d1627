"""The section that holds the sweep's figures."""

from collections.abc import Iterator

from harness.reporting.blocks import Section
from harness.reporting.sections.base import ReportContext


def build_tradeoffs_section(context: ReportContext) -> Iterator[Section]:
    yield Section("Trade-offs", context.figures, anchor="figures")
