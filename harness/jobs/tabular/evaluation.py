"""The worker's side of a tabular job: fit and score the jobs of a work item on its parts."""

import math
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import parallel_config

from harness.core.dataset import SAMPLE_PART, Dataset, Split, Splits
from harness.core.job import Job, TabularSpec
from harness.core.prediction_archive import get_stored_index
from harness.core.predictions import merge_out_of_fold
from harness.core.run import JobResult, RunMetadata
from harness.core.work_item import WorkItem
from harness.fitting.sample_weights import UnusedWeightWarning
from harness.inspection.context import InspectionContext
from harness.jobs.tabular.automatic_threshold import (
    collect_fold_predictions,
    rescore_fold,
    tune_threshold,
)
from harness.jobs.tabular.final_result import build_result, build_supervised_result
from harness.jobs.tabular.fold_results import FoldResult, collect_predictions, limit_warnings
from harness.jobs.tabular.model_builder import serialize_fit
from harness.jobs.tabular.supervised import FoldFit, build_context, fit_fold
from harness.jobs.tabular.unsupervised import (
    MAX_SILHOUETTE_ROWS,
    compute_unsupervised_metrics,
    fit_unsupervised,
)
from harness.metrics.scorers import accepts_sample_weight
from harness.metrics.scoring import compute_scores, is_nan_caused_by_model

MAX_MESSAGE_LENGTH = 400
# Python also hides these by default, since they address library authors.
IGNORED_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ResourceWarning, ImportWarning)


def evaluate_item(
    item: WorkItem, shared: tuple[Dataset, Splits], always_scores_train: bool = False
) -> list[list[FoldResult]]:
    """Return the results by part of each job in `item`. A job that raises has one, with the error.

    `always_scores_train` computes training scores in the final fit too, for jobs whose folds may
    have none.
    """
    dataset, splits = shared
    results: dict[Job, list[FoldResult]] = {job: [] for job in item.jobs}
    try:
        for part in item.parts:
            start_time = time.perf_counter()
            with isolate_fit() as caught:
                if item.jobs[0].task.is_supervised:
                    earlier = {j: [*item.previous_results.get(j, ()), *results[j]] for j in results}
                    part_results = _evaluate_supervised(
                        earlier, dataset, splits, part, always_scores_train
                    )
                else:
                    part_results = [_evaluate_unsupervised(item.jobs[0], dataset, splits.final)]
            seconds = time.perf_counter() - start_time
            for job, result in zip(item.jobs, part_results, strict=True):
                messages = (*_format_warnings(caught), *result.warnings)
                results[job].append(replace(result, warnings=messages, seconds=seconds))
    except (Exception, SystemExit) as error:
        if len(item.jobs) > 1:  # so that only the jobs at fault fail
            return [
                evaluate_item(single, shared, always_scores_train)[0]
                for single in item.split_by_job()
            ]
        failure = JobResult(error=format_exception(error), traceback=traceback.format_exc())
        return [[FoldResult(part, result=failure)]]
    return list(results.values())


def fit_final(job: Job[TabularSpec], dataset: Dataset, splits: Splits) -> InspectionContext:
    """Fit `job` on the final split of `splits`, as for its stored model."""
    if not job.task.is_supervised:
        return fit_unsupervised(job, dataset, splits.final)[0]
    folds = () if len(splits.final.held_out) else splits.folds
    *fold_fits, fit = (
        fit_fold([job], dataset, split, on_train=False)[0] for split in (*folds, splits.final)
    )
    out_of_fold = merge_out_of_fold([fold.held_out for fold in fold_fits if fold.held_out])
    return build_context(job, splits.final, fit, out_of_fold)


def _evaluate_supervised(
    previous_results: Mapping[Job[TabularSpec], Sequence[FoldResult]],
    dataset: Dataset,
    splits: Splits,
    part: int,
    always_scores_train: bool,
) -> list[FoldResult]:
    """Evaluate `part` for the jobs in `previous_results`, which holds their finished folds."""
    jobs = list(previous_results)
    split = splits.sample if part == SAMPLE_PART and splits.sample else splits.parts[part]
    is_final = part == len(splits.folds)
    tunes_threshold = is_final and any(job.spec.threshold == "auto" for job in jobs)
    skips_train = part == SAMPLE_PART or (is_final and bool(splits.folds))
    on_train = always_scores_train or tunes_threshold or not skips_train
    fits = dict(zip(jobs, fit_fold(jobs, dataset, split, on_train), strict=True))
    folds_by_job = {}
    if tunes_threshold:
        folds_by_job = collect_fold_predictions(fits, previous_results, dataset, splits)
    stored_index = get_stored_index(dataset, splits, max(part, 0))
    results = []
    for job, fit in fits.items():
        with warnings.catch_warnings(record=True) as caught:  # those of this job only
            relabelled = []
            if job in folds_by_job:
                relabelled = tune_threshold(job.metric, fit, folds_by_job[job])
            rescored = [
                rescore_fold(job, dataset, splits, fold, relabelled[fold.part])
                for fold in previous_results[job]
                if relabelled and fold.part in range(len(splits.folds))
            ]
            result = _score_fit(job, part, split, fit)
            if is_final:
                out_of_fold = None
                if not len(split.held_out):
                    predictions = collect_predictions([*previous_results[job], *rescored])
                    out_of_fold = merge_out_of_fold(list(predictions.values()))
                context = build_context(job, split, fit, out_of_fold)
                result = replace(
                    result,
                    result=build_supervised_result(context, fit, splits),
                    fit=serialize_fit(job, fit),
                )
        results.append(
            replace(
                result,
                warnings=_format_warnings([*fit.warnings, *caught]),
                predictions=fit.held_out and fit.held_out.take(stored_index),
                is_shared_fit=len(jobs) > 1,
                rescored_folds=rescored,
            )
        )
    return results


def _score_fit(job: Job, part: int, split: Split, fit: FoldFit) -> FoldResult:
    dataset = fit.learner.dataset
    metric = job.metric
    if dataset.weight is not None and not accepts_sample_weight(metric):
        warnings.warn(
            f"The metric {metric.name} ignores dataset.weight: it has no sample_weight parameter.",
            UnusedWeightWarning,
            stacklevel=1,
        )
    train_scores = compute_scores(metric, dataset, fit.train) if fit.train else {}
    scores = compute_scores(metric, dataset, fit.held_out) if fit.held_out else {}
    sample_sizes = {}
    if fit.train and len(fit.train.rows) < len(split.train):
        sample_sizes = {f"train_{name}": len(fit.train.rows) for name in train_scores}
    has_nan_score = (
        fit.held_out is not None
        and math.isnan(scores.get(metric.name, 0))
        and is_nan_caused_by_model(metric, dataset, fit.held_out)
    )
    return FoldResult(
        part,
        train_scores,
        scores,
        fit.fit_seconds,
        fit.predict_seconds,
        sample_sizes,
        has_nan_score=has_nan_score,
    )


def _evaluate_unsupervised(job: Job[TabularSpec], dataset: Dataset, split: Split) -> FoldResult:
    context, seconds = fit_unsupervised(job, dataset, split)
    metrics = compute_unsupervised_metrics(context)
    sample_sizes = {}
    if "silhouette" in metrics and len(split.train) > MAX_SILHOUETTE_ROWS:
        sample_sizes["silhouette"] = MAX_SILHOUETTE_ROWS
    result = build_result(context, context.estimator, metrics, RunMetadata())
    return FoldResult(0, fit_seconds=seconds, sample_sizes=sample_sizes, result=result)


@contextmanager
def isolate_fit() -> Iterator[list[warnings.WarningMessage]]:
    """Record warnings, ignore `n_jobs`, and restore NumPy's global generator, which fits seed."""
    state = np.random.get_state()
    with warnings.catch_warnings(record=True) as caught, parallel_config(backend="sequential"):
        warnings.simplefilter("always")
        for category in IGNORED_WARNINGS:
            warnings.simplefilter("ignore", category)
        # Stored runs and baselines identify `logistic` jobs by `C`, so its config keeps that key.
        warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
        try:
            yield caught
        finally:
            np.random.set_state(state)


def format_exception(error: BaseException) -> str:
    """Return the type and message of `error` as one line of limited length."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:MAX_MESSAGE_LENGTH]


def _format_warnings(caught: Iterable[Any]) -> tuple[str, ...]:
    return limit_warnings(format_exception(warning.message) for warning in caught)
