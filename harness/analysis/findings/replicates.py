"""Findings about failed seeds, and about jobs with different numbers of seeds."""

from collections.abc import Iterator

from harness.analysis.results import Ranking
from harness.core.dataset import Advice, Finding
from harness.utils.formatting import format_count, format_list, format_number


def find_failed_seeds(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` that finished on some seeds and failed on others."""
    descriptions = [
        f"{entry.name} ({entry.failure_count} of {entry.failure_count + len(entry.runs)})"
        for entry in ranking.entries
        if entry.failure_count
    ]
    if descriptions:
        yield Finding(
            "failed-seeds",
            ranking.dataset,
            f"Some seeds failed for {format_list(descriptions, 3)}. A job with more failed "
            "seeds than another is not ranked.",
            len(descriptions),
            Advice("Fix the error and repeat the command: only the failed seeds run again."),
        )


def find_unequal_seeds(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` whose mean over fewer seeds exceeds that of the best job."""
    best = ranking.best
    if best is None:
        return
    descriptions = [
        f"{entry.name} ({format_number(entry.score)} on {format_count(len(entry.runs), 'seed')})"
        for entry in ranking.scored
        if len(entry.runs) < len(best.runs) and ranking.metric.sign * (entry.score - best.score) > 0
    ]
    if descriptions:
        yield Finding(
            "unequal-seeds",
            ranking.dataset,
            f"{best.name} is the best on the seeds that the jobs share, but its mean over "
            f"{len(best.runs)} seeds, {format_number(best.score)}, is worse than the score of "
            f"{format_list(descriptions, 3)}.",
            len(descriptions),
            Advice("Run those jobs on the same seeds to compare their means."),
        )
