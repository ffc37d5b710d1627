"""Rank tests for scores from independent datasets (Demsar, 2006).

`scipy.stats` cannot replace them. `friedmanchisquare` rejects two algorithms and has no exact
p-value. With ties, `wilcoxon` is either approximate or enumerates all signs, which is too slow for
many pairs. Importing it would also slow down `compare`.
"""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from harness.analysis.results import ALPHA

MAX_PERMUTATION_TEST_DATASETS = 12  # up to here, the chi-square approximation is poor
MAX_ENUMERATED_PERMUTATIONS = 200_000
RESAMPLE_COUNT = 10_000
MAX_EXACT_WILCOXON_SIZE = 200


def rank_rows(scores: np.ndarray) -> np.ndarray:
    """Rank each row of `scores`, with 1 for the largest. Ties get their mean rank."""
    are_larger = scores[:, None, :] > scores[:, :, None]
    are_equal = scores[:, None, :] == scores[:, :, None]
    return are_larger.sum(axis=2) + (are_equal.sum(axis=2) + 1) / 2


def compute_friedman_statistic(ranks: np.ndarray) -> float:
    """Return Friedman's chi-square for `ranks`, by dataset and algorithm, corrected for ties."""
    centred = ranks - ranks.mean()
    sum_of_squares = (centred**2).sum()
    if not sum_of_squares:
        return 0
    return float((ranks.shape[1] - 1) * (centred.sum(axis=0) ** 2).sum() / sum_of_squares)


def compute_friedman_p_value(ranks: np.ndarray) -> float:
    """Return Friedman's p-value for `ranks`. On few datasets it is from a permutation test."""
    statistic = compute_friedman_statistic(ranks)
    if not statistic:
        return 1.0
    if len(ranks) > MAX_PERMUTATION_TEST_DATASETS:
        return float(chdtrc(ranks.shape[1] - 1, statistic))
    doubled = (2 * ranks).astype(np.int64)  # ties give half-integer ranks
    sums, probabilities = _enumerate_rank_sums(doubled) or _sample_rank_sums(doubled)
    is_extreme = (sums**2).sum(1) >= (doubled.sum(0) ** 2).sum()
    return min(1.0, float(probabilities[is_extreme].sum()))


def _enumerate_rank_sums(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the null distribution of the sorted column sums of `ranks`, unless it is too large."""
    width = ranks.shape[1]
    sums = np.sort(ranks[:1])
    probabilities = np.ones(1)
    for row in ranks[1:]:
        if len(sums) * math.factorial(width) > MAX_ENUMERATED_PERMUTATIONS:
            return None
        orders = np.array(list(permutations(row)))
        sums = np.sort((sums[:, None] + orders).reshape(-1, width))
        keys = np.ravel_multi_index(tuple(sums.T), (sums.max() + 1,) * width)
        _, indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        sums = sums[indices]
        probabilities = np.bincount(inverse, probabilities.repeat(len(orders))) / len(orders)
    return sums, probabilities


def _sample_rank_sums(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    sums = np.sum([rng.permuted(np.tile(row, (RESAMPLE_COUNT, 1)), axis=1) for row in ranks], 0)
    sums[0] = ranks.sum(0)  # the observed order counts, so that the p-value is never 0
    return sums, np.full(RESAMPLE_COUNT, 1 / RESAMPLE_COUNT)


def compute_signed_ranks(differences: np.ndarray) -> np.ndarray:
    """Return the signed rank of each of the nonzero `differences`."""
    differences = differences[differences != 0]
    return np.sign(differences) * rank_rows(-np.abs(differences)[None])[0]


def compute_wilcoxon_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of the signed-rank test of `differences`, exact with ties."""
    ranks = (2 * compute_signed_ranks(differences)).astype(int)  # ties give half-integer ranks
    if len(ranks) > MAX_EXACT_WILCOXON_SIZE:
        return 2 * float(ndtr(-abs(ranks.sum()) / np.linalg.norm(ranks)))
    statistic = min(ranks[ranks > 0].sum(), -ranks[ranks < 0].sum())
    return min(1.0, 2 * float(_compute_null_distribution(np.abs(ranks))[: statistic + 1].sum()))


def estimate_hodges_lehmann(differences: np.ndarray) -> tuple[float, float, float]:
    """Return the pseudomedian of `differences`, and the bounds of its 95% confidence interval.

    The bounds are NaN for fewer than six values.
    """
    size = len(differences)
    if not size:
        return math.nan, math.nan, math.nan
    means = np.sort((differences[:, None] + differences)[np.triu_indices(size)] / 2)
    if size > MAX_EXACT_WILCOXON_SIZE:
        std = math.sqrt(len(means) * (2 * size + 1) / 12)
        tail_count = int(len(means) / 2 + ndtri(ALPHA / 2) * std)
    else:
        cumulative = _compute_null_distribution(np.arange(1, size + 1)).cumsum()
        tail_count = int((cumulative <= ALPHA / 2).sum())
    if not tail_count:
        return float(np.median(means)), math.nan, math.nan
    return float(np.median(means)), float(means[tail_count - 1]), float(means[-tail_count])


def _compute_null_distribution(ranks: np.ndarray) -> np.ndarray:
    """Return the probability of each sum of `ranks`, if each is included with probability 0.5."""
    counts = np.zeros(ranks.sum() + 1)
    counts[0] = 1
    for rank in ranks:
        counts[rank:] += counts[:-rank].copy()
    return counts / 2.0 ** len(ranks)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return adjusted[np.argsort(order)].clip(max=1).tolist()


def count_required_datasets(test_count: int) -> int:
    """Return the minimum number of datasets for a significant result among `test_count` tests."""
    return math.floor(math.log2(2 * max(test_count, 1) / ALPHA)) + 1
