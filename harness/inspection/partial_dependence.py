"""Partial dependence on the original features, with a description of its direction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Role
from harness.inspection.associations import CorrelatedFeatures
from harness.inspection.context import EffectInputs
from harness.inspection.explanation import FeatureEffect
from harness.inspection.subsets import sample_indices

GRID_SIZE = 8
GRID_QUANTILES = np.linspace(0.02, 0.98, GRID_SIZE)
MAX_GRID_ROWS = 20_000
# A rarer category has too few rows to support a statement about its effect.
MIN_CATEGORY_ROWS = 10
MIN_CATEGORY_FRACTION = 0.005
# A curve is not monotonic if it moves against its trend by this fraction of the trend.
MAX_REVERSAL_FRACTION = 0.25


def add_partial_dependence(
    inputs: EffectInputs,
    rows: np.ndarray,
    effects: Sequence[FeatureEffect],
    correlated: CorrelatedFeatures,
) -> Iterator[FeatureEffect]:
    """Yield each of `effects` with its partial dependence, averaged over `rows`.

    The `correlated` features of a feature vary together with it.
    """
    features = inputs.dataset.features
    roles = {column.name: column.role for column in inputs.dataset.columns}
    sample = features.take(sample_indices(len(features), MAX_GRID_ROWS))
    grids = {e.column: _build_grid(sample[e.column].dropna(), roles[e.column]) for e in effects}
    variants = [
        _build_variant(sample, name, value, correlated.get(name, {}))
        for name, grid in grids.items()
        for value in grid
    ]
    predictions = inputs.predict_variants(features.take(rows).reset_index(drop=True), variants)
    weights = inputs.dataset.get_weights(rows)
    for effect in effects:
        grid = grids[effect.column]
        role = roles[effect.column]
        means = np.array([weights @ next(predictions) / (weights.sum() or 1) for _ in grid])
        if role is Role.TEXT:
            yield replace(effect, direction="its words matter")
        elif len(grid) < 2:
            yield effect
        else:
            labels = [_format_value(value) for value in grid]
            yield replace(
                effect,
                direction=_describe_direction(means, labels, list(inputs.output_names), role),
                labels=labels,
                positions=None if role is Role.CATEGORY else [_to_float(value) for value in grid],
                is_date=role is Role.DATE,
                outputs=dict(zip(inputs.output_names, means.T.tolist(), strict=True)),
            )


def _build_grid(values: pd.Series, role: Role) -> list[Any]:
    """Return the most frequent categories of `values`, or their quantiles. Text has no grid."""
    if role is Role.TEXT or values.empty:
        return []
    if role is Role.CATEGORY:
        counts = values.value_counts()
        min_count = min(
            max(MIN_CATEGORY_FRACTION * len(values), MIN_CATEGORY_ROWS), len(values) / 10
        )
        return counts[counts >= max(min_count, 2)].index[:GRID_SIZE].tolist()
    values = values.sort_values()
    grid = values.iloc[(GRID_QUANTILES * len(values)).astype(int)]
    if grid.nunique() == 1:
        grid = values.iloc[[0, -1]]
    return grid.drop_duplicates().tolist()


def _build_variant(
    table: pd.DataFrame, name: str, value: Any, correlated: Mapping[str, bool]
) -> dict[str, Any]:
    """Set feature `name` to `value`, and each `correlated` one to the same quantile in `table`."""
    variant = {name: value}
    if correlated:
        values = table[name].dropna()
        quantile = ((values < value).mean() + (values <= value).mean()) / 2
        for other, is_positive in correlated.items():
            variant[other] = table[other].quantile(
                quantile if is_positive else 1 - quantile, "nearest"
            )
    return variant


def _format_value(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)


def _to_float(value: Any) -> float:
    return value.timestamp() if isinstance(value, pd.Timestamp) else float(value)


def _describe_direction(
    means: np.ndarray, labels: list[str], outputs: list[str], role: Role
) -> str:
    """Describe `means`, which has a row for each of `labels` and a column for each of `outputs`."""
    ranges = np.ptp(means, axis=0)
    if not ranges.any():
        return ""
    low, high = ("earlier", "later") if role is Role.DATE else ("lower", "higher")
    if len(outputs) > 1:  # Name the class or cluster that each value favors.
        if role is Role.CATEGORY:
            value, output = np.unravel_index((means - means.mean(axis=0)).argmax(), means.shape)
            return f"'{labels[value]}' points to {outputs[output]}"
        trends = means[-1] - means[0]
        if trends.max() < MAX_REVERSAL_FRACTION * ranges.max():
            output = ranges.argmax()
            return f"{outputs[output]} is most likely near {labels[means[:, output].argmax()]}"
        return (
            f"{high} values point to {outputs[trends.argmax()]}, "
            f"{low} to {outputs[trends.argmin()]}"
        )
    curve = means[:, 0]
    max_label = labels[curve.argmax()]
    min_label = labels[curve.argmin()]
    if role is Role.CATEGORY:
        return f"'{max_label}' raises {outputs[0]}, '{min_label}' lowers it"
    increase = np.diff(curve).clip(min=0).sum()
    decrease = -np.diff(curve).clip(max=0).sum()
    is_monotonic = min(increase, decrease) <= MAX_REVERSAL_FRACTION * max(increase, decrease)
    if role is Role.ANGLE or not is_monotonic:
        return f"{outputs[0]} is highest near {max_label} and lowest near {min_label}"
    return f"{high} values {'raise' if increase > decrease else 'lower'} {outputs[0]}"
