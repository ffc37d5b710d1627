"""The HTML sections about a dataset's recommended model: its data, features, errors and usage."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from harness.analysis.results import Ranking
from harness.core.dataset import Role
from harness.core.run import Run
from harness.inspection.explanation import MAX_EFFECTS, Explanation, FeatureEffect
from harness.reporting.artifacts import MAX_EXPLAINED_DATASETS, ReportArtifacts, has_table
from harness.reporting.blocks import (
    Bar,
    BarChart,
    Block,
    Code,
    Fields,
    LineChart,
    Paragraph,
    Section,
    Series,
    Table,
    build_images,
)
from harness.reporting.sections.base import ReportContext
from harness.reporting.sections.performance import build_performance_section
from harness.reporting.sections.summary import build_summary
from harness.utils.formatting import format_count, format_list, format_percent, format_quantity

MAX_DEPENDENCE_CHARTS = 4
MAX_OUTPUTS_PER_CHART = 6
MAX_EXPANDED_COLUMNS = 8
MIN_RELATIVE_IMPORTANCE = 0.001
_SECONDS_PER_YEAR = 365.2425 * 86_400
_ROLE_DESCRIPTIONS = {
    Role.TARGET: "the target",
    Role.GROUPS: "groups, which no split divides",
    Role.TIME: "the order of the rows",
    Role.WEIGHT: "sample weights",
    Role.ID: "not used",
    Role.DROPPED: "not used",
}


def build_model_sections(context: ReportContext) -> Iterator[Section]:
    """Yield the sections about each model in `context`, collapsed if there are several datasets."""
    rankings = context.analysis.rankings
    artifacts = context.artifacts
    if artifacts is None:
        return
    if len(rankings) == 1:
        yield from _iter_model_sections(rankings[0], artifacts)
        return
    details = []
    for ranking in rankings[:MAX_EXPLAINED_DATASETS]:
        sections = [*_iter_model_sections(ranking, artifacts), *_iter_usage_section(ranking)]
        blocks = [replace(section, anchor="") for section in sections]
        if summary := build_summary(ranking, context.analysis, artifacts):
            blocks.insert(0, Section("", [Fields(summary)], is_boxed=True))
        details.append(Section(ranking.dataset, blocks, is_collapsed=True))
    yield Section("Each dataset in detail", details, anchor="details")


def build_usage_section(context: ReportContext) -> Iterator[Section]:
    """Yield the commands that use the recommended model, if `context` has one dataset."""
    if context.artifacts and len(context.analysis.rankings) == 1:
        yield from _iter_usage_section(context.analysis.rankings[0])


def _iter_model_sections(ranking: Ranking, artifacts: ReportArtifacts) -> Iterator[Section]:
    entry = ranking.recommended or ranking.best
    if entry is None or not has_table(entry.run):
        return
    run = entry.run
    explanation = artifacts.explanations.get(run.run_id, Explanation())
    images = build_images(artifacts.plots.get(run.run_id, {}))
    yield _build_data_section(run, explanation)
    yield _build_importance_section(run, explanation)
    yield build_performance_section(ranking, artifacts)
    if explanation.segment_metric:
        yield _build_weak_segments_section(explanation)
    yield Section("Diagnostics", images, f"For {entry.name}.", "diagnostics")


def _build_data_section(run: Run, explanation: Explanation) -> Section:
    split_info = run.split_info
    row_counts = format_count(split_info.train_row_count, "training row")
    if split_info.fold_count:
        row_counts += f", in {split_info.fold_count} folds"
    if split_info.test_row_count:
        row_counts += f"; {split_info.test_row_count:,} in the held-out test set"
    columns = explanation.columns
    roles = [Role(column.role) for column in columns]
    feature_counts = [
        format_count(roles.count(role), f"{role} column")
        for role in dict.fromkeys(roles)
        if role.is_feature
    ]
    unused_names = [column.name for column in columns if column.role in (Role.ID, Role.DROPPED)]
    total_size = sum(explanation.class_sizes.values())
    class_fractions = [
        f"{name} ({format_percent(size / total_size)})"
        for name, size in sorted(explanation.class_sizes.items(), key=lambda item: -item[1])
    ]
    automatic_steps = [finding.full_text for finding in run.findings if finding.undo]
    steps = dict.fromkeys([*explanation.notes, *automatic_steps, _describe_preprocessing(run)])
    fields = {
        "Rows": row_counts,
        "Columns used": format_list(feature_counts, 5),
        "Not used": format_list(unused_names, 8),
        "Classes" if run.task.is_supervised else "Clusters": format_list(class_fractions, 6),
        "What harness did": "\n".join(steps).strip(),
    }
    blocks: list[Block] = [Fields({label: text for label, text in fields.items() if text})]
    rows = [
        [
            column.name,
            _ROLE_DESCRIPTIONS.get(role, role),
            format_percent(column.missing_fraction) if column.missing_fraction else "",
            column.summary,
        ]
        for column, role in zip(columns, roles, strict=True)
    ]
    if rows:
        table = Table(["column", "used as", "missing", "values"], rows, [0, 1, 3])
        is_collapsed = len(rows) > MAX_EXPANDED_COLUMNS
        blocks.append(Section("Each column", [table], is_collapsed=is_collapsed))
    return Section("The data", blocks, anchor="data", is_boxed=True)


def _describe_preprocessing(run: Run) -> str:
    option = f"preprocess={run.settings.get('preprocess')}"
    if not run.settings.get("preprocess.encode", True):
        return f"The columns were passed to the model unencoded ({option})."
    if run.task.is_supervised:
        option += ", which was fitted on the training rows of each split only"
    return f"The columns were encoded for the model with {option}."


def _build_importance_section(run: Run, explanation: Explanation) -> Section:
    effects = []
    bars = []
    for effect in explanation.effects[:MAX_EFFECTS]:
        importance = explanation.get_relative_importance(effect)
        if importance >= MIN_RELATIVE_IMPORTANCE:
            effects.append(effect)
            value = format_percent(importance)
            is_faint = not effect.is_significant
            bars.append(Bar(effect.name, importance, value, effect.direction, is_faint))
    if not effects:
        return Section("", [])

    note = _describe_importance(run, explanation, effects)
    blocks: list[Block] = [BarChart("Importance", bars, note)]
    charted = [effect for effect in effects if effect.outputs and effect.is_significant]
    del charted[MAX_DEPENDENCE_CHARTS:]
    # The charts have one range, so that a steeper line is a stronger effect.
    values = [value for effect in charted for curve in effect.outputs.values() for value in curve]
    blocks += [
        _build_dependence_chart(effect, explanation.output_description, min(values), max(values))
        for effect in charted
    ]
    subtitle = (
        "What the model relies on, which need not be what causes the outcome. A column's chart "
        "is its partial dependence: the mean prediction if every row had that value."
    )
    return Section("What drives it", blocks, subtitle, "drivers")


def _describe_importance(run: Run, explanation: Explanation, effects: list[FeatureEffect]) -> str:
    measure = "increase in squared error" if explanation.is_error_based else "change in predictions"
    if not run.task.is_supervised:
        measure = "change in cluster labels"
    note = (
        f"Permutation importance: the {measure} when a column is shuffled, on "
        f"{explanation.rows_description}, as a fraction of the total. It is divided among columns "
        "that carry the same information."
    )
    if not all(effect.is_significant for effect in effects):
        note += " A pale bar is not statistically significant."
    correlated_groups = [
        format_list([effect.column, *effect.correlated_features], 8)
        for effect in effects
        if effect.correlated_features
    ]
    if correlated_groups:
        note += f" Correlated features count as one: {'; '.join(correlated_groups)}."
    return note


def _build_dependence_chart(
    effect: FeatureEffect, output_description: str, low: float, high: float
) -> Block:
    """Chart the partial dependence of `effect`, on an output range from `low` to `high`."""
    outputs = effect.outputs
    names = sorted(outputs, key=lambda name: min(outputs[name]) - max(outputs[name]))
    is_probability = not output_description.startswith("predicted")
    label = names[0] if is_probability and len(names) == 1 else output_description

    if effect.positions is None:  # a categorical feature: chart the output that varies most
        origin = 0 if low >= 0 else low - (high - low) / 10
        format_value = format_percent if is_probability else format_quantity
        bars = [
            Bar(category, (value - origin) / (high - origin or 1), format_value(value))
            for category, value in zip(effect.labels, outputs[names[0]], strict=True)
        ]
        bars.sort(key=lambda bar: -bar.length)
        if is_probability and len(names) > 1:
            label += f" for {names[0]}"
        note = f"{label[0].upper()}{label[1:]}, for each value."
        return BarChart(effect.column, bars, note, max_length=1)

    x = effect.positions
    x_label = effect.column
    if effect.is_date:
        x = [1970 + seconds / _SECONDS_PER_YEAR for seconds in x]
        x_label += ", as a year"
    series = [
        Series(name if len(names) > 1 else "", x, y, index)
        for index, (name, y) in enumerate(outputs.items())
        if name in names[:MAX_OUTPUTS_PER_CHART]
    ]
    return LineChart(effect.name, x_label, label, series, y_range=(low, high))


def _build_weak_segments_section(explanation: Explanation) -> Section:
    is_accuracy = explanation.segment_metric == "accuracy"
    score_name = "accuracy" if is_accuracy else "mean absolute error"
    format_score = format_percent if is_accuracy else format_quantity
    rows = [
        [
            segment.name,
            f"{segment.row_count:,}",
            format_score(segment.score),
            f"{format_score(segment.low)} to {format_score(segment.high)}",
        ]
        for segment in explanation.segments
    ]
    block: Block = Paragraph("No large segment of any column is significantly worse than that.")
    if rows:
        note = "These are the worst of many segments, so their scores are slightly pessimistic."
        block = Table(["segment", "rows", score_name, "95% interval"], rows, [0], note)
    overall_score = format_score(explanation.overall_score)
    subtitle = f"Over all held-out rows, the {score_name} is {overall_score}."
    return Section("Where it is weakest", [block], subtitle, "segments")


def _iter_usage_section(ranking: Ranking) -> Iterator[Section]:
    """Yield the commands for the model of `ranking`, by run id, which no later sweep changes."""
    if ranking.recommended is None or not has_table(ranking.recommended.run):
        return
    run = ranking.recommended.run
    blocks: list[Block] = []
    if run.overrides:
        provenance = f"It ran on {datetime.fromtimestamp(run.timestamp_ms / 1000, UTC):%Y-%m-%d}"
        if run.commit:
            provenance += f" at commit {run.commit[:10]}"
            if run.is_dirty:
                provenance += ", with uncommitted changes"
        command = shlex.join(["harness", "run", *run.overrides])
        blocks += [Paragraph(f"{provenance}.", "Repeat the sweep."), Code(command)]
    has_model = not run.metadata.no_model_reason
    for is_applicable, label, command in (
        (has_model, "Predict new rows.", "predict {} new.csv --out scored.csv"),
        (run.task.is_supervised, "Evaluate it on new labelled rows.", "evaluate {} labelled.csv"),
        (has_model, "Export it.", "export {} --out model"),
        (True, "See all its settings and plots.", "show {}"),
    ):
        if is_applicable:
            blocks += [Paragraph(lead=label), Code(f"harness {command.format(run.run_id)}")]
    yield Section("How to repeat and use it", blocks, anchor="use")
