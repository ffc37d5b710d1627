"""The leaderboard of each dataset, and its glossary."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.analysis.results import Entry, Ranking
from harness.analysis.settings import format_setting
from harness.core.dataset import RanksOn
from harness.metrics.name_inference import find_training_metric
from harness.metrics.registry import UNSUPERVISED_METRIC_NAMES, get_metric_info
from harness.reporting.artifacts import ReportArtifacts
from harness.reporting.blocks import Fields, RowDetail, Section, Table, build_images
from harness.reporting.sections.base import ReportContext
from harness.reporting.sections.recommendation import build_answer
from harness.utils.formatting import format_count, format_number

# The limits of a truncated report.
MAX_ROWS_OF_ONE_TABLE = 15
MAX_ROWS_OF_SEVERAL_TABLES = 8
MAX_TABLES = 8
_TEXT_COLUMNS = ("job", "verdict", "run")


@dataclass(frozen=True, slots=True)
class LeaderboardRow:
    """An entry with its rank and verdict."""

    entry: Entry
    rank: int | None
    verdict_labels: tuple[str, ...]  # a subset of "best", "tied" and "recommended"
    shows_test: bool


def iter_leaderboard_rows(ranking: Ranking) -> Iterator[LeaderboardRow]:
    verdicts: dict[str, set[Entry | None]] = {
        "best": {ranking.best},
        "tied": set(ranking.tied or ()),
        "recommended": {ranking.recommended},
    }
    # Selecting a job from a full column of test scores would make them optimistic.
    hides_test = ranking.metric.split_info.ranks_on is RanksOn.VAL
    for position, entry in enumerate(ranking.entries, 1):
        labels = tuple(label for label, entries in verdicts.items() if entry in entries)
        rank = None if math.isnan(entry.score) or ranking.best is None else position
        yield LeaderboardRow(entry, rank, labels, shows_test=bool(labels) or not hides_test)


def get_score_std(entry: Entry, ranking: Ranking) -> float:
    """Return the standard deviation of the score of `entry` over its folds or seeds, or NaN."""
    if entry.run.has_standard_settings:
        return entry.get_mean(f"{ranking.metric.key}_std")
    scores = entry.get_fold_scores(ranking.metric.key)
    if len(scores) > 1 and math.isfinite(entry.score):
        return float(np.std(scores, ddof=1))
    return math.nan


def build_leaderboard_section(context: ReportContext) -> Iterator[Section]:
    rankings = context.analysis.rankings
    sections = (_build_dataset_section(context, ranking) for ranking in rankings)
    blocks = context.truncate_blocks(sections, len(rankings), MAX_TABLES, "leaderboard")
    if context.artifacts and rankings:
        glossary = dict(item for ranking in rankings for item in build_glossary(ranking).items())
        blocks.insert(1, Fields(glossary, "note"))
    yield Section("Leaderboard", blocks, anchor="leaderboard")


def _build_dataset_section(context: ReportContext, ranking: Ranking) -> Section:
    max_rows = len(ranking.entries)
    if context.is_truncated:
        has_one_table = len(context.analysis.rankings) == 1
        max_rows = MAX_ROWS_OF_ONE_TABLE if has_one_table else MAX_ROWS_OF_SEVERAL_TABLES
    table = _build_table(ranking, max_rows, context.is_narrow)
    subtitle = _describe_ranking(ranking)
    if context.artifacts:
        split_info = ranking.metric.split_info
        primary_count = 5 if split_info.fold_count and split_info.test_row_count else 4
        table = replace(
            table,
            row_details=[_build_row_detail(entry, context.artifacts) for entry in ranking.entries],
            secondary_columns=range(primary_count, len(table.header)),
        )
    else:
        conclusion = build_answer(ranking, context.analysis)
        caption = f"{ranking.dataset}: {subtitle}. {conclusion.headline} {conclusion.evidence}"
        table = replace(table, caption=caption)
    return Section(ranking.dataset, [table], subtitle)


def _describe_ranking(ranking: Ranking) -> str:
    """Return the metric that orders `ranking`, and the rows on which it was computed."""
    metric = ranking.metric
    jobs = format_count(len(ranking.entries), "job")
    if not metric.has_direction:
        return f"{jobs} sorted by {metric.name} (direction unknown)"
    description = f"{jobs} ranked by {metric.name}"
    if metric.sign < 0:
        description += " (lower is better)"
    if not ranking.first_run.has_split_metrics:
        return description
    split_info = metric.split_info
    train_rows = format_count(split_info.train_row_count, "row")
    scopes = {
        RanksOn.VAL: f"over {format_count(split_info.fold_count, 'fold')} of {train_rows}",
        RanksOn.TEST: f"on {format_count(split_info.test_row_count, 'test row')}",
        RanksOn.TRAIN: f"on {format_count(split_info.train_row_count, 'training row')}",
        RanksOn.ALL: f"on all {train_rows}",
    }
    return f"{description} {scopes[split_info.ranks_on]}"


def _build_table(ranking: Ranking, max_rows: int, is_narrow: bool) -> Table:
    """Return the first `max_rows` jobs of `ranking`, and also the recommended job and the dummy."""
    pinned_entries = (ranking.recommended, ranking.dummy)
    rows = [
        row
        for index, row in enumerate(iter_leaderboard_rows(ranking))
        if index < max_rows or row.entry in pinned_entries
    ]
    columns = _build_columns(ranking, rows, is_narrow)
    notes = []
    if is_narrow and ranking.recommended:
        notes.append("* recommended.")
    if omitted_count := len(ranking.entries) - len(rows):
        notes.append(f"{omitted_count:,} more not shown; --format csv lists them all.")
    if any(row.entry.run.metadata.is_shared_fit for row in rows):
        notes.append("~ marks a fraction of the time of a shared fit.")
    return Table(
        list(columns),
        list(zip(*columns.values(), strict=True)),
        [index for index, title in enumerate(columns) if title in _TEXT_COLUMNS],
        " ".join(notes),
        highlighted_rows=[i for i, row in enumerate(rows) if row.entry is ranking.recommended],
        is_sortable=True,
    )


def _build_columns(
    ranking: Ranking, rows: Sequence[LeaderboardRow], is_narrow: bool
) -> dict[str, list[str]]:
    """Return the cells of `rows` by column title. `is_narrow` omits the costs and the run id."""
    metric = ranking.metric
    entries = [row.entry for row in rows]
    has_splits = ranking.first_run.has_split_metrics
    columns = {
        "#": [str(row.rank or "-") for row in rows],
        "job": [entry.name for entry in entries],
        "verdict": [", ".join(row.verdict_labels) for row in rows],
    }
    if is_narrow:
        columns["verdict"] = [
            " ".join(row.verdict_labels).replace("recommended", "*") for row in rows
        ]
    test_title = metric.key
    if metric.split_info.ranks_on is not RanksOn.TEST:
        test_title = "test"
        columns[metric.key] = [_format_score(entry, ranking) for entry in entries]
    if test_count := metric.split_info.test_row_count:
        cells = [_format_test_score(row, metric.name) for row in rows]
        columns[f"{test_title} [95%], n={test_count:,}"] = cells
    for title, key in _select_extra_metrics(ranking, is_narrow).items():
        columns[title] = [format_number(entry.get_mean(key)) for entry in entries]
    if not has_splits:
        columns["seeds"] = [str(len(entry.runs)) for entry in entries]
    columns["fit s"] = [_format_fit_seconds(entry) for entry in entries]
    if has_splits and not is_narrow:
        columns["predict ms/1k"] = _format_costs(entries, "predict_seconds", 1e3)
        columns["kB"] = _format_costs(entries, "model_bytes", 1e-3)
    if not is_narrow:
        columns["run"] = [entry.run.run_id for entry in entries]
    return columns


def _select_extra_metrics(ranking: Ranking, is_narrow: bool) -> dict[str, str]:
    """Return the logged metrics that accompany the metric of `ranking`, by column title."""
    metric = ranking.metric
    if metric.is_held_out:
        return {"train": f"train_{metric.name}"}
    if not ranking.first_run.has_split_metrics:
        key = find_training_metric(metric.name, ranking.first_run.metrics)
        return {key: key} if key else {}
    if ranking.task.is_supervised:
        return {}
    logged = {key for entry in ranking.entries for key in entry.run.metrics}
    if is_narrow and logged & {"bic", "noise_share"}:  # sums of squares only suit k-means
        logged -= {"twcss", "pwcss"}
    return {key: key for key in UNSUPERVISED_METRIC_NAMES if key in logged - {metric.name}}


def _format_score(entry: Entry, ranking: Ranking) -> str:
    cell = format_number(entry.score)
    if math.isfinite(std := get_score_std(entry, ranking)):
        cell += f" ± {format_number(std)}"
    return cell


def _format_test_score(row: LeaderboardRow, metric_name: str) -> str:
    if not row.shows_test:
        return ""
    cell = format_number(row.entry.get_mean(f"test_{metric_name}"))
    if interval := row.entry.get_interval(metric_name):
        cell += f" [{format_number(interval[0], 3)}, {format_number(interval[1], 3)}]"
    return cell


def _format_fit_seconds(entry: Entry) -> str:
    seconds = entry.get_mean("fit_seconds")
    if math.isnan(seconds):
        return "-"
    prefix = "~" if entry.run.metadata.is_shared_fit else ""
    return f"{prefix}{seconds:.{3 if seconds < 10 else 1}f}"


def _format_costs(entries: Sequence[Entry], key: str, factor: float) -> list[str]:
    costs = (entry.get_mean(key) * factor for entry in entries)
    return ["-" if math.isnan(cost) else f"{cost:,.1f}" for cost in costs]


def _build_row_detail(entry: Entry, artifacts: ReportArtifacts) -> RowDetail:
    run_id = entry.run.run_id
    settings = [
        f"{key}={format_setting(value)}"
        for key, value in sorted(entry.run.settings.items())
        if value is not None or key.startswith("algorithm.")
    ]
    images = build_images(artifacts.plots.get(run_id, {}))
    return RowDetail(settings, f"harness show {run_id}", artifacts.get_run_url(run_id), images)


def build_glossary(ranking: Ranking) -> dict[str, str]:
    """Return a definition for each term in the leaderboard of `ranking`."""
    run = ranking.first_run
    metric = ranking.metric
    fold_count = metric.split_info.fold_count
    glossary = {
        "job": f"{'An algorithm' if run.has_dataset else 'Your app'} with one choice of settings.",
        metric.name: get_metric_info(metric.name, bool(run.metric_digest)).description,
    }
    if not run.has_dataset and any(len(entry.runs) > 1 for entry in ranking.entries):
        glossary["seeds"] = (
            "How many times a job ran. Its score is their mean ± their standard deviation."
        )
    if fold_count:
        glossary["val"] = (
            f"The mean score ± its standard deviation over {fold_count} cross-validation folds: "
            "parts of the rows, each predicted by a model fitted without it."
        )
    if fold_count and metric.split_info.test_row_count:
        glossary["test"] = (
            "The score on the held-out test set, which takes no part in fitting or selecting a "
            "model. It is hidden for jobs that lost."
        )
    if ranking.tied:
        glossary["tied"] = "No significant difference from the best job."
    selected = ranking.recommended
    if selected and selected is not ranking.best:
        if selected.run.member_weights:
            glossary["recommended"] = (
                "The blend, since the best score of many tuned jobs is optimistic."
            )
        elif math.isfinite(ranking.standard_error):
            glossary["recommended"] = (
                "The simplest job within one standard error of the best, which is how much the "
                "best score varies by chance."
            )
    if ranking.dummy:
        glossary["dummy"] = "A model that ignores the features, for comparison."
    return {term: definition for term, definition in glossary.items() if definition}
