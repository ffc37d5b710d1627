"""Model-free tests of association between features, and between a feature and the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, xlogy

from harness.core.dataset import Dataset, Role
from harness.inspection.subsets import (
    find_top_indices,
    get_numeric_roles,
    get_targets,
    sample_indices,
    to_floats,
)

MIN_RANK_CORRELATION = 0.85
MIN_TARGET_Z_SCORE = 3  # of each correlated feature's correlation with the target
ALPHA = 0.01  # the probability that any noise feature of a table tests as related
BIN_COUNTS = (2, 3, 8)  # Few bins detect a trend best, and more detect a nonlinear relation.
MAX_ROWS = 5_000
MAX_CLASSES = 20
MAX_TEXT_ROWS = 1_000
MAX_TEXT_LENGTH = 500
MAX_WORDS = 200
WORD_PATTERN = "[\u2e80-\ud7ff]|\\w+"  # In scripts without spaces, each character is a token.

# For the first feature of each group: the others, and whether each correlates positively with it.
CorrelatedFeatures = dict[str, dict[str, bool]]


class AssociationTests:
    """Tests on a sample of all rows, so that they do not depend on the split or the model.

    Args:
        dataset: A dataset with a target.
        names: The features to test, in descending order of association with the target.
    """

    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        rows = sample_indices(len(dataset.features), MAX_ROWS)
        self._table = dataset.features.take(rows)[list(names)]
        self._roles = {column.name: column.role for column in dataset.columns}
        self._numeric_names = list(filter(get_numeric_roles(dataset).__contains__, names))
        self._bin_cache: dict[tuple[str, int], np.ndarray] = {}
        self._alpha = ALPHA / dataset.features.shape[1]
        self._classes: np.ndarray | None = None
        # Both encodings of the target are robust to outliers.
        y = get_targets(dataset, rows)
        if dataset.classes:
            y = np.where(np.isin(y, find_top_indices(np.bincount(y), MAX_CLASSES)), y, -1)
            self._classes = pd.factorize(y)[0]
            one_hot = pd.get_dummies(y).to_numpy(float)
            # Classes are weighted as in Pearson's chi-square test.
            self._target = (one_hot - one_hot.mean(axis=0)) / np.sqrt(one_hot.mean(axis=0))
        else:
            self._target = _normalize_ranks(y[:, None])

    def find_correlated_features(self) -> CorrelatedFeatures:
        """Group the numeric features whose rank correlation reaches `MIN_RANK_CORRELATION`.

        Permuting one of them alone creates impossible rows, and which of them a model uses is
        arbitrary. They must also correlate consistently with the target, since otherwise their
        difference may be the signal.
        """
        names = self._numeric_names
        ranks = _normalize_ranks(to_floats(self._table[names]))
        correlations = ranks.T @ ranks
        target_correlations = ranks.T @ self._target / (np.linalg.norm(self._target) or 1)
        agreement = np.sign(correlations) * (target_correlations @ target_correlations.T)
        is_consistent = agreement > MIN_TARGET_Z_SCORE**2 / len(ranks)
        is_correlated = is_consistent & (abs(correlations) >= MIN_RANK_CORRELATION)
        groups = {}
        is_ungrouped = np.ones(len(names), bool)
        for index, name in enumerate(names):
            if not is_ungrouped[index]:
                continue
            is_ungrouped[index] = False
            others = np.flatnonzero(is_ungrouped & is_correlated[index])
            if len(others):
                groups[name] = {names[i]: bool(correlations[index, i] > 0) for i in others}
                is_ungrouped[others] = False
        return groups

    def is_related(self, name: str, others: Sequence[str]) -> bool:
        """Test whether feature `name` predicts the target, alone or given one of `others`."""
        if self._roles[name] is Role.TEXT:
            return self._has_related_word(name)
        others = [other for other in others if self._roles[other] is not Role.TEXT]
        binnings = [self._get_bins(name, count) for count in BIN_COUNTS]
        # Half of alpha is for the marginal tests, and half for all the conditional tests.
        alpha = self._alpha / 2 / len(binnings)
        if any(self._is_significant(alpha, np.zeros_like(bins), bins) for bins in binnings):
            return True
        return any(
            self._is_significant(alpha / len(others), self._get_bins(other, BIN_COUNTS[-1]), bins)
            for other in others
            for bins in binnings
        )

    def _is_significant(
        self, alpha: float, strata: np.ndarray, bins: np.ndarray, rows: Any = slice(None)
    ) -> bool:
        """Test at level `alpha` whether `bins` explain the target in `rows`, given `strata`.

        The F-test is anticonservative for a rare class, and the G-test for small groups, so a
        class target must pass both.
        """
        groups = strata * (bins.max() + 1) + bins
        if _run_f_test(self._target[rows], strata, groups) >= alpha:
            return False
        return self._classes is None or _run_g_test(self._classes[rows], strata, groups) < alpha

    def _get_bins(self, name: str, count: int) -> np.ndarray:
        """Encode feature `name` by category, or in `count` quantile bins. Missing is bin 0."""
        if (name, count) not in self._bin_cache:
            column = self._table[name]
            if self._roles[name] is not Role.CATEGORY and column.nunique() > count:
                column = np.ceil(column.rank(pct=True).to_numpy(float) * count)
            self._bin_cache[name, count] = pd.factorize(column)[0] + 1
        return self._bin_cache[name, count]

    def _has_related_word(self, name: str) -> bool:
        rows = sample_indices(len(self._table), MAX_TEXT_ROWS)
        texts = self._table[name].take(rows).astype("string").fillna("").str[:MAX_TEXT_LENGTH]
        words = (
            texts.reset_index(drop=True).str.lower().str.findall(WORD_PATTERN).explode().dropna()
        )
        strata = np.zeros(len(rows), int)
        for word in words.value_counts().index[:MAX_WORDS]:
            has_word = np.bincount(words.index[words.to_numpy() == word], minlength=len(rows)) > 0
            if self._is_significant(self._alpha / MAX_WORDS, strata, has_word.astype(int), rows):
                return True
        return False


def _normalize_ranks(values: np.ndarray) -> np.ndarray:
    """Rank each column of `values`, with zero mean and unit norm. NaN gets the mean rank."""
    ranks = pd.DataFrame(values).rank()
    centered = (ranks - ranks.mean()).fillna(0).to_numpy()
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300)


def _run_g_test(classes: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> float:
    """Return the likelihood-ratio p-value of `groups`, which subdivide `strata`, for `classes`."""

    def compute_log_likelihood(labels: np.ndarray) -> tuple[float, int]:
        codes, uniques = pd.factorize(labels)
        sizes = np.bincount(codes)
        counts = np.bincount(codes * (classes.max() + 1) + classes)
        return xlogy(counts, counts).sum() - xlogy(sizes, sizes).sum(), len(uniques)

    null_likelihood, stratum_count = compute_log_likelihood(strata)
    likelihood, group_count = compute_log_likelihood(groups)
    dof = (group_count - stratum_count) * classes.max()
    return float(chdtrc(dof, 2 * (likelihood - null_likelihood)))


def _run_f_test(target: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> float:
    """Return the ANOVA p-value of `groups`, which subdivide `strata`, for `target`."""

    def compute_residual_sum(labels: np.ndarray) -> tuple[float, int]:
        codes, uniques = pd.factorize(labels)
        explained = sum(np.bincount(codes, output) ** 2 for output in target.T) / np.bincount(codes)
        return float((target**2).sum() - explained.sum()), len(uniques)

    null_residual, stratum_count = compute_residual_sum(strata)
    residual, group_count = compute_residual_sum(groups)
    model_dof = group_count - stratum_count
    residual_dof = len(target) - group_count
    if min(model_dof, residual_dof) < 1 or null_residual - residual < 1e-9:
        return 1.0
    statistic = (null_residual - residual) / model_dof / max(residual / residual_dof, 1e-300)
    output_count = max(target.shape[1] - 1, 1)
    return float(fdtrc(model_dof * output_count, residual_dof * output_count, statistic))
