"""The result of `harness.show`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import yaml

from harness.analysis.findings.thresholds import describe_decision_rule
from harness.core.run import Run
from harness.reporting import MAX_LINE_WIDTH
from harness.reporting.blocks import Block, Code, Document, Paragraph, Section, Table, build_images
from harness.reporting.result import DocumentResult
from harness.reporting.sections.findings import build_finding_item
from harness.reporting.sections.segments import build_segments_section
from harness.utils.formatting import format_count, format_interval, format_number

if TYPE_CHECKING:
    import pandas as pd

    from harness.metrics.segments import Segment

MAX_LINES = 60
MAX_CLUSTERS = 8
_SPLITS = ("train", "val", "test")


@dataclass(frozen=True, repr=False)
class RunView(DocumentResult):
    """One run's config, metrics, fitted values and plots."""

    run: Run
    config: Mapping[str, Any]
    fitted_values: Mapping[str, Any]
    plots: Mapping[str, bytes]  # by file name
    plot_locations: Mapping[str, str]  # each plot's path or URL
    traceback: str
    commands: Mapping[str, str]  # by what they repeat
    notes: tuple[str, ...] = ()  # what is unavailable, and the reason
    rows: pd.DataFrame | None = field(default=None, compare=False)
    profiles: pd.DataFrame | None = field(default=None, compare=False)
    segments: Sequence[Segment] = ()  # scored by the ranking metric

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.run.metrics

    def _build_document(self, format: str) -> Document:
        run = self.run
        headline = f"run {run.run_id}, {run.status.lower()}"
        if run.commit:
            headline += f", commit {run.commit[:8]}"
            if run.is_dirty:
                headline += " with edits"
        blocks: list[Block] = [Paragraph(headline, lead=f"{run.name}:")]
        if decision_rule := describe_decision_rule(run.metadata):
            blocks.append(Paragraph(decision_rule))
        blocks += [
            *(Section(title, [block]) for title, block in self._iter_titled_blocks()),
            build_segments_section(run.metric, self.segments, "From held-out predictions."),
            Section("Findings", [build_finding_item(finding) for finding in run.findings]),
            Section("", [Paragraph(note, tone="warning") for note in self.notes]),
            *build_images(self.plots),
        ]
        return Document(run.name, blocks)

    def _iter_titled_blocks(self) -> Iterator[tuple[str, Block]]:
        run = self.run
        config = _trim_config(self.config) if run.has_standard_settings else dict(self.config)
        yield "Config", _build_yaml_block(config)
        other_metrics = self.metrics
        title = "Metrics"
        if run.has_split_metrics and (scores_table := _build_scores_table(run)).rows:
            yield "Scores", scores_table
            other_metrics = {k: v for k, v in run.metrics.items() if k.split("_")[0] not in _SPLITS}
            title = "Other metrics"
        if other_metrics:
            yield title, _build_yaml_block(_round_floats(other_metrics))
        if self.fitted_values:
            fitted_values = _round_floats(self.fitted_values)
            yield "Fitted values", _build_yaml_block(fitted_values, "fitted_values.json")
        if self.profiles is not None:
            yield "Cluster profiles", _build_profiles_table(self.profiles)
        if run.warnings:
            yield "Warnings", Code("\n".join(run.warnings))
        if run.error:
            yield "Error", Code(self.traceback.rstrip() or run.error)
        if self.plot_locations:
            yield "Plots", Code("\n".join(self.plot_locations.values()))
        lines = [f"{command}  # {purpose}" for purpose, command in self.commands.items()]
        yield "To repeat", Code("\n".join(lines))


def _build_scores_table(run: Run) -> Table:
    metrics = run.metrics
    keys = [key.partition("_") for key in metrics if not key.endswith("_std")]
    names = sorted(
        {name for split, _, name in keys if split in _SPLITS},
        key=lambda name: (name != run.metric, name),
    )
    splits = [split for split in _SPLITS if any(f"{split}_{name}" in metrics for name in names)]

    def format_cell(key: str) -> str:
        values = [metrics[name] for name in (key, f"{key}_std") if name in metrics]
        return " ± ".join(map(format_number, values)) or "-"

    split_info = run.split_info
    note = format_count(split_info.train_row_count, "training row")
    if split_info.fold_count:
        note += f" in {split_info.fold_count} folds"
    if split_info.test_row_count:
        note += f"; {format_count(split_info.test_row_count, 'test row')}"
    if interval := run.metadata.intervals.get(run.metric):
        note += f"; 95% interval of the test {run.metric}: {format_interval(interval)}"
    rows = [[name, *(format_cell(f"{split}_{name}") for split in splits)] for name in names]
    return Table(["metric", *splits], rows, [0], f"{note}.")


def _build_profiles_table(profiles: pd.DataFrame) -> Table:
    truncated = profiles.iloc[:MAX_CLUSTERS, :MAX_LINES]
    rows = [[str(name), *map(_format_value, values)] for name, values in truncated.items()]
    note = "Means in original units; for a categorical feature, the mode."
    if truncated.shape != profiles.shape:
        note += " The table is truncated; harness.show(RUN, rows=True).profiles is complete."
    return Table(["cluster", *map(str, truncated.index)], rows, [0], note)


def _format_value(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, Real):
        return format_number(float(value))
    return "-" if value is None else str(value)


def _trim_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` without unset top-level keys and the algorithm's `_harness_` metadata."""
    algorithm = {key: value for key, value in config["algorithm"].items() if key != "_harness_"}
    return {k: v for k, v in {**config, "algorithm": algorithm}.items() if v is not None}


def _round_floats(value: Any) -> Any:
    match value:
        case Mapping():
            return {key: _round_floats(item) for key, item in value.items()}
        case list():
            return list(map(_round_floats, value))
        case float() if value.is_integer() and abs(value) < 1e15:
            return int(value)
        case float():
            return float(f"{value:.6g}")
    return value


class _CompactDumper(yaml.SafeDumper):
    """Writes mappings in block style, and lists of scalars in flow style."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        is_flat = not any(isinstance(item, dict | list) for item in sequence)
        return super().represent_sequence(tag, sequence, is_flat)


def _build_yaml_block(tree: Mapping[str, Any], file_name: str = "config.yaml") -> Code:
    """Return `tree` as YAML. If it is truncated, the last line refers to `file_name`."""
    lines = yaml.dump(
        tree, Dumper=_CompactDumper, sort_keys=False, allow_unicode=True, width=MAX_LINE_WIDTH - 20
    ).splitlines()
    if len(lines) > MAX_LINES:
        lines[MAX_LINES:] = [
            f"... {format_count(len(lines) - MAX_LINES, 'more line')} in {file_name}"
        ]
    return Code("\n".join(lines))
