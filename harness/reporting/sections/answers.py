"""The sections that state each dataset's answer."""

from collections.abc import Iterator
from dataclasses import replace

from harness.analysis.results import Ranking
from harness.analysis.settings import group_by
from harness.reporting.blocks import Answer, Item, Paragraph, Section
from harness.reporting.sections.base import ReportContext
from harness.reporting.sections.recommendation import build_answer, describe_excluded_runs
from harness.reporting.sections.summary import build_summary
from harness.utils.formatting import format_list

MAX_DATASETS = 24


def build_answers_section(context: ReportContext) -> Iterator[Section]:
    rankings = context.analysis.rankings
    if not rankings:
        message = Paragraph(lead="No job has finished, so there is no answer.")
        yield Section("", [message], anchor="answer")
        return
    blocks = (_build_block(context, ranking) for ranking in rankings)
    truncated = context.truncate_blocks(blocks, len(rankings), MAX_DATASETS, "answer")
    yield Section("Answer", truncated, anchor="answer")


def _build_block(context: ReportContext, ranking: Ranking) -> Answer:
    """Return the answer of `ranking`, with a summary if it is the only one of an HTML report."""
    summary = {}
    if context.artifacts and len(context.analysis.rankings) == 1:
        summary = build_summary(ranking, context.analysis, context.artifacts)
    block = build_answer(ranking, context.analysis, with_top_features=not summary)
    return replace(block, summary=summary)


def build_headlines_section(context: ReportContext) -> Iterator[Section]:
    """Yield the answers in `context` without their evidence, with one line for equal answers."""
    analysis = context.analysis
    groups = group_by(analysis.rankings, lambda ranking: build_answer(ranking, analysis).headline)
    items = (
        Item(format_list([ranking.dataset for ranking in rankings], 8), headline)
        for headline, rankings in groups.items()
    )
    blocks = context.truncate_blocks(items, len(groups), MAX_DATASETS, "answer")
    yield Section("On each dataset", blocks, "for the evidence, see --format md or --html")


def build_excluded_runs_section(context: ReportContext) -> Iterator[Section]:
    if description := describe_excluded_runs(context.analysis):
        yield Section("", [Paragraph(description, tone="note")])
