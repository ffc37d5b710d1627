"""The result of `harness.compare` for two experiments."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from harness.analysis.benchmark.difference import JobChange, JobScore, diff_experiments
from harness.analysis.results import Analysis
from harness.analysis.settings import UNSET, format_setting
from harness.api.results.comparison import Comparison
from harness.planning.fingerprint_changes import describe_changes
from harness.reporting.blocks import Answer, Block, Document, Item, Paragraph, Section, Table
from harness.reporting.result import DocumentResult
from harness.reporting.sections.recommendation import build_answer
from harness.utils.formatting import format_count, format_list, format_number, format_signed
from harness.utils.json_values import to_json_value

if TYPE_CHECKING:
    import pandas as pd

MAX_TERMINAL_ROWS = 25
_COLUMNS = ("dataset", "job", "metric", "a", "b", "change", "p", "outcome", "run_a", "run_b")


class ExperimentDiff(DocumentResult):
    """The jobs that two experiments have in common, and each one's change from `a` to `b`."""

    def __init__(self, a: Comparison, b: Comparison) -> None:
        self.a = a
        self.b = b
        self.difference = diff_experiments(a.analysis, b.analysis)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each pair of jobs, the most significant change first."""
        import pandas as pd

        return pd.DataFrame(map(_build_row, self.difference.changes), columns=list(_COLUMNS))

    def render(self, format: str = "table") -> str:
        """Return the pairs as text in `format`: "table", "md", "csv", "json" or "latex"."""
        if format == "csv":
            from harness.reporting.renderers.spreadsheet import render_csv

            return render_csv(self.table)
        if format != "json":
            return super().render(format)
        document = {
            "a": self.a.name,
            "b": self.b.name,
            "changes": self._list_causes(),
            "jobs": list(map(_build_row, self.difference.changes)),
            "only_a": _list_job_names(self.difference.only_before),
            "only_b": _list_job_names(self.difference.only_after),
        }
        return json.dumps(to_json_value(document)) + "\n"

    def _list_causes(self) -> list[str]:
        """List the differences in settings, data, code and libraries between the paired jobs."""
        causes = (cause for change in self.difference.changes for cause in _iter_causes(change))
        return list(dict.fromkeys(causes))

    def _build_document(self, format: str) -> Document:
        title = f"{self.a.name} to {self.b.name}"
        changes = self.difference.changes
        counts = Counter(change.outcome for change in changes)
        headline = "The experiments have no job in common."
        if changes:
            outcomes = format_list(
                [f"{n:,} {outcome}" for outcome, n in counts.items()], len(counts)
            )
            headline = f"Of {format_count(len(changes), 'paired job')}: {outcomes}."
        causes = self._list_causes()
        evidence = f"What changed: {format_list(causes, 6)}." if causes else ""
        is_worse = "worse" in counts or "now fails" in counts
        blocks: list[Block] = [Answer(title, headline, evidence, is_worse)]
        if rows := [_build_row(change) for change in changes if change.outcome != "same"]:
            blocks.append(self._build_table(rows, is_truncated=format == "table"))
        blocks += [
            Paragraph(f"Only in {name}: {format_list(_list_job_names(jobs), 6)}.", tone="note")
            for name, jobs in (
                (self.a.name, self.difference.only_before),
                (self.b.name, self.difference.only_after),
            )
            if jobs
        ]
        after = _build_headlines(self.b.analysis)
        changed_headlines = [
            Item(dataset, f"{after[dataset]} In {self.a.name}: {before}")
            for dataset, before in _build_headlines(self.a.analysis).items()
            if after.get(dataset, before) != before
        ]
        sections = [Section("", blocks), Section("Answers that changed", changed_headlines)]
        return Document(title, sections)

    def _build_table(self, rows: Sequence[dict[str, Any]], is_truncated: bool) -> Table:
        cells = [
            [
                row["dataset"],
                row["job"],
                row["metric"],
                format_number(row["a"]),
                format_number(row["b"]),
                format_signed(row["change"]),
                "-" if math.isnan(row["p"]) else f"{row['p']:.2g}",
                row["outcome"],
            ]
            for row in rows
        ]
        note = "p is from the corrected paired t-test on the same folds, with Holm's correction."
        if is_truncated and len(cells) > MAX_TERMINAL_ROWS:
            note += (
                f" {len(cells) - MAX_TERMINAL_ROWS:,} more not shown; --format csv lists them all."
            )
            del cells[MAX_TERMINAL_ROWS:]
        header = ["dataset", "job", "metric", self.a.name, self.b.name, "change", "p", "outcome"]
        return Table(
            header, cells, [0, 1, 2, 7], note, label="changes", is_sortable=not is_truncated
        )


def _build_row(change: JobChange) -> dict[str, Any]:
    before = change.before
    after = change.after
    metric_keys = dict.fromkeys(job.metric.key for job in (before, after) if job.metric)
    return {
        "dataset": after.dataset,
        "job": after.name,
        "metric": " / ".join(metric_keys),
        "a": before.score,
        "b": after.score,
        "change": math.nan if math.isnan(change.improvement) else after.score - before.score,
        "p": change.p_value,
        "outcome": change.outcome,
        "run_a": before.run.run_id,
        "run_b": after.run.run_id,
    }


def _iter_causes(change: JobChange) -> Iterator[str]:
    before = change.before.run
    after = change.after.run
    for key in {**before.settings, **after.settings}:
        old, new = (format_setting(run.settings.get(key, UNSET)) for run in (before, after))
        if old != new:
            yield f"{key} went from {old} to {new}"
    yield from describe_changes(before.fingerprint_inputs, after.fingerprint_inputs)


def _build_headlines(analysis: Analysis) -> dict[str, str]:
    return {each.dataset: build_answer(each, analysis).headline for each in analysis.rankings}


def _list_job_names(jobs: Sequence[JobScore]) -> list[str]:
    return [f"{job.dataset} {job.name}" if job.run.has_dataset else job.name for job in jobs]
