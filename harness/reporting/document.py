"""Assembles the registered sections into the report of an experiment."""

from collections.abc import Mapping

from harness.reporting.blocks import Document
from harness.reporting.sections.base import ReportContext
from harness.reporting.sections.registry import BENCHMARK_SECTIONS, SECTIONS

MIN_BENCHMARK_DATASETS = 4


def build_report(context: ReportContext, title: str, links: Mapping[str, str]) -> Document:
    """Build each registered section from `context`. `links` holds URLs by label."""
    analysis = context.analysis
    datasets = {ranking.first_run.dataset for ranking in analysis.rankings}
    is_benchmark = analysis.benchmark is not None and len(datasets) >= MIN_BENCHMARK_DATASETS
    is_condensed = context.is_narrow and is_benchmark
    builders = BENCHMARK_SECTIONS if is_condensed else SECTIONS
    sections = [section for build_sections in builders for section in build_sections(context)]
    return Document(title, sections, links, reverse_in_terminal=not is_condensed)
