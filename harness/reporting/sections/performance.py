"""Curves and tables that compare the top models on their held-out predictions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from harness.analysis.results import Entry, Ranking
from harness.reporting.artifacts import HeldOutPredictions, ReportArtifacts, select_compared_entries
from harness.reporting.blocks import Block, LineChart, Section, Series, Table
from harness.utils.formatting import format_count, format_percent, format_quantity

MAX_CURVE_POINTS = 120
MAX_CALIBRATION_BINS = 10
MIN_ROWS_PER_BIN = 15
MAX_CLASSES = 20
BINARY_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
CONFIDENCE_THRESHOLDS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
ERROR_QUANTILES = np.array([0.5, 0.8, 0.95])
_UNIT_RANGE = (0.0, 1.0)

type Models = Mapping[Entry, HeldOutPredictions]  # the recommended model comes first
type Points = tuple[np.ndarray, np.ndarray]
# A chart that holds only its reference line, and the function that computes one model's curve.
type ChartSpec = tuple[LineChart, Callable[[HeldOutPredictions], Points | None]]


def build_performance_section(ranking: Ranking, artifacts: ReportArtifacts) -> Section:
    """Compare the top models of `ranking`.

    Out-of-fold predictions are preferred, so that a threshold that the reader selects from them
    does not bias the test score.
    """
    has_folds = ranking.metric.split_info.fold_count > 0
    predictions_by_run = artifacts.out_of_fold if has_folds else artifacts.test
    models = {
        entry: predictions_by_run[entry.run.run_id]
        for entry in select_compared_entries(ranking)
        if entry.run.run_id in predictions_by_run
    }
    if ranking.recommended not in models:
        return Section("", [])
    selected, predictions = next(iter(models.items()))
    if predictions.classes:
        specs = _list_classification_charts(predictions)
        tables = [*_iter_thresholds_section(models), *_iter_classes_section(selected, predictions)]
    else:
        specs = _list_regression_charts(predictions, str(selected.run.target))
        tables = [_build_error_quantiles_section(models)]

    charts: list[Block] = []
    for chart, compute_curve in specs:
        series = []
        for entry, model_predictions in models.items():
            if points := compute_curve(model_predictions):
                color_index = ranking.color_indices.get(entry.algorithm, 0)
                series.append(Series(entry.name, list(points[0]), list(points[1]), color_index))
        if series:
            charts.append(replace(chart, series=[*series, *chart.series]))
    source = "out-of-fold predictions" if has_folds else "test rows"
    subtitle = f"On {len(predictions.y):,} {source}."
    return Section("How the top models perform", [*charts, *tables], subtitle, "performance")


def _list_classification_charts(predictions: HeldOutPredictions) -> list[ChartSpec]:
    if predictions.positive is None:
        remark = "All classes are pooled."
        chance_precision = 1 / len(predictions.classes)
    else:
        remark = f"The positive class is '{predictions.classes[predictions.positive]}'."
        chance_precision = predictions.positive_rate
    roc = LineChart(
        "ROC",
        "false positive rate",
        "true positive rate",
        [Series("guessing", _UNIT_RANGE, _UNIT_RANGE)],
        "A lower threshold finds more positives, and raises more false alarms. Higher is better. "
        f"{remark}",
    )
    precision_recall = LineChart(
        "Precision and recall",
        "recall",
        "precision",
        [Series("guessing", _UNIT_RANGE, (chance_precision, chance_precision))],
        "Recall is the fraction of positives that are flagged, and precision the fraction of "
        f"flags that are correct. Higher is better. {remark}",
    )
    calibration = LineChart(
        "Calibration",
        "predicted probability",
        "observed frequency",
        [Series("perfect calibration", _UNIT_RANGE, _UNIT_RANGE)],
        "On the dashed line, predicted probabilities equal observed frequencies.",
    )
    return [
        (replace(chart, x_range=_UNIT_RANGE, y_range=_UNIT_RANGE), compute_curve)
        for chart, compute_curve in (
            (roc, _compute_roc_curve),
            (precision_recall, _compute_precision_recall_curve),
            (calibration, _compute_calibration_curve),
        )
    ]


def _compute_roc_curve(predictions: HeldOutPredictions) -> Points | None:
    if not (counts := _count_positives(predictions)):
        return None
    true_positives, false_positives = counts
    return false_positives / false_positives[-1], true_positives / true_positives[-1]


def _compute_precision_recall_curve(predictions: HeldOutPredictions) -> Points | None:
    if not (counts := _count_positives(predictions)):
        return None
    true_positives, false_positives = (values[1:] for values in counts)
    return true_positives / true_positives[-1], true_positives / (true_positives + false_positives)


def _compute_calibration_curve(predictions: HeldOutPredictions) -> Points | None:
    if not predictions.has_probabilities:
        return None
    return _compute_binned_means(*_binarize_predictions(predictions), predictions.weights)


def _binarize_predictions(predictions: HeldOutPredictions) -> Points:
    """Return the score of one class in each row of `predictions`, and whether it is the true class.

    That class is the positive class, or without one the class with the highest score.
    """
    scores = predictions.scores
    assert scores is not None
    if predictions.positive is None:
        return scores.max(axis=1), predictions.y == scores.argmax(axis=1)
    return scores[:, predictions.positive], predictions.y == predictions.positive


def _count_positives(predictions: HeldOutPredictions) -> Points | None:
    """Return the weighted true and false positives of `predictions` at descending thresholds.

    Multiclass predictions are micro-averaged. Return None without scores, or with one class.
    """
    if predictions.scores is None:
        return None
    scores, is_positive = _binarize_predictions(predictions)
    weights = predictions.weights
    if predictions.positive is None:
        class_count = len(predictions.classes)
        scores = predictions.scores.ravel()
        weights = weights.repeat(class_count)
        is_positive = (predictions.y[:, None] == np.arange(class_count)).ravel()
    has_weight = weights > 0
    threshold_indices = np.unique(-scores[has_weight], return_inverse=True)[1]
    true_positives, false_positives = (
        np.append(0, np.bincount(threshold_indices, (weights * mask)[has_weight]).cumsum())
        for mask in (is_positive, ~is_positive)
    )
    if not (true_positives[-1] and false_positives[-1]):
        return None
    # Downsample to points that are evenly spaced along the ROC curve.
    distance = true_positives / true_positives[-1] + false_positives / false_positives[-1]
    indices = np.unique(distance.searchsorted(np.linspace(0, distance[-1], MAX_CURVE_POINTS)))
    return true_positives[indices], false_positives[indices]


def _compute_binned_means(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Points:
    """Return the weighted means of `x` and `y` in quantile bins of `x`."""
    bin_count = int(np.clip(len(x) // MIN_ROWS_PER_BIN, 2, MAX_CALIBRATION_BINS))
    bins = np.quantile(x, np.arange(1, bin_count) / bin_count).searchsorted(x)
    totals, x_sums, y_sums = (np.bincount(bins, weights * values) for values in (1, x, y))
    has_weight = totals > 0
    return x_sums[has_weight] / totals[has_weight], y_sums[has_weight] / totals[has_weight]


def _iter_thresholds_section(models: Models) -> Iterator[Section]:
    """Tabulate the `models` that have probabilities, or else the recommended model's scores."""
    selected, predictions = next(iter(models.items()))
    if predictions.scores is None:
        return
    if predictions.has_probabilities:
        models = {entry: each for entry, each in models.items() if each.has_probabilities}
        grid = CONFIDENCE_THRESHOLDS if predictions.positive is None else BINARY_THRESHOLDS
        candidates = set(grid)
    else:
        models = {selected: predictions}
        deciles = np.quantile(_binarize_predictions(predictions)[0], np.arange(1, 10) / 10)
        candidates = {float(f"{decile:.2g}") for decile in deciles}
    model_threshold = selected.run.metadata.effective_threshold
    if model_threshold is not None:
        candidates.add(model_threshold)
    thresholds = sorted(candidates)

    if predictions.positive is None:
        subtitle = (
            "Coverage / accuracy, if a model predicts only the rows where its confidence is at "
            "least the threshold."
        )
    else:
        subtitle = (
            f"Recall / precision of '{predictions.classes[predictions.positive]}', if rows are "
            "flagged from this score. The marked row is the recommended model's threshold."
        )
        if predictions.has_probabilities:
            subtitle += " To change it, add threshold=VALUE."
    table = Table(
        ["threshold", *(entry.name for entry in models)],
        [
            [f"{threshold:.3g}", *(_format_rates(each, threshold) for each in models.values())]
            for threshold in thresholds
        ],
        [0],
        highlighted_rows=[i for i, value in enumerate(thresholds) if value == model_threshold],
        secondary_columns=range(3, len(models) + 1),
    )
    yield Section("Thresholds", [table], subtitle)


def _format_rates(predictions: HeldOutPredictions, threshold: float) -> str:
    """Return recall and precision at `threshold`; for multiclass, coverage and accuracy."""
    scores, is_true = _binarize_predictions(predictions)
    is_flagged = scores >= threshold
    weights = predictions.weights
    flagged_weights = weights * is_flagged
    if not flagged_weights.sum():
        return "-"
    if predictions.positive is not None:
        weights = weights * is_true
    recall = weights @ is_flagged / (weights.sum() or 1)
    precision = flagged_weights @ is_true / flagged_weights.sum()
    return f"{format_percent(recall)} / {format_percent(precision)}"


def _iter_classes_section(selected: Entry, predictions: HeldOutPredictions) -> Iterator[Section]:
    """Tabulate the recall of each class of multiclass `predictions`."""
    if predictions.positive is not None:
        return
    labels = list(map(str, predictions.classes))
    results = []
    for index in np.unique(predictions.y[predictions.weights > 0]):
        mask = predictions.y == index
        counts = np.bincount(predictions.predicted[mask], predictions.weights[mask], len(labels))
        recall = counts[index] / counts.sum()
        counts[index] = 0
        confused_with = labels[counts.argmax()] if counts.any() else ""
        row = [labels[index], f"{mask.sum():,}", format_percent(recall), confused_with]
        results.append((recall, row))
    rows = [row for _, row in sorted(results, key=lambda result: result[0])[:MAX_CLASSES]]
    note = ""
    if omitted_count := len(results) - len(rows):
        note = f"And {format_count(omitted_count, 'other')} with a higher recall."
    table = Table(["class", "rows", "recall", "most often confused with"], rows, [0, 3], note)
    yield Section("By class", [table], f"For {selected.name}, the lowest recall first.")


def _list_regression_charts(predictions: HeldOutPredictions, target: str) -> list[ChartSpec]:
    def compute_calibration_curve(model: HeldOutPredictions) -> Points:
        return _compute_binned_means(model.predicted, model.y, model.weights)

    diagonal = compute_calibration_curve(predictions)[0][[0, -1]].tolist()
    calibration = LineChart(
        "Calibration",
        f"predicted {target}",
        f"mean actual {target}",
        [Series("perfect calibration", diagonal, diagonal)],
        "Rows are binned by prediction. On the dashed line, predictions are unbiased.",
    )
    levels = np.linspace(0, 0.95, 39)
    mean = np.average(predictions.y, weights=predictions.weights)
    constant_errors = _compute_error_quantiles(replace(predictions, predicted=mean), levels)
    error_distribution = LineChart(
        "Distribution of the errors",
        f"absolute error in {target}",
        "cumulative fraction of rows",
        [Series("predicting the mean", constant_errors.tolist(), levels.tolist())],
        "The further left, the smaller the errors.",
    )
    return [
        (calibration, compute_calibration_curve),
        (error_distribution, lambda model: (_compute_error_quantiles(model, levels), levels)),
    ]


def _compute_error_quantiles(predictions: HeldOutPredictions, levels: np.ndarray) -> np.ndarray:
    errors = abs(predictions.y - predictions.predicted)
    return np.quantile(errors, levels, weights=predictions.weights, method="inverted_cdf")


def _build_error_quantiles_section(models: Models) -> Section:
    rows = [
        [entry.name, *map(format_quantity, _compute_error_quantiles(predictions, ERROR_QUANTILES))]
        for entry, predictions in models.items()
    ]
    table = Table(["job", *map(format_percent, ERROR_QUANTILES)], rows, [0], highlighted_rows=[0])
    subtitle = "The absolute error that this fraction of the rows does not exceed."
    return Section("Error quantiles", [table], subtitle)
