"""The machine-readable forms of a comparison: JSON, and the rows of a DataFrame."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from harness.analysis.benchmark.estimates import estimate_nested_score, score_nested_recommendation
from harness.analysis.conclusions import classify_answer
from harness.analysis.results import Analysis, BenchmarkComparison, Estimate, Ranking
from harness.analysis.settings import UNSET, format_setting, is_data_setting
from harness.core.dataset import Finding
from harness.core.run import Run, Status
from harness.core.schema import dump_record
from harness.reporting.sections.leaderboard import LeaderboardRow, iter_leaderboard_rows
from harness.utils.json_values import to_json_value

_LEADING_COLUMNS = ("dataset", "rank", "job", "algorithm", "verdict", "metric", "score")
_TRAILING_COLUMNS = ("test_low", "test_high", "test_rows", "seeds", "status", "error", "run_id")
_METRIC_PREFIX = "metrics."


def render_json(analysis: Analysis) -> str:
    runs = [
        _serialize_run(run, ranking.dataset, row)
        for ranking in _list_all_rankings(analysis)
        for row in iter_leaderboard_rows(ranking)
        for run in row.entry.runs
    ]
    runs += [_serialize_run(run, run.dataset, None) for run in _list_unranked_runs(analysis)]
    document = {
        "runs": runs,
        "verdicts": [_serialize_verdict(ranking, analysis) for ranking in analysis.rankings],
        "findings": [_serialize_finding(finding) for finding in analysis.findings],
        "across": _serialize_benchmark(analysis.benchmark) if analysis.benchmark else None,
    }
    return json.dumps(document, allow_nan=False) + "\n"


def _list_all_rankings(analysis: Analysis) -> list[Ranking]:
    """Return the rankings of `analysis`, followed by those of their outer folds."""
    rankings = analysis.rankings
    return [*rankings, *(fold for ranking in rankings for fold in ranking.outer_rankings)]


def _list_unranked_runs(analysis: Analysis) -> list[Run]:
    dropped_runs = [run for ranking in _list_all_rankings(analysis) for run in ranking.dropped]
    return [*dropped_runs, *analysis.failed]


def _list_visible_metrics(run: Run, row: LeaderboardRow | None) -> list[str]:
    shows_test = row is not None and row.shows_test
    return [key for key in run.metrics if shows_test or not key.startswith("test_")]


def _serialize_run(run: Run, dataset: str, row: LeaderboardRow | None) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "name": run.name,
        "status": run.status.value,
        "dataset": dataset,
        "algorithm": run.algorithm,
        "rank": row.rank if row else None,
        "params": to_json_value(run.params),
        "metrics": to_json_value(
            {key: run.metrics[key] for key in _list_visible_metrics(run, row)}
        ),
        "positive": run.metadata.positive_class,
        "threshold": run.metadata.effective_threshold,
        "error": run.error,
    }


def _serialize_verdict(ranking: Ranking, analysis: Analysis) -> dict[str, Any]:
    fields = {**dump_record(ranking.verdict), "answer": classify_answer(ranking, analysis).kind}
    if estimate := estimate_nested_score(ranking):
        fields["nested"] = to_json_value(
            {
                "score": estimate.score,
                "spread": estimate.std,
                "scores": estimate.scores,
                "recommended": score_nested_recommendation(ranking),
            }
        )
    return fields


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    fields = {**dump_record(finding), "next_step": finding.next_step}
    return {key: to_json_value(value) for key, value in fields.items() if value is not None}


def _serialize_benchmark(benchmark: BenchmarkComparison) -> Any:
    """Return `benchmark` as a JSON value. The score of a failed algorithm is null."""

    def map_estimates(convert: Callable[[Estimate], Any]) -> dict[str, dict[str, Any]]:
        return {
            dataset.name: {name: convert(estimate) for name, estimate in dataset.estimates.items()}
            for dataset in benchmark.datasets
        }

    return to_json_value(
        {
            "scores": map_estimates(lambda estimate: estimate.score),
            "ranks": dict(benchmark.mean_ranks),
            "pairs": [
                {
                    "a": pair.first,
                    "b": pair.second,
                    "p": pair.adjusted_p_value,
                    "raw_p": pair.p_value,
                    **dict(zip(("wins", "ties", "losses"), pair.win_tie_loss, strict=True)),
                    "gap": pair.difference,
                    "low": pair.low,
                    "high": pair.high,
                    "winner": pair.winner,
                }
                for pair in benchmark.pairs
            ],
            "relative_gaps": benchmark.is_relative,
            "friedman": {
                "statistic": benchmark.friedman_statistic,
                "p": benchmark.friedman_p_value,
            },
            "control": benchmark.control,
            "datasets": {
                dataset.name: {
                    "metric": dataset.metric.name,
                    "scored_on": dataset.scored_on.value,
                    "leaders": dataset.leaders,
                    "is_ranked": dataset in benchmark.ranked_datasets,
                }
                for dataset in benchmark.datasets
            },
            "details": map_estimates(_serialize_estimate),
        }
    )


def _serialize_estimate(estimate: Estimate) -> dict[str, Any]:
    return {
        "scores": estimate.scores,
        "spread": estimate.std,
        "settings": estimate.config_count,
        "seconds": estimate.fit_seconds,
        "failed_jobs": estimate.failed_job_count,
        "failure": estimate.failure_reason,
        "chosen": [entry.run.run_id for entry in estimate.selected_entries],
    }


def build_leaderboard_rows(analysis: Analysis) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a row for each job of `analysis`, dropped and failed jobs last, and the columns."""
    rows = [row for ranking in analysis.rankings for row in _iter_ranked_rows(ranking)]
    rows += [
        {
            "dataset": run.dataset,
            "job": run.name,
            "algorithm": run.algorithm,
            "status": run.status.value,
            "error": run.error,
            "run_id": run.run_id,
        }
        for run in _list_unranked_runs(analysis)
    ]
    keys = {key for row in rows for key in row}.difference(_LEADING_COLUMNS, _TRAILING_COLUMNS)
    settings = {
        key
        for key in keys
        if ("." in key or key in ("preprocess", "split")) and not key.startswith(_METRIC_PREFIX)
    }
    metrics = keys - settings
    return rows, [*_LEADING_COLUMNS, *sorted(settings), *sorted(metrics), *_TRAILING_COLUMNS]


def _iter_ranked_rows(ranking: Ranking) -> Iterator[dict[str, Any]]:
    metric = ranking.metric
    for row in iter_leaderboard_rows(ranking):
        entry = row.entry
        run = entry.run
        values = {
            key: run.settings.get(key, UNSET)
            for key in run.explicit_keys
            if "." in key and not is_data_setting(key)
        }
        # User-defined settings and metrics get a prefix if their names collide with a column.
        reserved = set() if run.has_standard_settings else {*_LEADING_COLUMNS, *_TRAILING_COLUMNS}
        settings = {
            f"params.{key}" if key in reserved else key: _to_cell(value)
            for key, value in {**values, **ranking.variant, **entry.axis_values}.items()
            if value is not UNSET
        }
        reserved |= settings.keys()
        metrics = {
            f"{_METRIC_PREFIX}{key}" if key in reserved else key: entry.get_mean(key)
            for key in _list_visible_metrics(run, row)
        }
        interval = entry.get_interval(metric.name) if row.shows_test else None
        low, high = interval or (None, None)
        yield {
            **settings,
            **metrics,
            "dataset": ranking.dataset,
            "rank": row.rank,
            "job": entry.name,
            "algorithm": entry.algorithm,
            "verdict": ", ".join(row.verdict_labels),
            "metric": metric.name,
            "score": entry.score,
            "test_low": low,
            "test_high": high,
            "test_rows": metric.split_info.test_row_count,
            "seeds": len(entry.runs),
            "status": Status.FINISHED.value,
            "run_id": run.run_id,
        }


def _to_cell(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else format_setting(value)
