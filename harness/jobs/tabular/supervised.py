"""Fit supervised jobs on one split of their data, and predict its rows."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from harness.core.dataset import Dataset, Split
from harness.core.job import Job, TabularSpec
from harness.core.predictions import Predictions
from harness.core.run import RunMetadata
from harness.estimators.blend import Blend
from harness.estimators.booster_base import Booster
from harness.estimators.kernel_machine import KernelMachine
from harness.fitting.learner import Learner
from harness.fitting.preprocessor import PreprocessedSplit, get_preprocessed_split
from harness.fitting.shared_fits import SharedFit, start_shared_fit
from harness.fitting.thresholds import run_tuning_folds, select_threshold
from harness.fitting.training_data import TrainingSet
from harness.inspection.context import InspectionContext
from harness.metrics.scoring import compute_scores

# Above these row counts, the training scores use a sample of half as many rows. The listed classes
# take about as long to predict their training rows as to fit them.
MAX_SCORED_ROWS_BY_CLASS = {Blend: 2_000, KernelMachine: 2_000, Booster: 4_000}
MAX_SCORED_ROWS_PAIRWISE = 10_000  # k-NN and SVMs predict their training rows in quadratic time


@dataclass(eq=False)
class FoldFit:
    """The fit of one job on one split."""

    learner: Learner
    prepared: PreprocessedSplit
    fit_seconds: float
    # Of this job's fit only. The warnings of shared work propagate to the caller.
    warnings: Sequence[warnings.WarningMessage] = ()
    metadata: RunMetadata = field(default_factory=RunMetadata)  # what the fit itself determines
    train: Predictions | None = None
    held_out: Predictions | None = None
    predict_seconds: float = 0.0  # per 1,000 rows


def fit_fold(
    jobs: Sequence[Job[TabularSpec]], dataset: Dataset, split: Split, on_train: bool
) -> list[FoldFit]:
    """Fit `jobs`, which have one sharing key, on `split`, and predict its held-out rows.

    `on_train` also predicts the training rows. Each job is timed as if it had been fitted alone.
    """
    if fit_function := jobs[0].spec.fit_function:
        return [fit_function(job, dataset, split, on_train) for job in jobs]
    tunings = [run_tuning_folds(job, dataset, split.train) for job in jobs]
    prepared = get_preprocessed_split(jobs[0], dataset, split)
    training = TrainingSet.from_rows(
        jobs[0], dataset, prepared.train, prepared.feature_names, split.train
    )
    estimators = [training.build_estimator(job, split.is_final) for job in jobs]
    shared, shared_seconds = time_call(start_shared_fit, estimators, training)
    fits = []
    for job, estimator, (calibration, folds) in zip(jobs, estimators, tunings, strict=True):
        with warnings.catch_warnings(record=True) as caught:
            model, seconds = time_call(shared.fit, estimator)
        learner = Learner(
            model, dataset, training.class_indices, None, training.log_scale, calibration
        )
        predict_train = partial(learner.predict, prepared.train, split.train)
        learner = replace(learner, threshold=select_threshold(job, dataset, folds, predict_train))
        seconds += shared_seconds * shared.get_work_fraction(model)
        fits.append(FoldFit(learner, prepared, seconds, caught))
    if on_train:
        _add_predictions(fits, shared, "train", *sample_training_rows(fits[0], split))
    if len(split.held_out):
        _add_predictions(fits, shared, "held_out", prepared.held_out, split.held_out)
    return fits


def _add_predictions(
    fits: list[FoldFit], shared: SharedFit, attribute: str, matrix: Any, rows: np.ndarray
) -> None:
    """Set `attribute` of each of `fits` to its predictions of `rows`, which `matrix` encodes."""
    models = [fit.learner.estimator for fit in fits]
    predict, shared_seconds = time_call(shared.build_predictor, models, matrix)
    for fit, model in zip(fits, models, strict=True):
        output, seconds = time_call(predict, model)
        seconds += shared_seconds * shared.get_work_fraction(model)
        seconds = shared.estimate_predict_seconds(model, matrix, seconds)
        fit.predict_seconds = seconds * 1000 / len(rows)
        setattr(fit, attribute, fit.learner.build_predictions(rows, output))


def time_call[T](function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """Return the result of `function(*arguments)` and its duration in seconds."""
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def sample_training_rows(fit: FoldFit, split: Split) -> tuple[Any, np.ndarray]:
    """Return the matrix and the indices of the training rows of `split` that score `fit`."""
    estimator = fit.learner.estimator
    limits = [n for cls, n in MAX_SCORED_ROWS_BY_CLASS.items() if isinstance(estimator, cls)]
    if hasattr(estimator, "kneighbors") or hasattr(estimator, "support_"):
        limits.append(MAX_SCORED_ROWS_PAIRWISE)
    if not limits or len(split.train) <= limits[0]:
        return fit.prepared.train, split.train
    sample = np.random.default_rng(0).choice(len(split.train), limits[0] // 2, replace=False)
    return _safe_indexing(fit.prepared.train, sample), split.train[sample]


def build_context(
    job: Job, split: Split, fit: FoldFit, out_of_fold: Predictions | None
) -> InspectionContext:
    """Build the context of `fit`, with the test, else `out_of_fold`, else training predictions."""
    learner = fit.learner
    predictions = fit.held_out or out_of_fold
    label = "test rows" if fit.held_out else "out-of-fold rows"
    if predictions is None:
        predictions = fit.train or learner.predict(*sample_training_rows(fit, split))
        label = "training rows"

    def score_rows(matrix: Any, rows: np.ndarray) -> float:
        scores = compute_scores(job.metric, learner.dataset, learner.predict(matrix, rows))
        return scores[job.metric.name]

    return InspectionContext(
        job=job,
        dataset=learner.dataset,
        split=split,
        estimator=learner.estimator,
        prepared=fit.prepared,
        predict=lambda matrix: learner.predict(matrix, np.arange(matrix.shape[0])).values,
        predictions=predictions,
        predictions_label=label,
        score=score_rows,
        class_indices=learner.class_indices,
    )
