"""Maps a job's rows to two dimensions: its original features if possible, or else by PCA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from harness.core.dataset import Role
from harness.inspection.context import InspectionContext
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.subsets import (
    MAX_POINTS,
    compute_column_means,
    describe_sample,
    get_numeric_roles,
    sample_indices,
    take_rows,
    to_dense,
    to_floats,
)
from harness.utils.plot_style import create_scatter, truncate_label

MAX_DENSE_CELLS = 10_000_000  # in the sample that is projected
MAX_EXACT_PCA_FEATURES = 200
AXIS_MARGIN = 0.08
COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW", "N")


@dataclass(frozen=True)
class AxisSpec:
    """The label and limits of an axis. An axis without a `label` holds jitter, and has no ticks."""

    label: str
    low: float
    high: float
    is_angle: bool = False

    @classmethod
    def from_values(cls, label: str, values: np.ndarray, is_angle: bool = False) -> AxisSpec:
        """Return an axis that contains the finite `values`, or the full circle if `is_angle`."""
        if is_angle:
            return cls(label, -16.0, 376.0, is_angle=True)
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low = float(finite.min())
        high = float(finite.max())
        margin = AXIS_MARGIN * (high - low or abs(low)) or 0.5
        return cls(label, low - margin, high + margin)

    @property
    def span(self) -> float:
        return self.high - self.low


@dataclass(frozen=True, eq=False)
class Projection:
    """A sample of the training rows in two dimensions.

    Attributes:
        indices: The sample's indices in `InspectionContext.matrix`.
        points: Its coordinates.
        transform: Maps preprocessed rows to coordinates.
        inverse_transform: Maps coordinates to preprocessed rows.
        is_lossy: Whether the rows have more than two dimensions.
        notes: Sentences for the caption.
    """

    indices: np.ndarray
    points: np.ndarray
    x: AxisSpec
    y: AxisSpec
    transform: Callable[[np.ndarray], np.ndarray]
    inverse_transform: Callable[[np.ndarray], Any]
    is_lossy: bool
    notes: tuple[str, ...]


def configure_axes(axes: Axes, x: AxisSpec, y: AxisSpec) -> None:
    for axis, spec, separator in ((axes.xaxis, x, "\n"), (axes.yaxis, y, " ")):
        axis.set_label_text(truncate_label(spec.label, 52))
        if spec.is_angle:
            labels = [f"{name}{separator}{45 * i}°" for i, name in enumerate(COMPASS_POINTS)]
            axis.set_ticks(range(0, 361, 45), labels)
        elif not spec.label:
            axis.set_ticks([])
    if x.label and not x.is_angle:
        axes.locator_params(axis="x", nbins=6)
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))


def draw_classes(
    axes: Axes, points: np.ndarray, labels: np.ndarray, names: Sequence[object]
) -> tuple[list[Artist], list[object]]:
    """Draw `points` as a series for each of `labels`. Return the legend's handles and `names`."""
    classes = np.unique(labels)
    handles: list[Artist] = []
    for label in classes:
        x, y = points[labels == label].T
        handles.append(axes.add_line(create_scatter(x, y, label, len(points))))
    return handles, [names[label] for label in classes]


def to_points(values: np.ndarray) -> np.ndarray:
    """Return the first two columns of `values`, with jitter as the second if it has only one."""
    if values.shape[1] > 1:
        return values[:, :2]
    return np.column_stack([values, np.random.default_rng(0).uniform(-1, 1, len(values))])


def build_axis_specs(
    points: np.ndarray, labels: Sequence[str], is_angle: Sequence[bool] = (False, False)
) -> tuple[AxisSpec, AxisSpec]:
    """Return axes for `points`. If there is only one of `labels`, the y axis is for jitter."""
    x = AxisSpec.from_values(labels[0], points[:, 0], is_angle[0])
    if len(labels) == 1:
        return x, AxisSpec("", -2.0, 2.0)
    return x, AxisSpec.from_values(labels[1], points[:, 1], is_angle[1])


def project_training_rows(
    context: InspectionContext, labels: np.ndarray | None, *, needs_transform: bool = False
) -> Projection:
    """Project a sample of the training rows that includes each of `labels`.

    `Projection.transform` is usable only with `needs_transform`.
    """
    row_count, feature_count = context.matrix.shape
    limit = min(MAX_POINTS, max(100, MAX_DENSE_CELLS // feature_count))
    indices = sample_indices(row_count, limit, labels)
    names = set(context.dataset.features.columns)
    is_planar = len(names) <= 2 and names <= get_numeric_roles(context.dataset).keys()
    if is_planar and (context.inverse_transform or not needs_transform):
        return _project_original_features(context, indices)
    return _project_model_inputs(context, indices)


def _project_original_features(context: InspectionContext, indices: np.ndarray) -> Projection:
    names = list(context.dataset.features.columns)
    is_angle = [get_numeric_roles(context.dataset)[name] is Role.ANGLE for name in names]

    def get_coordinates(table: pd.DataFrame) -> np.ndarray:
        values = to_floats(table[names])
        return np.where(is_angle, values % 360, values)

    def inverse_transform(points: np.ndarray) -> Any:
        return context.transform(pd.DataFrame(points[:, : len(names)], columns=names))

    values = get_coordinates(context.dataset.features.iloc[context.split.train[indices]])
    is_complete = np.isfinite(values).all(axis=1)
    if not is_complete.any():
        return _project_model_inputs(context, indices)
    points = to_points(values[is_complete])
    notes = [describe_sample(len(indices), context.matrix.shape[0])]
    if not is_complete.all():
        notes.append(f"Rows with a missing value are not drawn ({(~is_complete).sum():,}).")
    return Projection(
        indices[is_complete],
        points,
        *build_axis_specs(points, names, is_angle),
        transform=lambda rows: _pad_columns(
            get_coordinates(context.prepared.inverse_transform(rows))
        ),
        inverse_transform=inverse_transform,
        is_lossy=False,
        notes=tuple(notes),
    )


def _project_model_inputs(context: InspectionContext, indices: np.ndarray) -> Projection:
    """Project `context.matrix[indices]`, by PCA if it has more than two columns."""
    matrix = context.matrix
    try:
        values = to_dense(take_rows(matrix, indices))
    except (TypeError, ValueError) as error:
        raise PlotNotApplicableError(
            "numeric features, which preprocess=none does not give"
        ) from error
    mean = compute_column_means(values)
    centered = np.nan_to_num(values - mean)
    row_count, feature_count = matrix.shape
    notes = [describe_sample(len(indices), row_count)]
    if feature_count <= 2:
        components = np.eye(feature_count)
        offset = mean
        labels = [f"{name} (preprocessed)" for name in context.feature_names]
    else:
        components = _compute_principal_components(centered)
        offset = np.zeros(2)
        ratios = ((centered @ components.T) ** 2).sum(axis=0) / ((centered**2).sum() or 1)
        labels = [f"Component {i + 1} ({ratio:.0%} of variance)" for i, ratio in enumerate(ratios)]
        notes.insert(
            0, f"Projected from {feature_count:,} dimensions onto two principal components."
        )

    def inverse_transform(points: np.ndarray) -> Any:
        rows = (points[:, : len(components)] - offset) @ components + mean
        if isinstance(matrix, pd.DataFrame):
            return pd.DataFrame(rows, columns=matrix.columns)
        return sparse.csr_matrix(rows) if sparse.issparse(matrix) else rows

    points = to_points(centered @ components.T + offset)
    return Projection(
        indices,
        points,
        *build_axis_specs(points, labels),
        transform=lambda rows: _pad_columns((rows - mean) @ components.T + offset),
        inverse_transform=inverse_transform,
        is_lossy=feature_count > 2,
        notes=tuple(notes),
    )


def _compute_principal_components(centered: np.ndarray) -> np.ndarray:
    """Return the first two components of `centered`, each with its largest loading positive."""
    if centered.shape[1] <= MAX_EXACT_PCA_FEATURES:
        components = np.linalg.eigh(centered.T @ centered)[1][:, :-3:-1].T
    else:
        components = randomized_svd(centered, 2, random_state=0)[2]
    return components * np.sign(components[[0, 1], np.abs(components).argmax(axis=1)])[:, None]


def _pad_columns(values: np.ndarray) -> np.ndarray:
    """Return the first two columns of `values`, with zeros as the second if it has only one."""
    return np.column_stack([values, np.zeros(len(values))])[:, :2]
