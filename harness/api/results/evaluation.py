"""The result of `harness.evaluate`."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from harness.core.schema import dump_record, stored_as, stored_record
from harness.metrics.confidence_intervals import Interval
from harness.metrics.segments import Segment
from harness.monitoring.drift import Shift
from harness.reporting.blocks import Block, Document, Item, Paragraph, Section, Table
from harness.reporting.renderers.spreadsheet import render_csv
from harness.reporting.result import DocumentResult
from harness.reporting.sections.segments import build_segments_section
from harness.utils.formatting import format_count, format_interval, format_list, format_number
from harness.utils.json_values import to_json_value

MAX_LISTED_SHIFTS = 20
_CSV_COLUMNS = ["segment", "rows", "metric", "score", "low", "high", "promised"]
_SPLIT_NAMES = {"test": "held-out test set", "val": "validation folds"}
_VERDICT_PHRASES = {
    "better": "Better than",
    "worse": "Worse than",
    "tied": "No significant difference from",
}


@dataclass(frozen=True)
class MetricScore:
    metric: str
    value: float
    interval: Interval | None
    reference: Sequence[float]  # the reference score, optionally followed by its interval; or empty
    is_worse: bool  # significantly, than the reference score
    is_gated: bool  # whether `is_worse` fails the evaluation

    def describe(self) -> str:
        text = f"{self.metric} is {_format_estimate(self.value, self.interval)}"
        if self.reference:
            text += f", against a reference score of {format_number(self.reference[0])}"
        return text


@stored_record
class PairedComparison:
    """The evaluated model against another, on the same rows."""

    model: str = stored_as("model")  # the other model
    score: float = stored_as("score")  # of the other model
    difference: float = stored_as("difference")  # the evaluated model's score minus `score`
    interval: Interval | None = stored_as("interval")  # 95%, of `difference`
    verdict: str = stored_as("verdict")  # of the evaluated model: better, worse or tied


@dataclass(frozen=True, repr=False)
class Evaluation(DocumentResult):
    """A model's scores on new labelled rows. It is truthy if the evaluation passed."""

    model: str  # its directory, its URI or its run's id
    run_id: str
    job: str
    data: str
    rows: int  # the number of scored rows
    training_rows: int | None  # the number skipped; None if a model cannot recognise them
    unlabelled_rows: int
    metric: str  # the deciding metric
    scores: Sequence[MetricScore]  # that of `metric` comes first
    reference_split: str
    paired_comparison: PairedComparison | None
    segments: Sequence[Segment]
    drift: Sequence[Shift]  # the most important feature first, and the target last
    notes: Sequence[str]
    logged_run_id: str | None = None

    @property
    def metrics(self) -> dict[str, float]:
        return {score.metric: score.value for score in self.scores}

    @property
    def intervals(self) -> dict[str, Interval]:
        return {score.metric: score.interval for score in self.scores if score.interval}

    @property
    def promised(self) -> dict[str, float]:
        """The reference scores, by metric."""
        return {score.metric: score.reference[0] for score in self.scores if score.reference}

    @property
    def state(self) -> str:
        """The outcome, as in the JSON output. Its values are stored, and so must not change."""
        if self._regressions:
            return "worse than promised"
        if self.paired_comparison and self.paired_comparison.verdict == "worse":
            return "worse than its rival"
        return "ok" if self.scores[0].reference and self.scores[0].interval else "not judged"

    @property
    def exit_code(self) -> int:
        return int(self.state.startswith("worse"))

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.passed

    @property
    def history_row(self) -> dict[str, Any]:
        return to_json_value(
            {
                **self._identifying_fields,
                "metric": self.metric,
                "score": self.scores[0].value,
                "interval": self.scores[0].interval,
                "promised": self.promised.get(self.metric),
                "state": self.state,
                "drift": format_list([shift.column for shift in self.drift], 3),
            }
        )

    def render(self, format: str = "table") -> str:
        """Return the evaluation as text in `format`: "table", "md", "csv", "json" or "latex"."""
        if format == "csv":
            return render_csv(self._build_frame())
        if format != "json":
            return super().render(format)
        document = {
            **self._identifying_fields,
            "training_rows": self.training_rows,
            "unlabelled_rows": self.unlabelled_rows,
            "state": self.state,
            "exit_code": self.exit_code,
            "metric": self.metric,
            "metrics": self.metrics,
            "intervals": self.intervals,
            "promised": self.promised,
            "promised_on": self.reference_split,
            "notes": self.notes,
            "against": dump_record(self.paired_comparison) if self.paired_comparison else None,
            "segments": [dump_record(segment) for segment in self.segments],
            "drift": [dump_record(shift) for shift in self.drift],
        }
        return json.dumps(to_json_value(document), indent=2, allow_nan=False)

    @property
    def _identifying_fields(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "run_id": self.run_id,
            "job": self.job,
            "data": self.data,
            "rows": self.rows,
        }

    @property
    def _regressions(self) -> list[MetricScore]:
        return [score for score in self.scores if score.is_worse and score.is_gated]

    def _build_frame(self) -> pd.DataFrame:
        """Return a row for each metric, followed by a row for each segment."""
        no_interval = (None, None)
        rows = [
            (
                "",
                self.rows,
                score.metric,
                score.value,
                *(score.interval or no_interval),
                self.promised.get(score.metric),
            )
            for score in self.scores
        ]
        rows += [
            (
                segment.name,
                segment.row_count,
                self.metric,
                segment.score,
                *(segment.interval or no_interval),
                None,
            )
            for segment in self.segments
        ]
        return pd.DataFrame(rows, columns=_CSV_COLUMNS)

    def _build_document(self, format: str) -> Document:
        verdicts = [self._describe_reference_verdict()]
        if self.paired_comparison:
            verdicts.append(self._describe_paired_verdict(self.paired_comparison))
        notes = [Paragraph(note, tone="warning") for note in self.notes]
        shifts: list[Block] = [Item(s.column, s.change) for s in self.drift[:MAX_LISTED_SHIFTS]]
        if omitted_count := len(self.drift) - len(shifts):
            shifts.append(Item(f"{omitted_count:,} more", "--format json lists them all"))
        sections = [
            Section("", [*verdicts, *notes]),
            Section("Drift since training, the most important first", shifts),
            Section("Scores", [self._build_scores_table()]),
            build_segments_section(self.metric, self.segments),
        ]
        title = f"harness evaluate: {self.job} on {self.data}"
        return Document(title, sections, reverse_in_terminal=True)

    def _describe_reference_verdict(self) -> Paragraph:
        score = self.scores[0]
        if self._regressions:
            text = "; ".join(regression.describe() for regression in self._regressions)
            return Paragraph(f"{text}.", "Worse than the reference score:", "bad")
        if not math.isfinite(score.value):
            reason = f"{self.metric} is not defined on these rows."
        elif not score.reference:
            reason = f"{score.describe()}, and the model has no reference score."
        elif not score.interval:
            reason = f"{score.describe()}, and the rows are too few."
        else:
            lead = "Not significantly worse than the reference score:"
            return Paragraph(f"{score.describe()}.", lead, "good")
        return Paragraph(reason, "Not judged:", "warning")

    def _describe_paired_verdict(self, comparison: PairedComparison) -> Paragraph:
        return Paragraph(
            f"{self.metric} is {format_number(self.scores[0].value)} against "
            f"{format_number(comparison.score)} on the same rows, a difference of "
            f"{_format_estimate(comparison.difference, comparison.interval)}.",
            f"{_VERDICT_PHRASES[comparison.verdict]} {comparison.model}:",
            "bad" if comparison.verdict == "worse" else "plain",
        )

    def _build_scores_table(self) -> Table:
        rows = [
            [
                score.metric,
                format_number(score.value),
                format_interval(score.interval),
                format_number(self.promised.get(score.metric, math.nan)),
                "worse" if score.is_worse else "",
            ]
            for score in self.scores
        ]
        note = f"{format_count(self.rows, 'row')} scored."
        if self.training_rows:
            note += f" Skipped {format_count(self.training_rows, 'training row')}."
        if self.unlabelled_rows:
            note += f" Skipped {format_count(self.unlabelled_rows, 'row')} without a label."
        if self.reference_split:
            note += (
                f" The reference is the run's score on the {_SPLIT_NAMES[self.reference_split]}."
            )
        return Table(["metric", "score", "95% interval", "reference", "note"], rows, [0, 4], note)


def _format_estimate(value: float, interval: Interval | None) -> str:
    suffix = f" (95% interval {format_interval(interval)})" if interval else ""
    return format_number(value) + suffix
