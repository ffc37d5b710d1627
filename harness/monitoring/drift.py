"""Summarizes the distribution of a column, and tests new data for drift from that summary."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Role
from harness.core.schema import stored_as, stored_record
from harness.utils.formatting import format_number

QUANTILES = (0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99)
FENCE_DISTANCE = 2  # from the outer quantiles, in multiples of the range between them
MAX_LEVELS = 30
MIN_LEVEL_COUNT = 5
MAX_LEVEL_LENGTH = 100
ALPHA = 0.02  # for all columns together; `benchmarks.drift` measures the false alarm rate
MIN_EFFECT_SIZE = 0.2  # Cohen's h: from 50% to 60%, or from 0% to 1%
# In standard errors of a level's count: the distance from the cutoff within which its selection
# depends on chance, and the amount by which that selection can inflate it.
SELECTION_MARGIN = 3
SELECTION_BIAS = 2


@stored_record
class ColumnSummary:
    """A column's distribution. Numbers and text lengths have `edges`, categories `levels`."""

    role: str = stored_as("role")
    row_count: int = stored_as("rows")
    missing_fraction: float = stored_as("missing")
    edges: Sequence[float] = stored_as("edges")  # `QUANTILES`, between two outlier fences
    levels: Sequence[str] = stored_as("levels")  # the most frequent categories
    # Of the non-missing values: the cumulative fraction at each edge, or the fraction of each
    # level followed by that of all other levels.
    fractions: Sequence[float] = stored_as("shares")
    # The row count divided by the effective sample size, which is smaller for grouped rows.
    design_effect: float = stored_as("inflation", default=1.0)

    @classmethod
    def from_series(cls, column: pd.Series, role: Role, groups: np.ndarray | None) -> ColumnSummary:
        values = _get_observed_values(column, role)
        edges = []
        levels = []
        if role is Role.CATEGORY:
            counts = values.value_counts().head(MAX_LEVELS)
            frequent_levels = counts.index[counts >= MIN_LEVEL_COUNT]
            levels = [level for level in frequent_levels if len(level) <= MAX_LEVEL_LENGTH]
        elif role is not Role.DATE and len(values):  # New data is expected to have new dates.
            quantiles = np.quantile(values, QUANTILES)
            margin = FENCE_DISTANCE * (
                np.ptp(quantiles) or np.ptp(values) or abs(quantiles[0]) or 1
            )
            edges = np.unique([quantiles[0] - margin, *quantiles, quantiles[-1] + margin]).tolist()
        summary = cls(role.value, len(column), float(column.isna().mean()), edges, levels, ())
        return replace(
            summary,
            fractions=summary.compute_fractions(values).tolist(),
            design_effect=_compute_design_effect(column, groups),
        )

    def compute_fractions(self, values: pd.Series) -> np.ndarray:
        """Return the counterpart of `fractions` for the non-missing `values`."""
        counts = np.array([])
        if self.edges:
            # The offset keeps a value on the same side of an edge if a file format rounds it.
            edges = np.array(self.edges) + 1e-6 * (self.edges[-1] - self.edges[0])
            counts = np.sort(values).searchsorted(edges)
        elif self.levels:
            counts = values.value_counts().reindex(self.levels, fill_value=0).to_numpy()
            counts = np.append(counts, len(values) - counts.sum())
        return counts / max(len(values), 1)

    def correct_selection_bias(self, new_fractions: np.ndarray) -> np.ndarray:
        """Return `fractions`, moved towards `new_fractions` by at most their selection bias.

        `levels` were selected for being frequent in the training rows. The fractions of those near
        the cutoff are therefore overestimates, and the fraction of all others is an underestimate.
        """
        fractions = np.array(self.fractions)
        if not self.levels or not fractions[-1]:
            return fractions
        row_count = self.row_count * (1 - self.missing_fraction)
        counts = fractions[:-1] * row_count
        cutoff = counts.min() if len(counts) == MAX_LEVELS else MIN_LEVEL_COUNT
        errors = np.sqrt(counts * self.design_effect)
        is_marginal = counts < cutoff + SELECTION_MARGIN * errors
        biases = np.where(is_marginal, SELECTION_BIAS * errors / row_count, 0)
        lower_bounds = fractions - np.append(biases, 0)
        upper_bounds = np.append(fractions[:-1], fractions[-1] + min(biases.sum(), fractions[-1]))
        return new_fractions.clip(lower_bounds, upper_bounds)

    def sample_values(self, column: pd.Series) -> Any:
        """Sample a replacement for `column` from this summary. Dates and text are shuffled."""
        rng = np.random.default_rng(0)
        if self.levels:
            weights = np.array(self.fractions[:-1])
            return pd.Categorical(rng.choice(self.levels, len(column), p=weights / weights.sum()))
        if self.edges and self.role != Role.TEXT:
            indices = np.searchsorted(self.fractions, rng.random(len(column)))
            return np.take(self.edges[1:-1], indices - 1, mode="clip")
        return column.array.take(rng.permutation(len(column)))


@stored_record
class Shift:
    """A significant change in the distribution of one column."""

    column: str = stored_as("column")
    change: str = stored_as("change")  # a description
    size: float = stored_as("size")  # the largest Cohen's h among its fractions

    @property
    def message(self) -> str:
        return f"'{self.column}' {self.change}."


def find_shifts(summaries: Mapping[str, ColumnSummary], table: pd.DataFrame) -> list[Shift]:
    """Return the shifts of the typed `table` from the column `summaries`, largest first."""
    alpha = ALPHA / max(len(summaries), 1) / 2  # Each column has two tests.
    shifts = []
    for name, summary in summaries.items():
        if name in table and (sizes := dict(_test_column(summary, table[name], alpha))):
            shifts.append(Shift(name, ", and ".join(sizes), max(sizes.values())))
    return sorted(shifts, key=lambda shift: -shift.size)


def _test_column(
    summary: ColumnSummary, column: pd.Series, alpha: float
) -> Iterator[tuple[str, float]]:
    """Yield the description and size of a shift in the missing rate of `column`, and its values."""
    sample_sizes = np.array([summary.row_count, len(column)]) / summary.design_effect
    missing_fractions = np.array([summary.missing_fraction, column.isna().mean()])
    if size := _compute_significant_effects(missing_fractions[:, None], sample_sizes, alpha)[0]:
        yield f"is missing {_describe_fractions(*missing_fractions)}", size
    values = _get_observed_values(column, Role(summary.role))
    if len(values) and summary.fractions:
        new_fractions = summary.compute_fractions(values)
        fractions = np.array([summary.correct_selection_bias(new_fractions), new_fractions])
        sizes = _compute_significant_effects(
            fractions, sample_sizes * (1 - missing_fractions), alpha
        )
        if sizes.any():
            index = int(sizes.argmax())
            yield _describe_shift(summary, values, index, new_fractions[index]), float(sizes[index])


def _describe_shift(summary: ColumnSummary, values: pd.Series, index: int, fraction: float) -> str:
    """Describe the change from `summary.fractions[index]` to its `fraction` in the new `values`."""
    old_fraction = summary.fractions[index]
    if summary.levels:
        predicates = [*(f"is '{level}'" for level in summary.levels), "has a rare or new value"]
        return f"{predicates[index]} {_describe_fractions(old_fraction, fraction)}"
    verb = "has a length" if summary.role == Role.TEXT else "is"
    edge = format_number(summary.edges[index])
    if fraction < old_fraction:
        text = f"{verb} above {edge} {_describe_fractions(1 - old_fraction, 1 - fraction)}"
    else:
        text = f"{verb} at most {edge} {_describe_fractions(old_fraction, fraction)}"
    old_median = summary.edges[bisect_left(summary.fractions, 0.5)]
    median = float(values.median())
    if median != old_median:
        text += f" (median {format_number(median)}, from {format_number(old_median)})"
    return text


def _describe_fractions(old_fraction: float, new_fraction: float) -> str:
    old_text, new_text = (
        f"{fraction:.1%}" if 0 < min(fraction, 1 - fraction) < 0.1 else f"{fraction:.0%}"
        for fraction in (old_fraction, new_fraction)
    )
    return f"in {new_text} of rows, from {old_text}"


def _compute_significant_effects(
    fractions: np.ndarray, sample_sizes: np.ndarray, alpha: float
) -> np.ndarray:
    """Return Cohen's h between the two rows of `fractions`, for each column.

    It is 0 if it is below `MIN_EFFECT_SIZE`, or if Fisher's exact test is not significant at
    `alpha` after Bonferroni's correction.
    """
    effects = 2 * np.ptp(np.arcsin(np.sqrt(fractions.clip(0, 1))), axis=0)
    is_large = effects >= MIN_EFFECT_SIZE
    p_values = np.ones(len(effects))
    if is_large.any():
        from scipy.stats import hypergeom  # It is slow to import, and most data has no drift.

        sample_sizes = np.ceil(sample_sizes)
        old_counts, new_counts = np.rint(fractions[:, is_large] * sample_sizes[:, None])
        null = hypergeom(sample_sizes.sum(), old_counts + new_counts, sample_sizes[1])
        p_values[is_large] = 2 * np.minimum(null.cdf(new_counts), null.sf(new_counts - 1))
    return np.where(p_values < alpha / len(effects), effects, 0.0)


def _get_observed_values(column: pd.Series, role: Role) -> pd.Series:
    """Return the non-missing values of `column`, or their lengths if `role` is text."""
    values = column.dropna()
    return values.astype("str").str.len().astype(float) if role is Role.TEXT else values


def _compute_design_effect(column: pd.Series, groups: np.ndarray | None) -> float:
    """Return the larger design effect of `groups` on the ranks and missingness of `column`."""
    if groups is None:
        return 1.0
    ranks = (column.cat.codes if column.dtype == "category" else column).rank().fillna(0)
    effects = [1.0]
    for values in (ranks.to_numpy(float), column.isna().to_numpy(float)):
        centered = values - values.mean()
        if centered.any():
            effects.append((np.bincount(groups, centered) ** 2).sum() / (centered @ centered))
    return float(max(effects))
