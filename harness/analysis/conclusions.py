"""Classifies how far the recommendation of a ranking can be trusted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis.results import Analysis, Entry, Ranking
from harness.core.dataset import Finding

WITHOUT_LEAK_PREFIX = "without_leak_"  # of the metrics of a fit without the leaking columns
# The findings that invalidate the reported score or the model, most severe first.
CAVEAT_CODES = (
    "leak",
    "no-better-than-dummy",
    "no-better-than-mean",
    "test-below-validation",
    "needs-groups",
    "needs-time",
    "duplicate-rows",
    "missing-code",
    "target-outlier",
    "small-folds",
)


class AnswerKind(StrEnum):
    """The values of `answer` in the JSON output."""

    USE = "use"
    DOUBTFUL = "doubtful"
    LEAK = "leak"
    GUESSING = "guessing"
    BUDGET_EXPIRED = "budget_expired"
    NOT_HELD_OUT = "not_held_out"
    NO_SCORE = "no_score"
    UNKNOWN_DIRECTION = "unknown_direction"


@dataclass(frozen=True)
class Conclusion:
    kind: AnswerKind
    caveats: tuple[Finding, ...] = ()  # most severe first


def classify_answer(ranking: Ranking, analysis: Analysis) -> Conclusion:
    """Return the kind of answer that `ranking` supports, with the caveats from `analysis`."""
    if ranking.scored and not ranking.metric.has_direction:
        return Conclusion(AnswerKind.UNKNOWN_DIRECTION)
    if find_expired_budget(ranking):
        return Conclusion(AnswerKind.BUDGET_EXPIRED)
    if ranking.best is None:
        return Conclusion(AnswerKind.NO_SCORE)
    if ranking.recommended is None:
        return Conclusion(AnswerKind.NOT_HELD_OUT)
    if not ranking.task.is_supervised:
        return Conclusion(AnswerKind.USE)
    findings = [finding for finding in analysis.findings if finding.dataset == ranking.dataset]
    # Findings about the data are labelled with the dataset's name, without the ranking's variant.
    findings += ranking.recommended.run.findings
    unresolved = {finding.code: finding for finding in findings if not finding.undo}
    caveats = tuple(unresolved[code] for code in CAVEAT_CODES if code in unresolved)
    if "leak" in unresolved:
        return Conclusion(AnswerKind.LEAK, caveats)
    if "no-better-than-dummy" in unresolved or ranking.recommended.is_dummy:
        return Conclusion(AnswerKind.GUESSING, caveats)
    return Conclusion(AnswerKind.DOUBTFUL if caveats else AnswerKind.USE, caveats)


def find_expired_budget(ranking: Ranking) -> float | None:
    """Return the budget in seconds, if it is why `ranking` has no job but the dummy."""
    if not all(entry.is_dummy for entry in ranking.entries):
        return None
    return max(run.expired_budget_seconds or 0 for run in (*ranking.runs, *ranking.dropped)) or None


def iter_scores_without_leak(ranking: Ranking) -> Iterator[tuple[Entry, dict[str, float]]]:
    """Yield each job of `ranking` that was rescored without the leak, recommended first."""
    for entry in filter(None, (ranking.recommended, *ranking.scored)):
        scores = {
            key.removeprefix(WITHOUT_LEAK_PREFIX): value
            for key, value in entry.run.metrics.items()
            if key.startswith(WITHOUT_LEAK_PREFIX) and math.isfinite(value)
        }
        if scores:
            yield entry, scores
