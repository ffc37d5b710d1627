"""95% confidence intervals of test scores, for resampling of the test rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from harness.core.dataset import Dataset, Task
from harness.core.job import Metric
from harness.core.predictions import Predictions
from harness.estimators.inner_folds import RowStructure
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import MetricInfo, get_metric_info, resolve_metric_info
from harness.metrics.scorers import find_negated_error
from harness.metrics.scoring import build_metric_inputs, compute_score

Interval = tuple[float, float]

# `python -m benchmarks.coverage` measures the coverage that these values give.
UPPER_QUANTILE = 0.975
Z_SCORE = 1.959964  # the normal distribution's `UPPER_QUANTILE`
MIN_ROW_COUNT = 3
MIN_DEGREES_OF_FREEDOM = 3
JACKKNIFE_BLOCK_COUNT = 20
MAX_SERIES_LAG = 500
MAX_SHUFFLED_LAG = 25
POOLED_MARGIN_FACTOR = 1.5  # above 1, since the pooled rows may also lack the tail
MIN_REFERENCE_LOSS_RATIO = 0.25  # a lower median loss means that the model memorised those rows
MAX_LOG = 700  # `math.exp` overflows near 710


def compute_intervals(
    metrics: Sequence[Metric], dataset: Dataset, test: Predictions, reference: Predictions | None
) -> dict[str, list[float]]:
    """Return the defined intervals of `metrics` on `test`, rounded for storage."""
    if not metrics:
        return {}
    reference_inputs = None
    if reference and any(map(needs_reference_rows, metrics)):
        reference_inputs = _build_ordered_inputs(dataset, reference)
    intervals = _compute_by_name(metrics, _build_ordered_inputs(dataset, test), reference_inputs)
    return {name: [float(f"{end:.7g}") for end in ends] for name, ends in intervals.items() if ends}


def compute_interval(
    metric: Metric, test: MetricInputs, reference: MetricInputs | None = None
) -> Interval | None:
    """Return the interval of `metric` on `test`, or None if it is undefined.

    `reference` holds the out-of-fold rows, or else the training rows. For a numeric target, they
    reveal the tail of the errors.
    """
    return _compute_by_name([metric], test, reference)[metric.name]


def needs_reference_rows(metric: Metric) -> bool:
    """Return whether the interval of `metric` uses the errors on rows outside the test set."""
    if metric.function is None:
        return get_metric_info(metric.name).task is Task.REGRESSION
    return find_negated_error(metric) is not None


def compute_wilson_interval(proportion: float, sample_size: float) -> Interval:
    variance = max(proportion * (1 - proportion), 0) / sample_size
    margin = Z_SCORE * math.sqrt(variance + Z_SCORE**2 / (4 * sample_size**2))
    centre = proportion + Z_SCORE**2 / (2 * sample_size)
    scale = 1 + Z_SCORE**2 / sample_size
    return (centre - margin) / scale, (centre + margin) / scale


def compute_jackknife_margin(statistic: Callable[[np.ndarray], float], blocks: np.ndarray) -> float:
    """Return the 95% margin of `statistic`, a function of a row mask, or NaN if it is undefined.

    `blocks` holds each row's block. One block is left out at a time.
    """
    labels = np.unique(blocks)
    degrees = len(labels) - 1
    if degrees < 1:
        return math.nan
    try:
        estimates = np.array([statistic(blocks != label) for label in labels])
    except ValueError:  # a scorer may reject rows that lack a class
        return math.nan
    return float(stdtrit(degrees, UPPER_QUANTILE) * estimates.std() * math.sqrt(degrees))


def _build_ordered_inputs(dataset: Dataset, predictions: Predictions) -> MetricInputs:
    rows = predictions.rows
    order = np.argsort(rows if dataset.time is None else dataset.time[rows], kind="stable")
    is_series = dataset.time is not None or np.ptp(rows) == len(rows) - 1
    return replace(build_metric_inputs(dataset, predictions.take(order)), is_series=bool(is_series))


def _compute_by_name(
    metrics: Iterable[Metric], test: MetricInputs, reference: MetricInputs | None
) -> dict[str, Interval | None]:
    # A constant bias, such as that of a quantile model, would look like autocorrelation.
    test_inflation = _estimate_variance_inflation(_remove_bias(test), None)
    if test.classes:
        pooled_inflation = test_inflation
    elif test.is_series:  # the bias may be a drift that is common to the test rows
        pooled_inflation = _estimate_variance_inflation(test, reference)
    else:
        pooled_inflation = _estimate_variance_inflation(
            _remove_bias(test), reference and _remove_bias(reference)
        )
    return {
        metric.name: _compute_inflated_interval(metric, test, reference, pooled_inflation)
        if needs_reference_rows(metric)
        else _compute_inflated_interval(metric, test, None, test_inflation)
        for metric in metrics
    }


def _remove_bias(inputs: MetricInputs) -> MetricInputs:
    """Shift the numeric predictions of `inputs` to a mean error of 0."""
    if inputs.classes or not len(inputs.y):
        return inputs
    return replace(inputs, predicted=inputs.predicted + inputs.errors.mean())


def _compute_inflated_interval(
    metric: Metric, test: MetricInputs, reference: MetricInputs | None, inflation: float
) -> Interval | None:
    """Return the interval of `metric` on `test`, with its variance multiplied by `inflation`."""
    if len(test.y) < MIN_ROW_COUNT or not math.isfinite(score := compute_score(metric, test)):
        return None
    if negated_error := find_negated_error(metric):
        error_info, exponent = negated_error
        interval = _compute_inflated_interval(error_info.metric, test, reference, inflation)
        return interval and (-(interval[1] ** exponent), -(interval[0] ** exponent))
    info = resolve_metric_info(metric)
    lower, upper = info.bounds
    ends: list[float] = []
    if info.loss:
        ends += _compute_loss_interval(info, test, reference, inflation)
    elif info.sample_size and (size := float(info.sample_size(test))):
        proportions = compute_wilson_interval((score - lower) / (upper - lower), size / inflation)
        ends += [lower + (upper - lower) * proportion for proportion in proportions]
    # The formulas assume independent rows of equal weight. Otherwise the wider interval applies.
    if not (info.loss or info.sample_size) or test.groups is not None or test.weights is not None:
        structure = RowStructure(groups=test.groups, strata=np.arange(len(test.y)))
        margin = math.sqrt(inflation) * compute_jackknife_margin(
            lambda mask: compute_score(metric, test.take(mask)),
            structure.assign_blocks(JACKKNIFE_BLOCK_COUNT),
        )
        if math.isfinite(margin):
            ends += [score - margin, score + margin]
    if not ends or not math.isfinite(sum(ends)):
        return None
    return max(min(ends), lower), min(max(ends), upper)


def _compute_loss_interval(
    info: MetricInfo, test: MetricInputs, reference: MetricInputs | None, inflation: float
) -> list[float]:
    """Return the interval of the mean of `info.loss`, on the log scale, where it is less skewed."""
    test_terms = _compute_loss_terms(info, test)
    if not test_terms.any(axis=1).all():
        return []
    centre, standard_error, quantile = _estimate_log_ratio(test_terms, inflation)
    low = centre - quantile * standard_error
    high = centre + quantile * standard_error
    if reference is not None:
        reference_terms = _compute_loss_terms(info, reference)
        if np.median(reference_terms[0]) >= MIN_REFERENCE_LOSS_RATIO * np.median(test_terms[0]):
            # A small test set tends to lack the rare large errors, so it understates its own
            # variance. Use the pooled variance, within the range that the pooled rows support.
            terms = np.hstack([test_terms, reference_terms])
            pooled_centre, standard_error, quantile = _estimate_log_ratio(terms, inflation)
            test_margin = quantile * standard_error * math.sqrt(terms.shape[1] / len(test.y))
            pooled_margin = POOLED_MARGIN_FACTOR * quantile * standard_error
            low = min(low, max(centre - test_margin, pooled_centre - pooled_margin))
            high = max(high, min(centre + test_margin, pooled_centre + pooled_margin))
    return [info.finalize(math.exp(min(end, MAX_LOG))) for end in (low, high)]


def _compute_loss_terms(info: MetricInfo, inputs: MetricInputs) -> np.ndarray:
    """Return two rows of weighted terms, whose sums have the mean loss of `info` as their ratio."""
    assert info.loss is not None
    denominators = info.relative_to(inputs) if info.relative_to else np.ones(len(inputs.y))
    terms = np.array([info.loss(inputs), denominators])
    return terms if inputs.weights is None else terms * inputs.weights


def _estimate_log_ratio(terms: np.ndarray, inflation: float) -> tuple[float, float, float]:
    """Return the log ratio of the row sums of `terms`, its jackknife error and its t quantile."""
    count = terms.shape[1]
    totals = terms.sum(axis=1, keepdims=True)
    # The clip handles a single term that equals its whole sum.
    log_remainders = np.log((1 - terms / totals).clip(1 / count))
    shifts = log_remainders[0] - log_remainders[1]
    squares = (shifts - shifts.mean()) ** 2
    # Satterthwaite: a variance that a few rows dominate has few degrees of freedom.
    degrees = 2 * count * squares.mean() ** 2 / squares.var() if squares.var() else count
    degrees = max(min(degrees, count / inflation - 1), MIN_DEGREES_OF_FREEDOM)
    error = math.sqrt((count - 1) * squares.mean() * inflation)
    return math.log(totals[0, 0] / totals[1, 0]), error, float(stdtrit(degrees, UPPER_QUANTILE))


def _estimate_variance_inflation(test: MetricInputs, reference: MetricInputs | None) -> float:
    """Return the factor by which autocorrelated errors raise the variance of a score on `test`."""
    if len(test.y) < MIN_ROW_COUNT:
        return 1.0
    if test.is_series:
        max_lag = min(len(test.y) // 2, MAX_SERIES_LAG)
        return 1 + max(_estimate_excess_variance(s, max_lag) for s in (test, reference) if s)
    # Shuffled test rows lie between the reference rows, which show the autocorrelation better.
    # In a file sorted by the target it is an artefact, and within groups the jackknife covers it.
    inputs = reference or test
    if test.classes or test.groups is not None or np.ptp(np.sign(np.diff(inputs.y))) < 2:
        return 1.0
    # Doubled, since the model was fitted on neighbouring rows and absorbs some autocorrelation.
    return 1 + 2 * _estimate_excess_variance(inputs, MAX_SHUFFLED_LAG) * len(test.y) / len(inputs.y)


def _estimate_excess_variance(inputs: MetricInputs, max_lag: int) -> float:
    """Return the relative variance that autocorrelation up to `max_lag` adds to the mean loss."""
    if inputs.classes:
        is_error = inputs.y != inputs.predicted
        return 2 * float(_compute_autocorrelations(is_error - is_error.mean(), max_lag).sum())
    # Squared normal errors have the squared autocorrelation, which is the less noisy estimate.
    total = (_compute_autocorrelations(inputs.errors, max_lag) ** 2).sum()
    if inputs.is_series:
        magnitudes = abs(inputs.errors)
        total = max(total, _compute_autocorrelations(magnitudes - magnitudes.mean(), max_lag).sum())
    return 2 * float(total)


def _compute_autocorrelations(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the autocorrelations of `values` from lag 1, up to the first insignificant one."""
    sum_of_squares = values @ values
    correlations = []
    for lag in range(1, max_lag + 1):
        product = values[lag:] @ values[:-lag]
        if not product > sum_of_squares * (Z_SCORE if lag == 1 else 1) / math.sqrt(len(values)):
            break
        correlations.append(product / sum_of_squares)
    return np.array(correlations)
