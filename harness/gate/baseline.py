"""Builds a baseline from runs: the scores of each job, averaged over its seeds."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar

from harness.analysis.directions import assign_directions
from harness.analysis.ranking_metric import resolve_ranking_metric
from harness.analysis.settings import format_name, group_by, is_app_replicate, is_app_seed, is_seed
from harness.analysis.statistics import convert_interval_to_error
from harness.core.run import Run
from harness.core.schema import stored_as, stored_record
from harness.gate.data_changes import DataSummary
from harness.metrics.name_inference import find_training_metric
from harness.metrics.registry import MetricInfo, get_metric_info, list_task_metrics
from harness.utils.json_values import to_json_value

COST_METRICS = ("fit_seconds", "model_bytes")
SCORED_ON_SEEDS = "seeds"  # `JobScores.scored_on` for a run without split metrics
SCORE_DIGITS = 8
STANDARD_ERROR_DIGITS = 3
SETTING_DIGITS = 12  # The last digits of a logspace differ between processors.
ABSOLUTE_PATH_PATTERN = re.compile(r"(?:[A-Za-z]:[\\/]|/)(?:.*[\\/])?([^\\/]+)[\\/]?")
URL_SECRET_PATTERN = re.compile(r"(?<=://)[^/]*@|\?.*")


@stored_record
class SegmentScore:
    segment: str = stored_as("segment")  # such as "city=Oslo"
    metric: str = stored_as("metric")
    row_count: int = stored_as("rows")
    score: float = stored_as("score")
    standard_error: float | None = stored_as("error")

    @property
    def column(self) -> str:
        return self.segment.partition("=")[0]


SegmentsByRunId = Mapping[str, Sequence[SegmentScore]]


@stored_record
class JobScores:
    """A job's scores, as means over its seeds. A non-finite score is None."""

    dataset: str = stored_as("dataset")
    algorithm: str = stored_as("algorithm")
    # The settings that distinguish it from the algorithm's other jobs on this dataset.
    swept: Mapping[str, Any] = stored_as("swept")
    settings: Mapping[str, Any] = stored_as("settings")  # without the seeds
    seeds: Sequence[int] = stored_as("seeds")
    data_digest: str = stored_as("data_digest")
    split_digest: str = stored_as("split_digest")
    scored_on: str = stored_as("scored_on")  # `SplitInfo.ranks_on`, or `SCORED_ON_SEEDS`
    metric: str = stored_as("metric")
    metric_digest: str | None = stored_as("metric_digest")
    lower_is_better: Sequence[str] = stored_as("lower_is_better")
    scores: Mapping[str, float | None] = stored_as("scores")
    folds: Mapping[str, Sequence[float | None]] = stored_as("folds")
    code: Mapping[str, str] = stored_as("code")  # the digests of the user's modules
    costs: Mapping[str, float] = stored_as("costs", default_factory=dict)
    train_score: float | None = stored_as("train_score", default=None, exclude=True)
    error: str | None = stored_as("error", default=None, exclude=True)
    # Other digests of the same data, which an older baseline may hold: that of version 0.1, and
    # that from before the audit identified a feature as the group column.
    exact_digest: str = stored_as("exact_digest", default="", exclude=True)
    digest_as_read: str = stored_as("digest_as_read", default="", exclude=True)
    # Only for a job without folds.
    standard_errors: Mapping[str, float] = stored_as("errors", default_factory=dict)
    segments: Sequence[SegmentScore] = stored_as("segments", default=())
    leaks: Sequence[str] = stored_as("leaks", default=())  # the columns of the `leak` finding
    # The metrics whose direction is unknown.
    undirected_metrics: Sequence[str] = stored_as("undirected", default=(), exclude=True)

    @property
    def name(self) -> str:
        if self.scored_on == SCORED_ON_SEEDS:
            return format_name(self.dataset, self.swept)
        return format_name(f"{self.dataset} {self.algorithm}", self.swept)

    @property
    def signed_score(self) -> float:
        """The score of `metric`, signed so that higher is better."""
        score = self.scores.get(self.metric)
        return -math.inf if score is None else self.get_sign(self.metric) * score

    def get_metric_info(self, metric: str) -> MetricInfo:
        return get_metric_info(metric, metric == self.metric and self.metric_digest != "")

    def get_sign(self, metric: str) -> int:
        return -1 if metric in self.lower_is_better else 1


@stored_record
class Baseline:
    __pydantic_config__: ClassVar = {"allow_inf_nan": False}  # also applies to nested records

    jobs: Sequence[JobScores] = stored_as("jobs")
    versions: Mapping[str, str] = stored_as("versions")
    # By data digest. A baseline of version 0.1 has none.
    data: Mapping[str, DataSummary] = stored_as("data", default_factory=dict)


def build_baseline(runs: Iterable[Run], segments: SegmentsByRunId | None = None) -> Baseline:
    """Build a baseline from `runs` and their `segments`.

    A search counts as one job, since its trials depend on its scores.
    """
    runs = sorted(runs, key=lambda run: (to_json_key(run.settings), run.identity))
    jobs = [
        job
        for _, algorithm_runs in sorted(group_by(runs, attrgetter("dataset", "algorithm")).items())
        for job in _build_algorithm_jobs(assign_directions(algorithm_runs), segments or {})
    ]
    return Baseline(jobs, {name: version for run in runs for name, version in run.versions.items()})


def to_json_key(value: Any) -> str:
    """Return a hashable key for the setting `value`, which distinguishes 1 from 1.0."""
    return json.dumps(value, sort_keys=True)


def _build_algorithm_jobs(runs: Sequence[Run], segments: SegmentsByRunId) -> list[JobScores]:
    """Group `runs`, which have one dataset and algorithm, into jobs."""
    searched_keys = {key for run in runs for key in run.swept_keys if _is_searched(key, run)}

    def get_job_key(run: Run) -> str:
        keys = [key for key in run.settings.keys() - searched_keys if not _is_seed(key, run)]
        return to_json_key({key: run.settings[key] for key in keys})

    jobs = []
    for job_runs in group_by(runs, get_job_key).values():
        runs_by_seed = group_by(job_runs, lambda run: to_json_key(_list_seeds(run)))
        replicates = sorted(map(_select_trial, runs_by_seed.values()), key=_get_first_seed)
        jobs.append(_average_replicates(replicates, segments))
    axes = _select_axes(jobs, {key for run in runs for key in run.swept_keys}, searched_keys)
    return [
        replace(job, swept={key: job.settings[key] for key in axes if key in job.settings})
        for job in jobs
    ]


def _is_seed(key: str, run: Run) -> bool:
    return is_seed(key) if run.has_standard_settings else is_app_seed(key)


def _is_searched(key: str, run: Run) -> bool:
    """Return whether a search chose the value of the swept setting `key` in `run`."""
    if run.has_standard_settings:
        return run.is_trial and key.startswith("algorithm.")
    return run.is_trial and not is_app_replicate(key)


def _list_seeds(run: Run) -> list[Any]:
    return [run.settings[key] for key in sorted(run.settings) if _is_seed(key, run)]


def _get_first_seed(run: Run) -> int:
    """Return the first integer seed of `run`, under any key, or 0 if it has none."""
    seeds = [run.settings.get("seed"), *_list_seeds(run)]
    return next((seed for seed in seeds if type(seed) is int), 0)


def _select_trial(trials: Sequence[Run]) -> Run:
    """Return the one of `trials` that represents a search: a failed trial, or else the best."""
    return max(
        trials, key=lambda run: (run.error is not None, _average_replicates([run], {}).signed_score)
    )


def _select_axes(
    jobs: Sequence[JobScores], swept_keys: set[str], searched_keys: set[str]
) -> list[str]:
    """Return the `swept_keys` that vary, and any other keys that distinguishing `jobs` requires.

    In a list of grids or cases, a setting can vary although none of them sweeps it.
    """

    def count_distinct(keys: Sequence[str]) -> int:
        return len({to_json_key([job.settings.get(k, "(unset)") for k in keys]) for job in jobs})

    keys = sorted({key for job in jobs for key in job.settings} - searched_keys)
    varying_keys = [key for key in keys if count_distinct([key]) > 1]
    axes = [key for key in varying_keys if key in swept_keys]
    for key in varying_keys:
        if count_distinct([*axes, key]) > count_distinct(axes):
            axes.append(key)
    return sorted(axes)


def _average_replicates(replicates: Sequence[Run], segments: SegmentsByRunId) -> JobScores:
    """Average the scores and `segments` of `replicates`, the runs of one job with each seed."""

    def average_metric(key: str) -> float | None:
        return _compute_mean([run.metrics.get(key, math.nan) for run in replicates])

    run = next((run for run in replicates if run.error), replicates[0])
    scored_on = run.split_info.ranks_on
    logged_keys = _map_logged_keys(run)
    train_key = None
    if not run.has_split_metrics:
        train_key = find_training_metric(run.metric, run.metrics)
    elif scored_on.is_held_out:
        train_key = f"train_{run.metric}"
    errors = {
        name: convert_interval_to_error(run.metadata.intervals.get(name))
        for name in logged_keys
        if scored_on == "test"
    }
    costs = {name: average_metric(name) for name in COST_METRICS}
    return JobScores(
        dataset=run.dataset,
        algorithm=run.algorithm,
        swept={},
        settings={k: _sanitize_setting(v) for k, v in run.settings.items() if not _is_seed(k, run)},
        seeds=list(map(_get_first_seed, replicates)),
        data_digest=run.data_digest,
        exact_digest=run.exact_digest,
        split_digest=run.split_info.digest,
        scored_on=scored_on if run.has_split_metrics else SCORED_ON_SEEDS,
        metric=resolve_ranking_metric([run], None).name,
        metric_digest=run.metric_digest,
        lower_is_better=sorted(set(run.lower_is_better) & {*logged_keys, run.metric}),
        undirected_metrics=sorted(
            name
            for name in logged_keys
            if run.directions is not None and name not in run.directions
        ),
        scores={name: average_metric(key) for name, key in logged_keys.items()},
        folds=_average_folds(replicates, logged_keys),
        code={
            key: digest
            for key, digest in run.fingerprint_inputs.items()
            if key.startswith(("code:", "file:"))
        },
        costs={name: cost for name, cost in costs.items() if cost is not None},
        train_score=average_metric(train_key) if train_key else None,
        error=run.error,
        leaks=[
            name for finding in run.findings if finding.code == "leak" for name in finding.value
        ],
        standard_errors={name: _round_error(e) for name, e in errors.items() if e is not None},
        segments=_average_segments([s for r in replicates for s in segments.get(r.run_id, ())]),
    )


def _map_logged_keys(run: Run) -> dict[str, str]:
    """Map each metric that `run` is scored by to its key in `run.metrics`."""
    scored_on = run.split_info.ranks_on
    prefix = "" if scored_on == "all" else f"{scored_on}_"
    names = [run.metric, *list_task_metrics(run.task)]
    if not run.has_split_metrics:
        names += [key for key in run.metrics if key not in COST_METRICS and "system/" not in key]
    return {name: prefix + name for name in names if prefix + name in run.metrics}


def _average_folds(replicates: Sequence[Run], metrics: Iterable[str]) -> dict[str, list[Any]]:
    """Return the mean over `replicates` in each fold, for each of `metrics`.

    Runs without split metrics have no folds, so each of their seeds serves as one.
    """
    if not replicates[0].has_split_metrics:
        return {
            name: [_compute_mean([run.metrics.get(name, math.nan)]) for run in replicates]
            for name in metrics
        }
    return {
        name: [
            _compute_mean(fold)
            for fold in zip(*(run.fold_scores[f"val_{name}"] for run in replicates), strict=True)
        ]
        for name in metrics
        if all(f"val_{name}" in run.fold_scores for run in replicates)
    }


def _average_segments(scores: Sequence[SegmentScore]) -> list[SegmentScore]:
    """Average `scores` over the seeds, for each segment and metric."""
    return [
        replace(
            first,
            score=_compute_mean([segment.score for segment in (first, *others)]) or 0.0,
            standard_error=first.standard_error and _round_error(first.standard_error),
        )
        for first, *others in group_by(scores, attrgetter("segment", "metric")).values()
    ]


def _round_error(standard_error: float) -> float:
    return float(f"{standard_error:.{STANDARD_ERROR_DIGITS}g}")


def _compute_mean(values: Sequence[float]) -> float | None:
    """Return the mean of `values`, rounded so that the order of summation cannot cause a diff."""
    mean = round(sum(values) / len(values), 12)
    return to_json_value(float(f"{mean:.{SCORE_DIGITS}g}") + 0.0)  # Adding 0.0 normalizes -0.0.


def _sanitize_setting(value: Any) -> Any:
    """Convert `value` to strict JSON that is machine-independent and has no URL credentials."""
    if isinstance(value, list | tuple):
        return [_sanitize_setting(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _sanitize_setting(item) for key, item in value.items()}
    if isinstance(value, float):
        return float(f"{value:.{SETTING_DIGITS}g}") if math.isfinite(value) else str(value)
    if isinstance(value, str) and "://" in value:
        return URL_SECRET_PATTERN.sub("", value)
    if isinstance(value, str) and (match := ABSOLUTE_PATH_PATTERN.fullmatch(value)):
        return f".../{match[1]}"
    return value
