"""The evidence for runs without splits, whose replicates are seeds instead of folds."""

import math
from collections.abc import Iterator

from harness.analysis.results import Entry, Ranking
from harness.analysis.settings import is_app_seed
from harness.metrics.name_inference import find_training_metric, is_test_metric
from harness.utils.formatting import format_count, format_number


def iter_replicate_evidence(ranking: Ranking, best: Entry) -> Iterator[str]:
    """Yield the sentences that support `best` as the recommendation of `ranking`."""
    yield _describe_score(ranking, best)
    training_metric = find_training_metric(ranking.metric.name, best.run.metrics)
    if training_metric and math.isfinite(best.get_mean(training_metric)):
        yield f"Its {training_metric} is {format_number(best.get_mean(training_metric))}."
    if len(ranking.scored) > 1:
        yield from _iter_tie_sentences(ranking, best)
        if is_test_metric(ranking.metric.name):
            yield "It was selected on the test set, so its score is optimistic."


def _describe_score(ranking: Ranking, best: Entry) -> str:
    """Return the sentence that states the score of `best` and its position in `ranking`."""
    metric = ranking.metric
    score = format_number(best.score)
    if len(best.runs) > 1:
        score += f", the mean of {len(best.runs)} {_get_replicate_noun(best)}"
    if len(ranking.scored) == 1:
        return f"It is the only job with a score; its {metric.name} is {score}."
    extreme = "lowest" if metric.sign < 0 else "highest"
    if any(len(entry.runs) < len(best.runs) for entry in ranking.scored):
        return f"It has the {extreme} {metric.name} on the shared seeds, and scores {score}."
    return f"It has the {extreme} {metric.name}, {score}."


def _get_replicate_noun(entry: Entry) -> str:
    """Return "seeds" if each run of `entry` has a distinct seed, and otherwise "runs"."""
    keys = list(filter(is_app_seed, entry.run.settings))
    seeds = {repr([run.settings.get(key) for key in keys]) for run in entry.runs}
    return "seeds" if len(seeds) == len(entry.runs) else "runs"


def _iter_tie_sentences(ranking: Ranking, best: Entry) -> Iterator[str]:
    if ranking.tied is None:
        yield "With one seed, ties cannot be tested."
        return
    untested_count = sum(len(entry.runs) != len(best.runs) for entry in ranking.scored)
    if ranking.tied:
        tied_jobs = format_count(len(ranking.tied), "other job")
        yield f"There is no significant difference between it and {tied_jobs}."
    elif not untested_count:
        yield "It is significantly better than every other job."
    elif untested_count < len(ranking.scored) - 1:
        yield "It is significantly better than the rest."
    if untested_count:
        untested_jobs = format_count(untested_count, "job")
        yield f"{untested_jobs} with another number of seeds could not be tested."
