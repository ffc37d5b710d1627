"""Detects near-duplicates: rows that equal another row up to a small perturbation."""

import math

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.stats import rankdata

from harness.core.dataset import Dataset, Role
from harness.data.audit.similarity import get_feature_names

MIN_ROW_COUNT = 40
PROBE_ROW_COUNT = 400
MAX_REGION_ROWS = 5_000
REGION_DIMENSIONS = 3
MIN_DISTINCT_VALUES = 20  # of a continuous column
MAX_DIMENSIONS = 10  # continuous ones; bounds the cost of a k-d tree query
MAX_EMBEDDING_DIMENSIONS = 4
NEIGHBOR_COUNT = 32
MAX_CLUSTER_SIZE = 16
MAX_JUMP_RATIO = 0.5  # of the distance to the last duplicate over that to the next row
# The fraction of rows that must have a jump, by the rate at which independent rows have one.
MIN_RATE_BY_CHANCE_RATE = {0.05: 0.4, 0.002: 0.1}
MAX_TARGET_DISTANCE_RATIO = 0.5
MIN_Z_SCORE = 3
MIN_CLUSTERS_PER_CLASS = 3


def find_near_duplicates(dataset: Dataset) -> np.ndarray | None:
    """Return a cluster code for each row of `dataset`, or None if near-duplicates are negligible.

    A near-duplicate is far closer to a row than the next neighbour is, and so is its target.
    """
    random = np.random.default_rng(0)
    numbers = dataset.features[get_feature_names(dataset, Role.NUMBER)]
    sample_rows = random.permutation(len(numbers))[:MAX_REGION_ROWS]
    distinct_counts = numbers.iloc[sample_rows[:PROBE_ROW_COUNT]].nunique()
    is_continuous = distinct_counts >= MIN_DISTINCT_VALUES
    if len(numbers) < MIN_ROW_COUNT or is_continuous.sum() < 2:
        return None
    continuous = numbers[distinct_counts[is_continuous].nlargest(MAX_DIMENSIONS).index]
    discrete_names = [*numbers.columns[~is_continuous], *get_feature_names(dataset, Role.CATEGORY)]
    embedding = _embed_discrete_columns(dataset.features[discrete_names])
    points = np.hstack([continuous.to_numpy(float), embedding])
    points -= np.nanmean(points[sample_rows], axis=0)
    scales = np.nanstd(points[sample_rows], axis=0)
    points /= np.where(scales > 0, scales, 1)
    points[np.isnan(points)] = 0

    # A random sample would separate most duplicates, so a large table is probed in one region.
    norms = np.linalg.norm(points[:, :REGION_DIMENSIONS], axis=1)
    region_rows = np.argsort(norms, kind="stable")[:MAX_REGION_ROWS]
    probe_rows = random.permutation(region_rows)[:PROBE_ROW_COUNT]
    distances, neighbors = KDTree(points[region_rows]).query(points[probe_rows], NEIGHBOR_COUNT + 1)
    neighbors = region_rows[neighbors]
    probe_indices = np.arange(len(probe_rows))
    for chance_rate, min_rate in MIN_RATE_BY_CHANCE_RATE.items():
        jump_ratio = _compute_jump_ratio(distances, chance_rate)
        sizes = _compute_cluster_sizes(distances, jump_ratio)
        radii = distances[probe_indices, sizes - 1]
        duplicates = neighbors[probe_indices, sizes - 1]
        controls = neighbors[probe_indices, sizes]
        # A radius of 0 is an exact copy, which `find_duplicates` distinguishes from a chance tie.
        has_duplicate = radii > 0
        triples = np.array([probe_rows, duplicates, controls])[:, has_duplicate]
        if has_duplicate.mean() < min_rate or not _has_similar_targets(dataset, triples):
            continue
        max_radius = 2 * np.quantile(radii[has_duplicate], 0.9)
        codes = _cluster_rows(KDTree(points), jump_ratio, max_radius)
        if codes.max() >= MIN_CLUSTERS_PER_CLASS * len(dataset.classes):  # else they are classes
            return codes
    return None


def _embed_discrete_columns(discrete: pd.DataFrame) -> np.ndarray:
    """Project the one-hot encoding of `discrete` randomly to a few dimensions."""
    random = np.random.default_rng(0)
    dimension_count = min(math.ceil(discrete.shape[1] / 2), MAX_EMBEDDING_DIMENSIONS)
    embedding = np.zeros((len(discrete), dimension_count))
    for _, column in discrete.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        embedding += random.normal(size=(len(values), dimension_count))[codes]
    return embedding


def _cluster_rows(tree: KDTree, jump_ratio: float, max_radius: float) -> np.ndarray:
    """Cluster the points of `tree` that lie within `max_radius`, before a jump of `jump_ratio`."""
    max_distance = max_radius / jump_ratio
    distances, neighbors = tree.query(
        tree.data, MAX_CLUSTER_SIZE + 1, distance_upper_bound=max_distance
    )
    sizes = _compute_cluster_sizes(np.minimum(distances, max_distance), jump_ratio)
    sources, ranks = np.nonzero(np.arange(MAX_CLUSTER_SIZE) < sizes[:, None])
    edges = (sources, neighbors[sources, ranks])
    graph = coo_array((np.ones(len(sources)), edges), (tree.n, tree.n))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _compute_jump_ratio(distances: np.ndarray, chance_rate: float) -> float:
    """Return the ratio of successive `distances` that independent rows reach at `chance_rate`.

    In m intrinsic dimensions, that of the first two neighbours is below r with probability r^m.
    """
    inner_distance = distances[:, NEIGHBOR_COUNT // 2]
    is_positive = inner_distance > 0
    if not is_positive.any():
        return MAX_JUMP_RATIO
    inverse_dimension = np.median(np.log2(distances[is_positive, -1] / inner_distance[is_positive]))
    return min(MAX_JUMP_RATIO, float(chance_rate**inverse_dimension))


def _compute_cluster_sizes(distances: np.ndarray, jump_ratio: float) -> np.ndarray:
    """Count each row's sorted `distances`, the first 0 included, up to a `jump_ratio`."""
    is_jump = distances[:, :MAX_CLUSTER_SIZE] < jump_ratio * distances[:, 1 : MAX_CLUSTER_SIZE + 1]
    return (is_jump * np.arange(1, MAX_CLUSTER_SIZE + 1)).max(axis=1).clip(1)


def _has_similar_targets(dataset: Dataset, triples: np.ndarray) -> bool:
    """Test whether duplicates match targets better in `triples` (rows, duplicates, controls)."""
    assert dataset.y is not None
    targets = rankdata(dataset.y[triples]).reshape(triples.shape)
    differences = np.abs(targets[1:] - targets[0])
    if dataset.classes:
        differences = np.sign(differences)
    duplicate_differences, control_differences = differences
    signs = np.sign(control_differences - duplicate_differences)
    is_significant = signs.sum() > MIN_Z_SCORE * np.sqrt(np.count_nonzero(signs))
    return bool(
        is_significant
        and duplicate_differences.sum() <= MAX_TARGET_DISTANCE_RATIO * control_differences.sum()
    )
