"""Select a decision threshold and a calibration from the training rows of a split."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from harness.core.dataset import Dataset, Split
from harness.core.job import Job, Metric, TabularSpec
from harness.core.predictions import Predictions, concatenate_predictions
from harness.estimators.calibration import Calibration
from harness.estimators.wrappers import get_positive_scores
from harness.fitting.calibration import fit_calibration
from harness.fitting.learner import Learner, apply_threshold
from harness.fitting.preprocessor import preprocess_split
from harness.fitting.training_data import build_inner_cv
from harness.metrics.registry import DEFAULT_LABEL_METRIC, METRICS
from harness.metrics.scorers import is_label_metric, is_user_defined
from harness.metrics.scoring import build_metric_inputs, compute_score

TUNING_FOLD_COUNT = 3
THRESHOLD_STEP_COUNT = 100
MAX_FLAT_STD_RATIO = 0.05  # to the standard deviation of a perfect model's scores


def run_tuning_folds(
    job: Job[TabularSpec], dataset: Dataset, rows: np.ndarray
) -> tuple[Calibration | None, list[Predictions]]:
    """Cross-validate `job` within `rows` of `dataset`, as far as its options require.

    Return the calibration under calibrate=true, and the folds' calibrated predictions under
    threshold=tune.
    """
    calibration = None
    if job.settings.get("calibrate") and (folds := _predict_tuning_folds(job, dataset, rows, None)):
        calibration = fit_calibration(dataset, concatenate_predictions(folds))
    if job.spec.threshold != "tune":
        return calibration, []
    folds = _predict_tuning_folds(job, dataset, rows, calibration)
    if not all(map(has_scores, folds)):
        raise ValueError(f"threshold=tune needs scores, but {job.algorithm} predicts only labels.")
    return calibration, folds


def _predict_tuning_folds(
    job: Job[TabularSpec], dataset: Dataset, rows: np.ndarray, calibration: Calibration | None
) -> list[Predictions]:
    folds = []
    for split in split_tuning_folds(job, dataset, rows):
        preprocessed = preprocess_split(job, dataset, split)
        learner = Learner.fit(job, dataset, preprocessed, split.train)
        learner = replace(learner, calibration=calibration)
        folds.append(learner.predict(preprocessed.held_out, split.held_out))
    return folds


def split_tuning_folds(job: Job, dataset: Dataset, rows: np.ndarray) -> list[Split]:
    """Split `rows` of `dataset` into the folds that tune the threshold and calibration of `job`.

    A fold whose training rows hold one class cannot be fitted, and is omitted.
    """
    assert dataset.y is not None
    y = dataset.y[rows]
    cv = build_inner_cv(job, dataset, rows, y)
    cv = replace(
        cv,
        # In time order, the earliest block is never validated.
        n_splits=TUNING_FOLD_COUNT + (cv.structure.time is not None),
        exchangeable_cv=StratifiedKFold(TUNING_FOLD_COUNT, shuffle=True, random_state=cv.seed),
    )
    return [
        Split(rows[train], rows[validation]) for train, validation in cv.split() if np.ptp(y[train])
    ]


def select_threshold(
    job: Job[TabularSpec],
    dataset: Dataset,
    tuning_folds: Sequence[Predictions],
    predict_train: Callable[[], Predictions],
) -> float | None:
    """Return the fixed threshold of `job`, or the best on `tuning_folds`. None for "auto"."""
    if tuning_folds:
        folds = align_score_scales(dataset, tuning_folds, predict_train)
        return find_best_threshold(job.metric, dataset, concatenate_predictions(folds))
    return None if isinstance(job.spec.threshold, str) else job.spec.threshold


def align_score_scales(
    dataset: Dataset, folds: Sequence[Predictions], predict_train: Callable[[], Predictions]
) -> Sequence[Predictions]:
    """Rescale nearly constant scores in `folds` to the mean and spread of `predict_train()`.

    The scores of a strongly regularised model differ more between fits than between rows, so a
    threshold from the unscaled folds would not transfer to the final model.
    """

    def is_flat(predictions: Predictions) -> bool:
        scores = _get_scores(dataset, predictions)
        mean = scores.mean()
        max_std = 1 if predictions.probabilities is None else np.sqrt(mean * (1 - mean))
        return bool(np.ptp(scores) > 0 and scores.std() < MAX_FLAT_STD_RATIO * max_std)

    if not (all(map(is_flat, folds)) and is_flat(reference := predict_train())):
        return folds
    return [
        replace(
            fold,
            probabilities=_rescale_scores(fold.probabilities, reference.probabilities),
            decisions=_rescale_scores(fold.decisions, reference.decisions),
        )
        for fold in folds
    ]


def _rescale_scores(scores: Any, reference: Any) -> Any:
    if scores is None or not scores.std(axis=0).all():
        return scores
    standardised = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return reference.mean(axis=0) + standardised * reference.std(axis=0)


def find_best_threshold(
    metric: Metric,
    dataset: Dataset,
    predictions: Predictions,
    step_count: int = THRESHOLD_STEP_COUNT,
) -> float:
    """Return the threshold that optimises `metric` on `predictions`; if tied, nearest the default.

    `DEFAULT_LABEL_METRIC` replaces a `metric` that does not depend on the threshold.
    """
    if not is_label_metric(metric):
        metric = DEFAULT_LABEL_METRIC.metric
    scores = _get_scores(dataset, predictions)
    default = get_default_threshold(predictions)
    fractions = np.linspace(0, 1, step_count)
    # Quantiles resolve the dense region, and even steps resolve the tails.
    thresholds = np.append(
        np.quantile(scores, fractions), scores.min() + fractions * np.ptp(scores)
    )
    if is_user_defined(metric):
        # A cost may favour one label for all rows, including rows just outside this score range.
        extremes = [scores.min() - 1, scores.max() + 1]
        if predictions.probabilities is not None:
            extremes = [scores.min() / 2, (scores.max() + 1) / 2]
        thresholds = np.append(thresholds[thresholds > scores.min()], extremes)
    thresholds = np.unique([default, *thresholds])
    thresholds = thresholds[np.argsort(np.abs(thresholds - default), kind="stable")]
    if metric.function is None and (formula := METRICS[metric.name].formula):
        values = formula(
            build_metric_inputs(dataset, predictions).count_at_thresholds(scores, thresholds)
        )
    else:
        candidates = (apply_threshold(dataset, predictions, threshold) for threshold in thresholds)
        values = np.array(
            [compute_score(metric, build_metric_inputs(dataset, c)) for c in candidates]
        )
    return float(thresholds[np.nan_to_num(metric.sign * values, nan=-np.inf).argmax()])


def has_scores(predictions: Predictions) -> bool:
    return predictions.probabilities is not None or predictions.decisions is not None


def get_default_threshold(predictions: Predictions) -> float:
    return 0.0 if predictions.probabilities is None else 0.5


def _get_scores(dataset: Dataset, predictions: Predictions) -> np.ndarray:
    assert dataset.positive_index is not None
    return get_positive_scores(
        predictions.probabilities, predictions.decisions, dataset.positive_index
    )
