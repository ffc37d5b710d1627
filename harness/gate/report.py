"""The result of `harness.check`, for a terminal, a pull request or a JUnit report."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.gate.baseline import JobScores
from harness.gate.junit import render_junit
from harness.gate.rules import EXIT_FAILED, EXIT_INCOMPARABLE, JobOutcome, State, get_exit_code
from harness.reporting.blocks import Block, Code, Document, Item, Paragraph, Section, Table
from harness.reporting.renderers.markdown import render_markdown
from harness.reporting.result import DocumentResult
from harness.utils.formatting import format_count, format_list, format_number, format_signed

# GitHub rejects a comment of more than 65,536 characters.
MAX_LINES_PER_SECTION = 40
MAX_LINE_LENGTH = 400
LABEL_BY_EXIT_CODE = {0: "Passed", EXIT_FAILED: "Failed", EXIT_INCOMPARABLE: "Cannot compare"}


@dataclass(frozen=True, repr=False)
class CheckResult(DocumentResult):
    """The result of `harness.check`. It is truthy if the check passed.

    Attributes:
        name: The experiment's name.
        baseline: The path of the baseline file.
        arguments: The command-line arguments that repeat the check, or None if it was called
            with Python objects.
        updates: Whether the check was called with `update=True`.
        outcomes: Each job's outcome, most severe first. Empty if there is no baseline.
        versions: The changes in library versions since the baseline.
        stopped_early: Why the sweep stopped early, if it did.
        data_changes: Pairs of a dataset's name and a change in it.
        notes: Warnings about limits that could not be evaluated.
        accepted: After an update, the outcomes against the baseline that it replaced.
    """

    name: str
    baseline: Path
    arguments: Sequence[str] | None
    updates: bool = False
    outcomes: Sequence[JobOutcome] = ()
    versions: Sequence[str] = ()
    stopped_early: str | None = None
    data_changes: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    accepted: Sequence[JobOutcome] = ()

    @property
    def exit_code(self) -> int:
        return get_exit_code(self.outcomes) if self.outcomes else EXIT_INCOMPARABLE

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        if not self.outcomes:
            return f"Cannot compare: there is no baseline at {self.baseline}."
        if self.updates and self.passed:
            return self._describe_update()
        state_counts = Counter(outcome.state for outcome in self.outcomes)
        summary = ", ".join(f"{count:,} {state}" for state, count in state_counts.items())
        if self.updates:
            return f"The baseline was not written: {summary}."
        if not any(outcome.before and outcome.after for outcome in self.outcomes):
            return f"Failed: no job matches one in {self.baseline} ({summary})."
        qualifier = " on changed data" if self.data_changes else ""
        return f"{LABEL_BY_EXIT_CODE[self.exit_code]}{qualifier}: {summary}."

    def markdown(self) -> str:
        """Render the result as a pull-request comment."""
        return render_markdown(self._build_document("md"), level=2)

    def junit(self) -> str:
        """Render the result as a JUnit report, with a test case for each of `outcomes`."""
        changes = [*(f"{name}: {change}" for name, change in self.data_changes), *self.versions]
        return render_junit(self.name, self.outcomes, self.headline, changes)

    def _describe_update(self) -> str:
        message = f"Wrote {self.baseline}, with {format_count(len(self.outcomes), 'job')}"
        if worse_count := sum(outcome.state is State.WORSE for outcome in self.accepted):
            message += f", {worse_count:,} worse than before"
        if leaks := sorted({name for outcome in self.outcomes for name in outcome.job.leaks}):
            return (
                f"{message}. It accepts a probable target leak in {format_list(leaks)}: "
                "commit it only if that data is known at prediction time."
            )
        return f"{message}. Commit it."

    def _build_document(self, format: str) -> Document:
        headline = Paragraph(lead=self.headline, tone="good" if self.passed else "bad")
        notes = [Paragraph(note, tone="warning") for note in self.notes]
        sections = [Section("", [headline, *notes, *self._build_advice()]), *self._build_sections()]
        if self.outcomes:
            sections.append(Section("Scores", [self._build_table()]))
        return Document(f"harness check: {self.name}", sections, reverse_in_terminal=True)

    @property
    def _comparisons(self) -> Sequence[JobOutcome]:
        """The outcomes against the baseline as it was before any update."""
        return self.accepted or self.outcomes

    def _build_sections(self) -> Iterator[Section]:
        failures = _list_reasons(o for o in self.outcomes if o.state.exit_code)
        if self.stopped_early:
            failures.insert(0, ("stopped early", self.stopped_early))
        jobs_by_change = defaultdict(list)
        for outcome in self._comparisons:
            for change in outcome.changes:
                jobs_by_change[change].append(outcome.job.name)
        lines_by_title = {
            "Failures": failures,
            "Accepted by this update": _list_reasons(o for o in self.accepted if o.state.exit_code),
            "Changes in the data": list(self.data_changes),
            "Improvements": _list_reasons(o for o in self._comparisons if o.state is State.BETTER),
            "Changes since the baseline": [
                *((format_list(jobs, 2), change) for change, jobs in jobs_by_change.items()),
                *(("versions", change) for change in self.versions),
            ],
        }
        for title, lines in lines_by_title.items():
            items = [
                Item(label, text[:MAX_LINE_LENGTH]) for label, text in lines[:MAX_LINES_PER_SECTION]
            ]
            if hidden_count := len(lines) - len(items):
                items.append(Item(f"{hidden_count:,} more", "--junit lists them all"))
            yield Section(title, items)

    def _build_table(self) -> Table:
        rows = [_format_row(outcome) for outcome in self._comparisons[:MAX_LINES_PER_SECTION]]
        note = ""
        if hidden_count := len(self._comparisons) - len(rows):
            note = f"{hidden_count:,} more not shown; --junit lists them all."
        header = list(rows[0])
        if self.updates and not self.accepted:  # There was no baseline to compare with.
            header = [name for name in header if name not in ("baseline", "change")]
        return Table(header, [[row[name] for name in header] for row in rows], [0, 1, 2], note)

    def _build_advice(self) -> list[Block]:
        """Return the command that writes the baseline, if that would resolve the `outcomes`."""
        states = {outcome.state for outcome in self.outcomes}
        is_unchanged = states == {State.SAME} and not self.data_changes
        if self.updates or is_unchanged or states & {State.FAILED, State.LIMIT_EXCEEDED}:
            return []
        command = "harness.check(..., update=True)"
        if self.arguments is not None:
            command = shlex.join(["harness", "check", *self.arguments, "--update"])
        advice = "If this is intended, record it:" if states else "Write one, and commit it:"
        return [Paragraph(advice), Code(command)]


def _list_reasons(outcomes: Iterable[JobOutcome]) -> list[tuple[str, str]]:
    return [(outcome.job.name, "; ".join(outcome.reasons)) for outcome in outcomes]


def _format_row(outcome: JobOutcome) -> dict[str, str]:
    """Return the cells of `outcome` in the score table, by column name."""
    metric = outcome.results[0].metric or outcome.job.metric
    old_score = _get_score(outcome.before, metric)
    new_score = _get_score(outcome.after, metric)
    is_comparable = all(result.state is not State.INCOMPARABLE for result in outcome.results)
    costs = outcome.after.costs if outcome.after else {}
    return {
        "job": outcome.job.name,
        "result": outcome.state,
        "metric": metric,
        "baseline": format_number(old_score),
        "now": format_number(new_score),
        "change": format_signed(new_score - old_score) if is_comparable else "-",
        "fit s": f"{costs['fit_seconds']:.3f}" if "fit_seconds" in costs else "-",
        "kB": f"{costs['model_bytes'] / 1e3:,.1f}" if "model_bytes" in costs else "-",
    }


def _get_score(job: JobScores | None, metric: str) -> float:
    if job is None or (score := job.scores.get(metric)) is None:
        return math.nan
    return score
