"""Measure the calibration of predicted probabilities, and fit their correction."""

from typing import Any

import numpy as np

from harness.core.dataset import Dataset
from harness.core.predictions import Predictions
from harness.core.run import Miscalibration
from harness.estimators.calibration import Calibration, compute_log_terms, fit_calibrator

MIN_SLOPE = 1e-4  # positive, so that calibration creates no ties
BIN_COUNT = 5
MIN_Z_SCORE = 3.5  # of the difference between the mean probability and the observed rate
MIN_OVERALL_ERROR = 0.05
MIN_BIN_ERROR = 0.1


def fit_calibration(dataset: Dataset, held_out: Predictions) -> Calibration | None:
    """Fit a calibration to the `held_out` predictions of `dataset`; None if they have no scores."""
    if held_out.probabilities is None and np.ndim(held_out.decisions) != 1:  # type: ignore[arg-type]
        return None
    assert dataset.y is not None
    terms = compute_log_terms(held_out.probabilities, held_out.decisions)
    y = dataset.y[held_out.rows, None]
    class_count = terms.shape[2]
    # Platt's smoothed targets keep the slopes finite where the held-out rows are separable.
    smoothing = 1 / (np.bincount(y[:, 0], minlength=class_count)[y] + 2)
    targets = np.where(y == np.arange(class_count), 1 - smoothing, smoothing / (class_count - 1))
    scales = terms.std(axis=(1, 2)) + 1e-12  # conditions the optimisation
    slopes, offsets = fit_calibrator(
        terms / scales[:, None, None],
        targets,
        dataset.get_weights(held_out.rows),
        [(MIN_SLOPE, None)] * len(terms),
        initial_slope=0.5,
        fit_offsets=True,
    )
    return Calibration(slopes / scales, offsets)


def measure_miscalibration(dataset: Dataset, held_out: Predictions | None) -> Miscalibration | None:
    """Return a significant calibration error of `held_out`: overall, or else in its worst bin.

    It reads the probability of the positive class or, with more classes, of the most probable one.
    """
    if held_out is None or held_out.probabilities is None or dataset.y is None:
        return None
    y = dataset.y[held_out.rows]
    classes: Any = dataset.positive_index
    if classes is None:
        classes = held_out.probabilities.argmax(axis=1)
    probabilities = held_out.probabilities[np.arange(len(y)), classes]
    weights = dataset.get_weights(held_out.rows)
    bins = (probabilities * BIN_COUNT).astype(int).clip(0, BIN_COUNT - 1)
    terms = (weights, weights**2, weights * probabilities, weights * (y == classes))
    sums = np.array([np.bincount(bins, term, BIN_COUNT) for term in terms])
    sums = np.column_stack([sums.sum(axis=1), sums])  # column 0 covers all rows
    masses = sums[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        means, rates = sums[2:] / masses
        errors = abs(means - rates)
        pooled = (means + rates) / 2
        is_significant = errors > MIN_Z_SCORE * np.sqrt(pooled * (1 - pooled) * sums[1]) / masses
    min_error = MIN_OVERALL_ERROR
    if dataset.positive_index is not None:  # for a rare class, a small error is relatively large
        min_error = min(min_error, rates[0] / 2, (1 - rates[0]) / 2)
    index = 0
    if not (is_significant[0] and errors[0] >= min_error):
        is_large = is_significant & (errors >= MIN_BIN_ERROR)
        weighted_errors = np.where(is_large, errors * masses / masses[0], 0)
        if weighted_errors.sum() < MIN_OVERALL_ERROR:
            return None
        index = int(weighted_errors.argmax())
    return Miscalibration(
        float(means[index]), float(rates[index]), float(masses[index] / masses[0])
    )
