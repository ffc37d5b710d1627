from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.analysis.benchmark.rank_tests import (
    apply_holm_correction,
    compute_friedman_p_value,
    compute_friedman_statistic,
    compute_wilcoxon_p_value,
    count_required_datasets,
    estimate_hodges_lehmann,
    rank_rows,
)


@pytest.mark.parametrize(
    "differences",
    [[1, 2, 3, 4, 5, 6], [1, -1, 2, 2, 0, 3, -5, 5], [3, -3], range(-9, 60, 4), range(-99, 130)],
)
def test_wilcoxon_matches_scipy(differences):
    method = stats.PermutationMethod() if len(differences) < 10 else "auto"
    expected = stats.wilcoxon(differences, method=method).pvalue

    assert compute_wilcoxon_p_value(np.array(differences)) == pytest.approx(expected)


def test_hodges_lehmann_interval_inverts_wilcoxon():
    differences = np.random.default_rng(0).normal(1, 1, 12)
    _, low, high = estimate_hodges_lehmann(differences)
    shifts = (low - 1e-9, low + 1e-9, high - 1e-9, high + 1e-9)

    is_accepted = [stats.wilcoxon(differences - shift).pvalue > 0.05 for shift in shifts]

    assert is_accepted == [False, True, True, False]


@pytest.mark.parametrize(
    ("p_values", "expected"), [([0.04, 0.01, 0.03, 0.9], [0.09, 0.04, 0.09, 0.9]), ([], [])]
)
def test_holm_correction(p_values, expected):
    assert apply_holm_correction(p_values) == pytest.approx(expected)


@pytest.mark.parametrize(("test_count", "expected"), [(1, 6), (6, 8)])
def test_required_dataset_count(test_count, expected):
    assert count_required_datasets(test_count) == expected


@given(st.lists(st.lists(st.integers(0, 3), min_size=4, max_size=4), min_size=1, max_size=6))
def test_friedman_statistic_matches_scipy(rows):
    scores = np.array([[0, 1, 2, 3], *rows])
    expected = stats.friedmanchisquare(*scores.T).statistic

    ranks = rank_rows(scores)

    np.testing.assert_array_equal(ranks, stats.rankdata(-scores, axis=1))
    assert compute_friedman_statistic(ranks) == pytest.approx(expected, abs=1e-9)


def test_friedman_few_datasets_is_exact():
    ranks = rank_rows(np.array([[1, 2, 3], [1, 3, 3], [2, 1, 3], [1, 2, 3]]))
    null = [
        compute_friedman_statistic(np.array(rows)) for rows in product(*map(permutations, ranks))
    ]
    expected = np.mean(np.array(null) >= compute_friedman_statistic(ranks) - 1e-9)

    assert compute_friedman_p_value(ranks) == pytest.approx(expected)


def test_friedman_resampling_approximates_chi_square():
    ranks = rank_rows(np.random.default_rng(0).normal(size=(12, 9)))
    expected = stats.chi2.sf(compute_friedman_statistic(ranks), 8)

    assert compute_friedman_p_value(ranks) == pytest.approx(expected, abs=0.03)
