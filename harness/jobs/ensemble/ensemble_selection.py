"""Select a blend's weights from held-out predictions, without fitting a model.

The method is greedy selection with replacement (Caruana et al., 2004). Each fold is scored with the
weights that the other folds select, and the test set with the weights that all folds select.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import entr

from harness.core.dataset import Dataset, Split
from harness.core.job import (
    BlendWeights,
    Encoding,
    EnsembleSpec,
    Job,
    MemberWeight,
    Metric,
    TabularSpec,
)
from harness.core.predictions import Predictions, concatenate_predictions
from harness.estimators.blend import (
    BlendTerm,
    apply_platt_scaling,
    combine_outputs,
    compute_logits,
)
from harness.estimators.calibration import Calibration, compute_log_terms, fit_calibrator
from harness.fitting.learner import apply_threshold
from harness.fitting.thresholds import find_best_threshold
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import Response, get_metric_info
from harness.metrics.scorers import find_negated_error, is_label_metric, is_user_defined
from harness.metrics.scoring import build_metric_inputs, compute_score

SELECTION_STEP_COUNT = 24
MAX_INITIAL_MEMBERS = 2
MAX_INITIAL_LOSS_RATIO = 1.1  # to the best member's loss
MAX_MEMBER_COUNT = 10  # each slows prediction, and more gain almost nothing
# The entropy bonus, relative to `loss / sqrt(row_count)`. It limits overfitting on few rows.
ENTROPY_BONUS = 0.3
MAX_ROW_COUNT = 20_000
MAX_CALIBRATION_VALUES = 50_000
MIN_PROBABILITY = 1e-6
PLATT_BOUNDS = (0.01, 20.0)
POWER_BOUNDS = (0.5, 3.0)
HUBER_DELTA_RATIO = 3.0  # to the best member's RMSE
DEVIATION_QUANTILE = 0.99  # of a member's distance from the anchor
MAX_ANCHOR_LOSS_RATIO = 1.5  # to the blend's loss
MAX_CLIPPED_LOSS_RATIO = 1.01

Loss = Callable[[np.ndarray], np.ndarray]  # a mean over the last axis, which indexes the rows


def hash_split_rows(split: Split) -> int:
    """Return a checksum that distinguishes `split` from the other splits of its data set."""
    return zlib.crc32(np.concatenate([split.train, split.held_out]).astype("<i8").tobytes())


def cross_fit_weights(
    blend: Job[EnsembleSpec],
    dataset: Dataset,
    splits: Sequence[Split],
    member_predictions: Sequence[Mapping[int, Predictions]],
    candidates: Sequence[Sequence[int]],
) -> tuple[BlendWeights, ...]:
    """Return weights for each of `splits`, the final one last, from the other folds' rows.

    `member_predictions` holds each member's predictions by fold, and `candidates` the indices of
    the members that each split may use.
    """
    pooled = [
        concatenate_predictions([by_fold[fold] for fold in range(len(splits) - 1)])
        for by_fold in member_predictions
    ]
    weights = []
    for split, indices in zip(splits, candidates, strict=True):
        # With repeated cross-validation, other folds also hold this fold's rows.
        mask = ~np.isin(pooled[0].rows, split.held_out)
        predictions = {index: pooled[index].take(mask) for index in indices}
        weights.append(select_weights(blend, dataset, predictions, hash_split_rows(split)))
    return tuple(weights)


def select_weights(
    blend: Job[EnsembleSpec],
    dataset: Dataset,
    predictions: Mapping[int, Predictions],
    rows_checksum: int = 0,
) -> BlendWeights:
    """Select weights for `blend` from `predictions` of the same rows, keyed by member index."""
    samples = list(predictions.values())
    if len(samples[0].rows) > MAX_ROW_COUNT:
        samples = [s.take(_sample_evenly(len(s.rows), MAX_ROW_COUNT)) for s in samples]
    rows = samples[0].rows
    assert dataset.y is not None
    y = dataset.y[rows]
    row_weights = dataset.get_weights(rows)
    row_weights = row_weights / (row_weights.sum() or 1)
    outputs = [_get_output(sample, dataset) for sample in samples]
    platt_parameters = {
        index: _fit_platt(output, y, row_weights)
        for index, output in enumerate(outputs)
        if output is samples[index].decisions
    }
    estimates = list(outputs)
    for index, parameters in platt_parameters.items():
        estimates[index] = apply_platt_scaling(outputs[index], *parameters)

    optimises_metric = _optimises_metric(blend.metric, dataset)
    if optimises_metric:
        table = np.array(estimates).reshape(len(estimates), -1)
        loss = _build_metric_loss(blend.metric, dataset, rows)
    else:
        table, loss = _build_surrogate_loss(blend.metric, estimates, y, row_weights)
    members = [blend.spec.members[index] for index in predictions]
    weights = _select_greedily(table, loss, [member.algorithm for member in members], len(y))
    selected = [index for index in np.argsort(-weights, kind="stable").tolist() if weights[index]]
    if dataset.classes:
        terms = {i: BlendTerm(float(weights[i]), *platt_parameters.get(i, ())) for i in selected}
    else:
        anchor = _select_anchor(members, table, weights, loss)
        radii = _compute_clip_radii(table, table[anchor], weights, loss).tolist()
        terms = {i: BlendTerm(float(weights[i]), clip_radius=radii[i]) for i in (anchor, *selected)}

    power = 1.0
    # With two classes, a power changes no ranking and no label, so it only improves a loss.
    reads_probabilities = get_metric_info(blend.metric.name).response is Response.PROBABILITIES
    if not optimises_metric and (len(dataset.classes) > 2 or reads_probabilities):
        mean = combine_outputs([outputs[index] for index in terms], list(terms.values()), power)
        power = _fit_power(mean, y, row_weights)
    member_indices = list(predictions)
    result = BlendWeights(
        rows_checksum, tuple(MemberWeight(member_indices[i], *t) for i, t in terms.items()), power
    )
    threshold = blend.spec.threshold
    if threshold == "tune":
        blended = blend_predictions(result, dataset, predictions)
        threshold = find_best_threshold(blend.metric, dataset, blended)
    return replace(result, threshold=threshold if isinstance(threshold, float) else None)


def blend_predictions(
    weights: BlendWeights, dataset: Dataset, predictions: Mapping[int, Predictions]
) -> Predictions:
    """Combine `predictions` of the same rows, keyed by member index, with `weights`."""
    members = [predictions[weight.member_index] for weight in weights.members]
    outputs = [_get_output(member, dataset) for member in members]
    output = combine_outputs(outputs, build_terms(weights), weights.power)
    if not dataset.classes:
        return Predictions(members[0].rows, output)
    blended = Predictions(members[0].rows, output.argmax(axis=1), output)
    return apply_threshold(dataset, blended, weights.threshold)


def build_terms(weights: BlendWeights) -> list[BlendTerm]:
    return [BlendTerm(m.weight, m.slope, m.offset, m.max_deviation) for m in weights.members]


def _get_output(predictions: Predictions, dataset: Dataset) -> np.ndarray:
    """Return the numeric `predictions`; for classes, probabilities, decisions or one-hot labels."""
    if not dataset.classes:
        return predictions.values
    for output in (predictions.probabilities, predictions.decisions):
        if output is not None:
            return output
    return (predictions.values[:, None] == np.arange(len(dataset.classes))).astype(float)


def _optimises_metric(metric: Metric, dataset: Dataset) -> bool:
    """Return whether the selection must call `metric`, since no built-in loss matches it."""
    if len(dataset.classes) == 2 and is_label_metric(metric):
        return False  # the threshold adapts calibrated probabilities to the metric
    if dataset.classes:
        return is_user_defined(metric)
    error = find_negated_error(metric)
    is_squared_error = error is not None and error[0].name == "rmse"
    return metric.function is not None and not is_squared_error


def _build_metric_loss(metric: Metric, dataset: Dataset, rows: np.ndarray) -> Loss:
    """Build a loss for flattened predictions of `rows`: the distance from a perfect `metric`."""
    assert dataset.y is not None

    def compute_signed_score(estimates: np.ndarray) -> float:
        predictions = Predictions(rows, estimates)
        if dataset.classes:
            probabilities = estimates.reshape(len(rows), -1)
            predictions = Predictions(rows, probabilities.argmax(axis=1), probabilities)
        return metric.sign * compute_score(metric, build_metric_inputs(dataset, predictions))

    targets = dataset.y[rows]
    if dataset.classes:
        targets = np.eye(len(dataset.classes))[targets].ravel()
    with np.errstate(all="ignore"):
        perfect_score = np.nan_to_num(compute_signed_score(targets), posinf=0.0, neginf=0.0)

    def compute_loss(candidates: np.ndarray) -> np.ndarray:
        losses = perfect_score - np.apply_along_axis(compute_signed_score, -1, candidates)
        return np.where(np.isnan(losses), math.inf, losses)

    return compute_loss


def _build_surrogate_loss(
    metric: Metric, estimates: list[np.ndarray], y: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, Loss]:
    """Return one number per member and row from `estimates`, and a smooth loss of such numbers.

    Classes use the log loss, since accuracy and ROC AUC are too coarse to select weights. Squared
    errors become the pseudo-Huber loss, so that a few outliers cannot dominate.
    """
    if estimates[0].ndim == 2:
        table = np.array([estimate[np.arange(len(y)), y] for estimate in estimates])
        return table.clip(MIN_PROBABILITY), lambda values: -np.log(values) @ row_weights
    table = np.array(estimates)
    row_loss = get_metric_info(metric.name).loss
    if metric.function is None and metric.name not in ("r2", "rmse") and row_loss:
        return table, lambda values: row_loss(MetricInputs(y, values)) @ row_weights
    delta = HUBER_DELTA_RATIO * math.sqrt(((table - y) ** 2 @ row_weights).min()) or 1.0
    return table, lambda values: (np.sqrt(1 + ((values - y) / delta) ** 2) - 1) @ row_weights


def _select_greedily(
    table: np.ndarray, loss: Loss, algorithms: Sequence[str], row_count: int
) -> np.ndarray:
    """Return a weight for each row of `table`. A bonus favours equal totals for `algorithms`."""
    member_losses = loss(table)
    best = np.argsort(member_losses, kind="stable")[:MAX_INITIAL_MEMBERS]
    selected = [i for i in best if member_losses[i] <= MAX_INITIAL_LOSS_RATIO * member_losses.min()]
    selected = selected or [best[0]]
    total = table[selected].sum(axis=0)
    bonus = ENTROPY_BONUS * abs(member_losses.min()) / math.sqrt(row_count)
    log_group_sizes = np.log([algorithms.count(name) for name in algorithms])
    for size in range(len(selected) + 1, SELECTION_STEP_COUNT + 1):
        counts = np.bincount(selected, minlength=len(table))
        entropy_gain = entr((counts + 1) / size) - entr(counts / size) - log_group_sizes / size
        losses = loss((total + table) / size) - bonus * entropy_gain
        if np.count_nonzero(counts) == MAX_MEMBER_COUNT:
            losses[counts == 0] = math.inf
        selected.append(losses.argmin())
        total += table[selected[-1]]
    return np.bincount(selected, minlength=len(table)) / SELECTION_STEP_COUNT


def _select_anchor(
    members: Sequence[Job[TabularSpec]], table: np.ndarray, weights: np.ndarray, loss: Loss
) -> int:
    """Return the index in `members` of the model to whose neighbourhood the others are clipped.

    It is an accurate member that cannot extrapolate, or else the simplest with a weight.
    """
    member_losses = loss(table)
    max_loss = MAX_ANCHOR_LOSS_RATIO * loss(weights @ table)
    bounded = [
        index
        for index, member in enumerate(members)
        if _is_bounded(member) and (weights[index] or member_losses[index] <= max_loss)
    ]
    if bounded:
        return min(bounded, key=lambda index: member_losses[index])
    selected: list[int] = np.flatnonzero(weights).tolist()
    return min(selected, key=lambda index: members[index].complexity_rank or math.inf)


def _is_bounded(job: Job[TabularSpec]) -> bool:
    """Return whether `job` fits trees or neighbours, which predict within the target's range."""
    encoding = job.config["algorithm"].get("_harness_", {}).get("encoding")
    uses_trees = encoding in (Encoding.TREES, Encoding.NATIVE)
    return uses_trees or hasattr(job.spec.estimator, "kneighbors")


def _compute_clip_radii(
    table: np.ndarray, anchor: np.ndarray, weights: np.ndarray, loss: Loss
) -> np.ndarray:
    """Return how far each row of `table` may deviate from `anchor`.

    That is a high quantile of its deviations, or their maximum if such clipping raises `loss`.
    """
    deviations = table - anchor
    radii = np.quantile(np.abs(deviations), DEVIATION_QUANTILE, axis=1, keepdims=True)
    clipped_loss = loss(anchor + weights @ deviations.clip(-radii, radii))
    if clipped_loss > MAX_CLIPPED_LOSS_RATIO * loss(weights @ table):
        return np.abs(deviations).max(axis=1)
    return radii[:, 0]


def _fit_platt(decisions: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the slope and offset that calibrate `decisions` to `y`, given row `weights`."""
    logits = compute_logits(decisions)
    slopes, offsets = _fit_slope(logits, y, weights, PLATT_BOUNDS, fit_offsets=decisions.ndim == 1)
    return float(slopes[0]), float(offsets[1] - offsets[0])


def _fit_power(probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the exponent that calibrates `probabilities` to `y`, given row `weights`."""
    logits = compute_log_terms(probabilities)[0]
    slopes, _ = _fit_slope(logits, y, weights, POWER_BOUNDS, fit_offsets=False)
    return round(float(slopes[0]), 2)


def _fit_slope(
    logits: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    bounds: tuple[float, float],
    fit_offsets: bool,
) -> Calibration:
    """Fit one slope within `bounds`, on enough rows of `logits` to determine it."""
    rows = _sample_evenly(len(y), max(MAX_CALIBRATION_VALUES // logits.shape[1], 500))
    return fit_calibrator(
        logits[None, rows],
        np.eye(logits.shape[1])[y[rows]],
        weights[rows],
        [bounds],
        fit_offsets=fit_offsets,
        max_row_loss=-math.log(MIN_PROBABILITY),
    )


def _sample_evenly(row_count: int, max_count: int) -> np.ndarray:
    return np.linspace(0, row_count - 1, min(row_count, max_count)).astype(int)
