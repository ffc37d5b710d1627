"""The result of `harness.history`: each job's score over commits, as a table and a plot."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import pandas as pd

from harness.analysis.settings import group_by
from harness.gate.history import HistoryPoint, Timeline
from harness.gate.rules import State
from harness.reporting.blocks import Block, Document, Image, Section, Table
from harness.reporting.renderers.spreadsheet import render_csv
from harness.reporting.result import DocumentResult
from harness.utils.formatting import format_number, format_signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECENT_POINT_COUNT = 10
MAX_JOBS = 40
MAX_EVALUATIONS = 40
NOTABLE_STATES = (State.WORSE, State.BETTER, State.FAILED, State.INCOMPARABLE)


@dataclass(frozen=True, repr=False)
class ScoreHistory(DocumentResult):
    """The scores of an experiment's jobs over commits.

    Attributes:
        name: The experiment's name.
        timeline: The checkpoints, and each job's outcome at each of them.
        evaluations: The evaluations of the experiment's models on new data, oldest first.
    """

    name: str
    timeline: Timeline
    evaluations: Sequence[Mapping[str, Any]] = ()

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One row for each job at each check."""
        return [self._build_row(track, point) for track in self.timeline.tracks for point in track]

    def render(self, format: str = "table") -> str:
        """Render the history as `format`: `table`, `md`, `latex`, `csv` or `json`."""
        if format == "csv":
            return render_csv(pd.DataFrame([*self.rows, *self.evaluations]))
        if format == "json":
            document = {"history": self.rows, "evaluations": list(self.evaluations)}
            return json.dumps(document, indent=2, allow_nan=False)
        return super().render(format)

    def figure(self) -> Figure:
        """Return a matplotlib figure of the `timeline`."""
        from harness.gate.history_plot import plot_score_history

        labels = [checkpoint.label for checkpoint in self.timeline.checkpoints]
        return plot_score_history(self._title, labels, self._sort_tracks())

    @cached_property
    def png(self) -> bytes:
        from harness.utils.plot_style import render_png

        return render_png(self.figure())

    @property
    def _title(self) -> str:
        return f"{self.name}: scores over commits"

    def _build_document(self, format: str) -> Document:
        blocks: list[Block] = []
        if self.timeline.tracks:
            if format == "html":
                blocks.append(Image(self._title, self.png))
            blocks.append(self._build_score_table())
        if self.evaluations:
            blocks.append(Section("Models on new rows", [self._build_evaluation_table()]))
        return Document(self._title, blocks)

    def _build_evaluation_table(self) -> Table:
        """Tabulate `evaluations` by model, in logging order and without duplicates."""
        get_key = itemgetter("model", "data", "rows", "score")
        distinct = list({get_key(row): row for row in self.evaluations}.values())
        rows = [
            [
                f"{row['job']} ({row['run_id'][:8]})",
                row["time"][:10],
                row["data"],
                f"{row['rows']:,}",
                row["metric"],
                _format_score(row["score"]),
                _format_score(row["promised"]),
                row["state"] + (f"; drift in {row['drift']}" if row["drift"] else ""),
            ]
            for model_rows in group_by(distinct[-MAX_EVALUATIONS:], itemgetter("model")).values()
            for row in model_rows
        ]
        header = ["model", "date", "data", "rows", "metric", "score", "reference", "note"]
        note = "--format csv lists the earlier ones too." if len(distinct) > len(rows) else ""
        return Table(header, rows, [0, 1, 2, 4, 7], note)

    def _sort_tracks(self) -> list[Sequence[HistoryPoint]]:
        """Return the tracks of `timeline`, with those whose score changed first."""
        return sorted(self.timeline.tracks, key=lambda track: not any(p.has_changed for p in track))

    def _build_row(self, track: Sequence[HistoryPoint], point: HistoryPoint) -> dict[str, Any]:
        checkpoints = self.timeline.checkpoints
        checkpoint = checkpoints[point.checkpoint_index]
        outcome = point.outcome
        metric = outcome.job.metric
        score = outcome.job.scores.get(metric)
        change = None
        if outcome.before and outcome.state is not State.INCOMPARABLE:
            previous_score = outcome.before.scores.get(metric)
            if score is not None and previous_score is not None:
                change = score - previous_score
        ancestor_index = point.ancestor_index
        time = datetime.fromtimestamp(checkpoint.timestamp_ms / 1e3, UTC)
        return {
            "job": track[-1].outcome.job.name,
            "commit": checkpoint.commit,
            "dirty": checkpoint.is_dirty,
            "branch": checkpoint.branch,
            "since": None if ancestor_index is None else checkpoints[ancestor_index].commit,
            "time": time.isoformat(timespec="seconds"),
            "metric": metric,
            "score": score,
            "change": change,
            "state": outcome.state.value,
            "moved": point.has_changed,
            "reason": "; ".join(outcome.reasons),
            "changed": "; ".join(outcome.changes),
        }

    def _build_score_table(self) -> Table:
        rows = [
            row for track in self._sort_tracks()[:MAX_JOBS] for row in self._format_track(track)
        ]
        notes = []
        if any(checkpoint.is_dirty for checkpoint in self.timeline.checkpoints):
            notes.append("+ marks uncommitted changes.")
        if hidden_count := sum(map(len, self.timeline.tracks)) - len(rows):
            notes.append(f"{hidden_count:,} more rows are not shown; --format csv lists them all.")
        header = ["job", "commit", "branch", "metric", "score", "change", "note"]
        return Table(header, rows, [0, 1, 2, 3, 6], " ".join(notes))

    def _format_track(self, track: Sequence[HistoryPoint]) -> Iterator[list[str]]:
        """Yield table rows for the first, the most recent and the notable points of `track`."""
        checkpoints = self.timeline.checkpoints
        for index, point in enumerate(track):
            is_notable = point.outcome.state in NOTABLE_STATES
            if 0 < index < len(track) - RECENT_POINT_COUNT and not is_notable:
                continue
            row = self._build_row(track, point)
            note = _describe_outcome(point) if is_notable else ""
            ancestor_index = point.ancestor_index
            if ancestor_index is not None and ancestor_index != track[index - 1].checkpoint_index:
                note = f"since {checkpoints[ancestor_index].label} {note}".strip()
            yield [
                "" if index else row["job"],
                checkpoints[point.checkpoint_index].label,
                row["branch"] or "",
                row["metric"],
                _format_score(row["score"]),
                "" if row["change"] is None else format_signed(row["change"]),
                note,
            ]


def _describe_outcome(point: HistoryPoint) -> str:
    outcome = point.outcome
    if not point.has_changed:
        return f"{outcome.state}: {'; '.join(outcome.reasons)}"
    note = f"moved: {outcome.state}"
    if outcome.results[0].metric != outcome.job.metric:
        note += f" in {outcome.results[0].metric}"
    if outcome.changes:
        note += f" ({'; '.join(outcome.changes)})"
    return note


def _format_score(score: float | None) -> str:
    return "-" if score is None else format_number(score)
