"""The registry of finding rules."""

from collections.abc import Sequence

from harness.analysis.findings import (
    chance,
    clusters,
    data,
    fits,
    grid_edge,
    replicates,
    scores,
    thresholds,
)
from harness.analysis.findings.base import FindingRule
from harness.analysis.results import Ranking
from harness.core.dataset import Finding

# In the order of the output.
FINDING_RULES: tuple[FindingRule, ...] = (
    data.list_data_findings,
    thresholds.find_moved_threshold,
    chance.find_chance_performance,
    scores.find_constant_baseline_performance,
    scores.find_low_test_score,
    thresholds.find_miscalibration,
    clusters.report_elbows,
    fits.find_overfitting,
    grid_edge.find_grid_edges,
    fits.find_single_class_predictions,
    fits.find_constant_predictions,
    fits.find_convergence_failures,
    fits.find_unweighted_fits,
    scores.find_missing_scores,
    scores.find_unknown_direction,
    replicates.find_failed_seeds,
    replicates.find_unequal_seeds,
    scores.find_small_folds,
    scores.find_sampled_scores,
)
# A finding whose code is a key suppresses those with the listed codes in the same ranking.
SUPPRESSED_CODES = {"no-better-than-dummy": ("no-better-than-mean", "miscalibrated", "grid-edge")}


def collect_findings(rankings: Sequence[Ranking]) -> list[Finding]:
    """Apply each rule to `rankings`, and return the distinct findings, automatic steps first."""
    distinct: dict[tuple[str, str, str], Finding] = {}
    for ranking in rankings:
        findings = [finding for rule in FINDING_RULES for finding in rule(ranking)]
        suppressed = {code for f in findings for code in SUPPRESSED_CODES.get(f.code, ())}
        for finding in findings:
            if finding.code not in suppressed:
                distinct.setdefault((finding.code, finding.dataset, finding.message), finding)
    return sorted(distinct.values(), key=lambda finding: not finding.undo)
