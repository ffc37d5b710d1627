"""The findings of the data audit, which are stored with each run."""

from collections.abc import Iterator
from dataclasses import replace

from harness.analysis.results import Ranking
from harness.core.dataset import Advice, Finding


def list_data_findings(ranking: Ranking) -> Iterator[Finding]:
    """Yield the stored findings of `ranking`, without advice that a run has already followed."""
    runs = ranking.runs
    is_threshold_tuned = any(
        run.settings.get("threshold") == "tune" or run.metadata.threshold_effect for run in runs
    )
    for run in runs:
        for finding in run.findings:
            if is_threshold_tuned and finding.code == "imbalance":
                finding = replace(finding, advice=Advice())
            yield finding
