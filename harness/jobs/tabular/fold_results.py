"""The result of a job on one fold, and the aggregation of its folds."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.core.dataset import Dataset, Splits
from harness.core.job import Job, TabularSpec
from harness.core.prediction_archive import PREDICTIONS_FILE, pack_predictions
from harness.core.predictions import Predictions, merge_out_of_fold
from harness.core.run import DropDecision, JobResult, Run
from harness.core.work_item import PartResult
from harness.fitting.calibration import measure_miscalibration
from harness.fitting.sample_weights import UnusedWeightWarning
from harness.metrics.confidence_intervals import compute_intervals, needs_reference_rows
from harness.metrics.registry import list_logged_metrics

MAX_WARNING_COUNT = 10


@dataclass(frozen=True, eq=False)
class FoldResult(PartResult):
    """The result of one job on one of `Splits.parts`."""

    train: Mapping[str, float] = field(default_factory=dict)  # scores by metric
    held_out: Mapping[str, float] = field(default_factory=dict)
    fit_seconds: float = 0.0
    predict_seconds: float | None = None
    sample_sizes: Mapping[str, int] = field(default_factory=dict)  # of scores on sampled rows
    warnings: tuple[str, ...] = ()
    is_shared_fit: bool = False
    has_nan_score: bool = False  # whether the ranking metric is NaN here for this job only
    rescored_folds: Sequence[FoldResult] = ()  # from a final fit that moved the threshold


def needs_folds(job: Job[TabularSpec], splits: Splits) -> bool:
    """Return whether the final fit of `job` reads the folds: for its threshold, or for plots."""
    plots_folds = bool(job.artifact_policy.plots) and not splits.info.test_row_count
    return job.spec.threshold == "auto" or plots_folds


def collect_predictions(results: Iterable[PartResult]) -> dict[int, Predictions]:
    return {result.part: result.predictions for result in results if result.predictions}


def limit_warnings(messages: Iterable[str]) -> tuple[str, ...]:
    """Return the first distinct `messages`. Those about unused weights take priority."""
    prefix = UnusedWeightWarning.__name__
    distinct = sorted(dict.fromkeys(messages), key=lambda message: not message.startswith(prefix))
    return tuple(distinct[:MAX_WARNING_COUNT])


def restore_fold_results(run: Run, predictions: Mapping[int, Predictions]) -> dict[int, FoldResult]:
    """Rebuild the fold results of `run` for the folds in its stored `predictions`."""

    def get_scores(prefix: str, fold: int) -> dict[str, float]:
        return {
            key.removeprefix(prefix): scores[fold]
            for key, scores in run.fold_scores.items()
            if key.startswith(prefix)
        }

    return {
        fold: FoldResult(
            fold,
            get_scores("train_", fold),
            get_scores("val_", fold),
            run.metrics["fit_seconds"],
            run.metrics.get("predict_seconds"),
            run.metadata.sample_sizes,
            warnings=run.warnings,
            predictions=predictions[fold],
            is_shared_fit=run.metadata.is_shared_fit,
            seconds=run.metrics["fit_seconds"],
        )
        for fold in range(run.split_info.fold_count)
        if fold in predictions
    }


def compute_fold_means(fold_scores: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Return the mean of each of `fold_scores`, and each validation score's standard deviation."""
    metrics = {}
    for key, scores in fold_scores.items():
        # A fold that lacks a class has no ROC AUC for any job.
        values = [score for score in scores if not math.isnan(score)] or [math.nan]
        metrics[key] = mean = sum(values) / len(values)
        if key.startswith("val_"):
            sum_of_squares = sum((value - mean) * (value - mean) for value in values)
            metrics[f"{key}_std"] = math.sqrt(sum_of_squares / len(values))
    return metrics


def aggregate_fold_results(
    job: Job, dataset: Dataset, results: Iterable[FoldResult], dropped: DropDecision | None = None
) -> JobResult:
    """Combine the part `results` of `job`. With `dropped`, they are its first folds only."""
    parts = sorted(results, key=lambda part: part.part)
    if failure := next((part.result for part in parts if part.has_failed), None):
        return failure
    rescored = {fold.part: fold for part in parts for fold in part.rescored_folds}
    parts = [rescored.get(part.part, part) for part in parts]
    *folds, final = [*parts, FoldResult(len(parts), result=JobResult())] if dropped else parts
    assert final.result is not None
    fold_scores = _tabulate_scores("train", [fold.train for fold in folds])
    fold_scores |= _tabulate_scores("val", [fold.held_out for fold in folds])

    metrics: dict[str, float] = {}
    if not dropped:  # a mean of some folds is not comparable with means of all
        metrics |= {f"train_{name}": value for name, value in final.train.items()}
        metrics |= compute_fold_means(fold_scores)
        if any(fold.has_nan_score for fold in folds):  # its other folds may be the easy ones
            metrics |= {f"val_{job.metric.name}{suffix}": math.nan for suffix in ("", "_std")}
        metrics |= {f"test_{name}": value for name, value in final.held_out.items()}
    if parts:
        metrics["fit_seconds"] = statistics.median(part.fit_seconds for part in parts)
    if durations := [part.predict_seconds for part in parts if part.predict_seconds]:
        metrics["predict_seconds"] = statistics.median(durations)

    files = dict(final.result.files)
    miscalibration = None
    if predictions := collect_predictions(parts):
        files[PREDICTIONS_FILE] = pack_predictions(predictions)
        if dataset.classes and not dropped:
            held_out = merge_out_of_fold(list(predictions.values()))
            miscalibration = measure_miscalibration(dataset, held_out)
    metadata = replace(
        final.result.metadata,
        intervals=_complete_intervals(job, dataset, folds, final),
        sample_sizes={key: size for part in parts for key, size in part.sample_sizes.items()},
        is_shared_fit=any(part.is_shared_fit for part in parts),
        drop_decision=dropped,
        miscalibration=miscalibration,
    )
    messages = [message for part in parts for message in part.warnings]
    return replace(
        final.result,
        metrics=metrics | dict(final.result.metrics),
        fold_scores=fold_scores,
        metadata=metadata,
        files=files,
        seconds=sum(part.fit_seconds for part in parts),
        warnings=limit_warnings([*messages, *final.result.warnings]),
    )


def _tabulate_scores(
    prefix: str, folds: Sequence[Mapping[str, float]]
) -> dict[str, tuple[float, ...]]:
    """Return the values over `folds` of each metric in the first, keyed with `prefix`."""
    names = folds[0] if folds else ()
    return {f"{prefix}_{name}": tuple(fold.get(name, math.nan) for fold in folds) for name in names}


def _complete_intervals(
    job: Job, dataset: Dataset, folds: Sequence[FoldResult], final: FoldResult
) -> Mapping[str, Sequence[float]]:
    """Return the intervals of `final`, plus those that it deferred because they read `folds`."""
    assert final.result is not None
    intervals = final.result.metadata.intervals
    deferred = [
        metric
        for metric in list_logged_metrics(job.metric, job.task, len(dataset.classes))
        if needs_reference_rows(metric) and metric.name not in intervals
    ]
    if not (deferred and folds and final.predictions):
        return intervals
    out_of_fold = merge_out_of_fold(list(collect_predictions(folds).values()))
    return {**intervals, **compute_intervals(deferred, dataset, final.predictions, out_of_fold)}
