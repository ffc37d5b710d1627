"""The sections for findings and failed jobs."""

from collections.abc import Iterator
from operator import attrgetter

from harness.analysis.settings import group_by
from harness.core.dataset import Finding
from harness.reporting.blocks import Code, Item, Paragraph, Section, Table
from harness.reporting.sections.base import ReportContext
from harness.utils.formatting import format_count, format_list

MAX_FINDINGS = 20
MAX_ERRORS = 8


def build_finding_item(finding: Finding) -> Item:
    """Return `finding` as a list item. A command or an override gets a line of its own."""
    if finding.undo:
        return Item(finding.dataset, finding.full_text, finding.code)
    advice = finding.advice
    if advice.shell_text:
        message = f"{finding.message} {advice.text}".rstrip()
        return Item(finding.dataset, message, finding.code, Code(advice.shell_text))
    detail = Paragraph(advice.text, tone="note") if advice.text else None
    return Item(finding.dataset, finding.message, finding.code, detail)


def build_findings_section(context: ReportContext) -> Iterator[Section]:
    findings = context.analysis.findings
    items = map(build_finding_item, findings)
    blocks = context.truncate_blocks(items, len(findings), MAX_FINDINGS, "finding")
    yield Section("Findings", blocks, anchor="findings")


def build_findings_by_code_section(context: ReportContext) -> Iterator[Section]:
    """Yield the findings in `context`, with one item for each code."""
    items = []
    for code, findings in group_by(context.analysis.findings, attrgetter("code")).items():
        if len(findings) == 1 and not findings[0].advice.command:
            items.append(build_finding_item(findings[0]))
            continue
        datasets = dict.fromkeys(finding.dataset for finding in findings)
        undo_steps = dict.fromkeys(finding.next_step for finding in findings if finding.undo)
        text = f"{format_list([*datasets])}. {format_list([*undo_steps], 1)}"
        items.append(Item(code, text.strip()))
    yield Section("Findings", items, "in full in --format md or --html", "findings")


def build_failures_section(context: ReportContext) -> Iterator[Section]:
    """Yield the failed jobs in `context`, grouped by error message."""
    failed_runs = context.analysis.failed
    groups = group_by(failed_runs, lambda run: run.error or "no error was recorded")
    rows = [(format_list([run.name for run in runs], 3), error) for error, runs in groups.items()]
    blocks = context.truncate_blocks((Item(*row) for row in rows), len(rows), MAX_ERRORS, "error")
    if rows and not context.is_truncated:
        blocks = [Table(["jobs", "error"], rows, [0, 1])]
    title = f"{format_count(len(failed_runs), 'job')} failed"
    yield Section(title, blocks, anchor="failed", tone="bad")
