"""The elbow method for selecting the number of clusters, K."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from harness.analysis.entries import get_settings_key
from harness.analysis.results import Elbow, Entry
from harness.analysis.settings import format_name, group_by

CLUSTER_COUNT_KEY = "algorithm.n_clusters"
MIN_ELBOW_RATIO = 8.0  # of the gain at an elbow to the largest later gain
MIN_LATER_GAINS = 2  # a bend is measured against at least this many larger values of K
RELATIVE_TOLERANCE = 1e-12


def find_sharpest_bend(twcss: Mapping[int, float]) -> tuple[int | None, float]:
    """Return the K with the largest ratio of its gain to all later gains, and that ratio.

    `twcss` maps consecutive values of K to the total within-cluster sum of squares.

    >>> find_sharpest_bend({1: 100.0, 2: 60.0, 3: 10.0, 4: 8.0, 5: 7.0})
    (3, 25.0)
    """
    gains = {k: twcss[k - 1] - twcss[k] for k in sorted(twcss)[1:]}
    max_later_gain = RELATIVE_TOLERANCE * max(twcss.values()) or 1.0
    ratios = {}
    for k in reversed(gains):
        if k + MIN_LATER_GAINS in twcss:
            ratios[k] = gains[k] / max_later_gain
        max_later_gain = max(max_later_gain, gains[k])
    return max(sorted(ratios.items()), key=lambda item: item[1], default=(None, math.nan))


def find_elbows(entries: Sequence[Entry]) -> Iterator[Elbow]:
    """Yield an elbow for each algorithm and preprocessing in `entries`, which set tWCSS's unit."""
    clusterings = [
        entry
        for entry in entries
        if isinstance(entry.run.settings.get(CLUSTER_COUNT_KEY), int)
        and math.isfinite(entry.get_mean("twcss"))
    ]
    groups = group_by(
        clusterings, lambda entry: (entry.algorithm, get_settings_key(entry.run, "preprocess"))
    )
    for (algorithm, _), peers in sorted(groups.items()):
        entries_by_k = group_by(peers, lambda entry: entry.run.settings[CLUSTER_COUNT_KEY])
        if len(entries_by_k) > 1:
            axis_values = peers[0].axis_values.items()
            variant = {key: value for key, value in axis_values if key.startswith("preprocess")}
            best_by_k = {
                k: min(entries_by_k[k], key=lambda entry: entry.get_mean("twcss"))
                for k in sorted(entries_by_k)
            }
            yield _build_elbow(format_name(algorithm, variant), best_by_k)


def _build_elbow(name: str, entries: dict[int, Entry]) -> Elbow:
    twcss = {k: entry.get_mean("twcss") for k, entry in entries.items()}
    start = min(entries)
    unexplained_fraction = 1 - entries[start].get_mean("pwcss") / 100
    if start > 1 and unexplained_fraction > 0:
        twcss = {1: twcss[start] / unexplained_fraction, **twcss}
    if start == 2 and 1 in twcss:
        start = 1
    searched_range = range(start, next(k for k in count(start) if k not in twcss))
    bend, ratio = find_sharpest_bend({k: twcss[k] for k in searched_range})
    silhouettes = {k: entry.get_mean("silhouette") for k, entry in entries.items()}
    defined_ks = [k for k in entries if math.isfinite(silhouettes[k])]
    return Elbow(
        name,
        entries,
        twcss,
        bend,
        ratio,
        k=bend if ratio >= MIN_ELBOW_RATIO else None,
        silhouette_k=max(defined_ks, key=silhouettes.__getitem__, default=None),
        searched_range=searched_range,
    )
