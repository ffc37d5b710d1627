"""Plots of clusters, and the animation of k-means."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from scipy import sparse
from scipy.spatial import ConvexHull, QhullError
from sklearn.base import clone
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin

from harness.inspection.context import InspectionContext
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.plots.layers import LayeredPlot, create_number_labels
from harness.inspection.plots.projection import (
    AxisSpec,
    Projection,
    configure_axes,
    project_training_rows,
)
from harness.inspection.subsets import take_rows, to_dense
from harness.utils.plot_style import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_caption,
    create_figure,
    create_scatter,
    get_color,
)

FULL_CIRCLE_DEGREES = 360.0
MAX_NUMBERED_CENTERS = 30
MAX_FRAMES = 25
AUTO_RANDOM_INIT_COUNT = 10  # the value of n_init="auto" for init="random"


def plot_clusters(context: InspectionContext) -> LayeredPlot:
    centers = getattr(context.estimator, "cluster_centers_", None)
    all_labels = np.full(len(context.dataset.features), -1)
    all_labels[context.predictions.rows] = context.predictions.values
    labels = all_labels[context.split.train]
    projection = project_training_rows(context, labels, needs_transform=centers is not None)
    labels = labels[projection.indices]
    if centers is None:
        centers = _compute_centers(projection, labels)
    else:
        centers = projection.transform(to_dense(centers))
    noise_note = "Crosses are in no cluster." if labels.min() < 0 else ""
    return LayeredPlot(
        partial(
            _create_background,
            "Clusters",
            projection.x,
            projection.y,
            noise_note,
            *projection.notes,
        ),
        partial(_create_artists, projection, labels, centers, ""),
    )


def plot_kmeans_animation(context: InspectionContext) -> list[LayeredPlot]:
    history = replay_kmeans(context)
    projection = project_training_rows(context, context.estimator.labels_, needs_transform=True)
    rows = to_dense(take_rows(context.matrix, projection.indices))
    last_step = len(history) - 1
    steps = np.arange(len(history))
    if len(history) > MAX_FRAMES:  # The centers move most in the first steps.
        steps = np.unique([0, *np.geomspace(1, last_step, MAX_FRAMES - 1).round().astype(int)])
    background = partial(
        _create_background, "k-means", projection.x, projection.y, *projection.notes
    )
    frames = []
    for step in steps:
        labels = pairwise_distances_argmin(rows, history[step])
        centers = projection.transform(history[step])
        heading = f"Iteration {step} of {last_step}" if step else "Start"
        artists = partial(_create_artists, projection, labels, centers, heading)
        frames.append(LayeredPlot(background, artists))
    return frames


def replay_kmeans(context: InspectionContext) -> list[np.ndarray]:
    """Refit `context.estimator` to find its best initial centers and those after each iteration."""
    model = context.estimator
    if not isinstance(model, KMeans):
        raise PlotNotApplicableError("k-means")
    matrix = context.matrix if sparse.issparse(context.matrix) else np.asarray(context.matrix)
    weights = context.dataset.weight
    if weights is not None:
        weights = weights[context.split.train]
    final_centers = model.cluster_centers_
    tolerance = np.sqrt(np.finfo(final_centers.dtype).eps) * np.abs(final_centers).max()

    def fit_from(centers: np.ndarray, max_iter: int) -> KMeans:
        replica = clone(model).set_params(init=centers, n_init=1, max_iter=max_iter)
        return replica.fit(matrix, sample_weight=weights)

    for initial_centers in _iter_initial_centers(model, matrix, weights):
        replica = fit_from(initial_centers, model.max_iter)
        distance = np.abs(replica.cluster_centers_ - final_centers).max()
        if replica.n_iter_ == model.n_iter_ and distance <= tolerance:
            history = [initial_centers]
            for _ in range(model.n_iter_ - 1):
                history.append(fit_from(history[-1], 1).cluster_centers_)
            return [*history, final_centers]
    raise PlotNotApplicableError("a built-in init and an integer random_state")


def _iter_initial_centers(
    model: KMeans, matrix: Any, weights: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Yield the initial centers that `model.fit(matrix)` draws, if they are reproducible."""
    if not isinstance(model.init, str):
        if not callable(model.init):
            yield np.asarray(model.init, dtype=float)
        return
    if not isinstance(model.random_state, int | np.integer):
        return
    rng = np.random.RandomState(model.random_state)
    is_plus_plus = model.init == "k-means++"
    init_count = model.n_init
    if init_count == "auto":
        init_count = 1 if is_plus_plus else AUTO_RANDOM_INIT_COUNT
    centered = matrix if sparse.issparse(matrix) else matrix - matrix.mean(axis=0)
    if weights is None:
        weights = np.ones(matrix.shape[0])
    for _ in range(init_count):
        if is_plus_plus:
            _, rows = kmeans_plusplus(
                centered, model.n_clusters, sample_weight=weights, random_state=rng
            )
        else:
            rows = rng.choice(len(weights), model.n_clusters, False, weights / weights.sum())
        yield to_dense(take_rows(matrix, rows))


def _compute_centers(projection: Projection, labels: np.ndarray) -> np.ndarray:
    """Return the mean point for each of `labels`, with the circular mean on an angle axis."""
    centers = np.full((max(labels.max() + 1, 0), 2), np.nan)
    is_angle = [projection.x.is_angle, projection.y.is_angle]
    for label in np.unique(labels[labels >= 0]):
        points = projection.points[labels == label]
        angles = np.angle(np.exp(1j * np.radians(points)).mean(axis=0), deg=True)
        centers[label] = np.where(is_angle, angles % FULL_CIRCLE_DEGREES, points.mean(axis=0))
    return centers


def compute_convex_hulls(points: np.ndarray, is_angle: tuple[bool, bool]) -> list[np.ndarray]:
    """Return the convex hull of `points`, at both ends of any angle axis that it wraps around."""
    points = points.copy()
    shifts = [np.zeros(2)]
    for axis in np.flatnonzero(is_angle):
        # Unwrap the circle at the largest interval between two angles.
        angles = np.sort(points[:, axis])
        intervals = np.diff(angles, prepend=angles[-1] - FULL_CIRCLE_DEGREES)
        is_wrapped = points[:, axis] < angles[intervals.argmax()]
        if is_wrapped.any():
            points[is_wrapped, axis] += FULL_CIRCLE_DEGREES
            shifts += [shift - FULL_CIRCLE_DEGREES * np.eye(2)[axis] for shift in shifts]
    spans = np.ptp(points, axis=0)
    try:
        vertices = ConvexHull((points - points[0]) / np.where(spans, spans, 1)).vertices
    except QhullError:  # The points are collinear, so the hull is their two endpoints.
        vertices = np.lexsort(points.T)[[0, -1]]
    return [points[vertices] + shift for shift in shifts]


def _create_background(title: str, x: AxisSpec, y: AxisSpec, *notes: str) -> Figure:
    figure, (axes,) = create_figure(size=(5.8, 4.6))
    configure_axes(axes, x, y)
    add_caption(figure, title, "Rings mark the centres, outlines the convex hulls.", *notes)
    return figure


def _create_artists(
    projection: Projection, labels: np.ndarray, centers: np.ndarray, heading: str, axes: Axes
) -> list[Artist]:
    """Create the hulls, points and `centers` of the clusters. Negative `labels` are noise."""
    scatters = []
    hulls = []
    colors = []
    for label in np.unique(labels):
        points = projection.points[labels == label]
        scatter = create_scatter(points[:, 0], points[:, 1], label, len(labels))
        scatters.append(scatter)
        if label < 0:
            scatter.set(color=MUTED_COLOR, marker="x", markeredgewidth=0.8)
            continue
        for hull in compute_convex_hulls(points, (projection.x.is_angle, projection.y.is_angle)):
            hulls.append(hull)
            colors.append(get_color(label))
    fills = [to_rgba(color, 0.12) for color in colors]
    is_numbered = len(centers) <= MAX_NUMBERED_CENTERS
    artists: list[Artist] = [
        PolyCollection(hulls, facecolors=fills, edgecolors=colors, linewidths=1),
        *scatters,
        Line2D(
            centers[:, 0],
            centers[:, 1],
            linestyle="none",
            marker="o",
            markersize=14 if is_numbered else 6,
            markerfacecolor=(1, 1, 1, 0.7),
            markeredgecolor=TEXT_COLOR,
            markeredgewidth=1.4,
        ),
    ]
    if is_numbered:
        artists.append(create_number_labels(axes, range(len(centers)), centers, 8.5, TEXT_COLOR))
    if heading:
        text = Text(0.99, 0.98, heading, color=TEXT_COLOR, fontsize=11, ha="right", va="top")
        text.set(transform=axes.figure.transFigure, clip_on=False)
        artists.append(text)
    return artists
