"""Findings about the number of clusters."""

from collections.abc import Iterator

from harness.analysis.elbow import CLUSTER_COUNT_KEY, MIN_ELBOW_RATIO, MIN_LATER_GAINS
from harness.analysis.findings.base import build_rerun_advice, format_sweep
from harness.analysis.results import Elbow, Ranking
from harness.core.dataset import Advice, Finding
from harness.utils.formatting import format_list

DEFAULT_MAX_K = 10
MAX_DISPLAYED_RATIO = 1e6


def report_elbows(ranking: Ranking) -> Iterator[Finding]:
    """Report each elbow of `ranking`, or why a curve has none."""
    for elbow in ranking.elbows:
        notes = ""
        if elbow.silhouette_k:
            notes = f" The silhouette is highest at K={elbow.silhouette_k}."
        ks = elbow.searched_range
        if elbow.bend and (ks.start > 1 or ks[-1] < max(elbow.entries)):
            notes += f" Only the consecutive values K={ks.start} to {ks[-1]} were considered."
        if elbow.k is None:
            reason, advice = _explain_missing_elbow(elbow)
            message = f"{elbow.name} shows no elbow: {reason}.{notes}"
            yield Finding("no-elbow", ranking.dataset, message, advice=advice)
            continue
        entry = elbow.entries[elbow.k]
        gain = "far more than"
        if elbow.ratio < MAX_DISPLAYED_RATIO:
            gain = f"{elbow.ratio:,.1f} times as much as"
        yield Finding(
            "elbow",
            ranking.dataset,
            f"{elbow.name} has an elbow at K={elbow.k}, where pWCSS is "
            f"{entry.get_mean('pwcss'):.1f}%: that cluster lowers tWCSS {gain} any later one."
            f"{notes}",
            elbow.k,
            Advice(command=("show", entry.run.run_id)),
        )


def _explain_missing_elbow(elbow: Elbow) -> tuple[str, Advice]:
    if elbow.bend:
        return (
            f"the sharpest bend, at K={elbow.bend}, gains {elbow.ratio:.1f} times as much as the "
            f"best later step, and an elbow needs {MIN_ELBOW_RATIO:.0f}",
            Advice(
                "The data may have no separate clusters. Choose K for your application, "
                "or use other features."
            ),
        )
    ks = list(elbow.entries)
    run = elbow.entries[ks[0]].run
    max_k = min(max(ks[-1], DEFAULT_MAX_K), run.split_info.train_row_count)
    problem = "has gaps" if ks[-1] > elbow.searched_range[-1] else "takes too few values"
    return (
        f"K {problem} ({format_list(list(map(str, ks)), 8)}), and the elbow method needs at least "
        f"{MIN_LATER_GAINS + 2} consecutive values",
        build_rerun_advice(run, {CLUSTER_COUNT_KEY: format_sweep(range(1, max_k + 1))}),
    )
