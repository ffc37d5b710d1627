"""The text of a dataset's answer, which is the same in every format."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.analysis.benchmark.estimates import estimate_nested_score, score_nested_recommendation
from harness.analysis.conclusions import (
    WITHOUT_LEAK_PREFIX,
    AnswerKind,
    Conclusion,
    classify_answer,
    find_expired_budget,
    iter_scores_without_leak,
)
from harness.analysis.findings.thresholds import describe_decision_rule
from harness.analysis.results import Analysis, Entry, Ranking
from harness.analysis.verdicts import MIN_EXPLAINED_VARIANCE
from harness.core.dataset import Finding, RanksOn, Task
from harness.reporting.blocks import Answer
from harness.reporting.sections.replicates import iter_replicate_evidence
from harness.utils.formatting import format_count, format_interval, format_list, format_number


def build_answer(ranking: Ranking, analysis: Analysis, with_top_features: bool = True) -> Answer:
    """Return the recommendation for `ranking` and its evidence.

    With `with_top_features`, the evidence ends with the model's most important features.
    """
    conclusion = classify_answer(ranking, analysis)
    headline, *sentences = _iter_sentences(ranking, conclusion)
    if ranking.recommended and with_top_features and conclusion.kind is not AnswerKind.GUESSING:
        top_features = ranking.recommended.run.metadata.top_features or {}
        names = [f"{name} ({effect})" if effect else name for name, effect in top_features.items()]
        if names:
            sentences.append(f"It is driven by {format_list(names)}.")
    is_doubtful = conclusion.kind is not AnswerKind.USE
    evidence = " ".join(sentences)
    return Answer(ranking.dataset, headline, evidence, is_doubtful, _build_key_numbers(ranking))


def describe_excluded_runs(analysis: Analysis) -> str:
    """Return a sentence that counts the runs that `analysis` does not rank, or "" if none."""
    counts = analysis.excluded_counts
    reasons = [f"{format_count(count, 'run')} {reason}" for reason, count in counts.items()]
    return f"Not ranked: {'; '.join(reasons)}." if reasons else ""


def _build_key_numbers(ranking: Ranking) -> dict[str, str]:
    selected = ranking.recommended
    if selected is None:
        return {}
    metric = ranking.metric
    scores = {metric.key: selected.score}
    if metric.split_info.fold_count and metric.split_info.test_row_count:
        scores["test"] = selected.get_mean(f"test_{metric.name}")
    if ranking.outer_rankings:
        scores["nested"] = score_nested_recommendation(ranking)
    if WITHOUT_LEAK_PREFIX + metric.key in selected.run.metrics:
        scores["without the leak"] = selected.run.metrics[WITHOUT_LEAK_PREFIX + metric.key]
    numbers = {label: format_number(score) for label, score in scores.items()}
    return numbers | {"jobs": f"{len(ranking.entries) + len(ranking.dropped):,}"}


def _iter_sentences(ranking: Ranking, conclusion: Conclusion) -> Iterator[str]:
    """Yield the headline for `ranking`, and then each sentence of its evidence."""
    best = ranking.best
    selected = ranking.recommended
    metric_name = ranking.metric.name
    if conclusion.kind is AnswerKind.UNKNOWN_DIRECTION:
        yield "No recommendation."
        yield (
            f"It is unknown whether a higher or a lower {metric_name} is better. "
            "See unknown-direction under Findings."
        )
    elif budget_seconds := find_expired_budget(ranking):
        yield f"No model finished within the budget of {budget_seconds:g} s."
        yield (
            "The only result is the dummy, which ignores the features. "
            "Run the command again with a larger budget, or with budget=null."
        )
    elif best is None:
        yield "Nothing to rank."
        yield f"No job has a finite {metric_name}."
    elif selected is None:
        yield "No recommendation."
        yield (
            f"{best.name} has the best training score ({metric_name} {format_number(best.score)}), "
            "which does not estimate the score on new data. Use split=cv for that."
        )
    elif not ranking.first_run.has_split_metrics:
        yield f"Use {selected.name}."
        yield from iter_replicate_evidence(ranking, selected)
    elif not ranking.task.is_supervised:
        yield f"Use {selected.name}."
        yield from _iter_unsupervised_evidence(ranking, best, selected)
    else:
        yield from filter(None, _iter_supervised_sentences(ranking, conclusion, best, selected))


def _iter_supervised_sentences(
    ranking: Ranking, conclusion: Conclusion, best: Entry, selected: Entry
) -> Iterator[str]:
    """Yield the headline for `conclusion`, and then the evidence. Some sentences may be empty."""
    evidence = [
        _describe_selection(ranking, best, selected),
        _describe_dummy_margin(ranking, conclusion, selected),
        _describe_test_score(ranking, selected),
        describe_decision_rule(selected.run.metadata),
        *_iter_blend_sentences(ranking, best, selected),
        _describe_ties(ranking),
        _describe_dropped_jobs(ranking),
    ]
    caveats = conclusion.caveats
    match conclusion.kind:
        case AnswerKind.LEAK:
            columns = format_list([f"'{name}'" for name in caveats[0].value])
            yield f"Probable leak: '{selected.run.target}' follows from {columns}."
            yield from (
                _describe_scores_without_leak(ranking),
                "If such values are known at prediction time, the selected model is "
                f"{selected.name}.",
                *evidence,
                _describe_caveats(caveats[1:]),
            )
        case AnswerKind.GUESSING:
            yield "No model is clearly better than guessing."
            yield from (
                f"The selected model is {selected.name}, but do not rely on it.",
                *evidence,
                _describe_caveats(
                    [each for each in caveats if each.code != "no-better-than-dummy"]
                ),
            )
        case AnswerKind.DOUBTFUL:
            yield f"The selected model is {selected.name}, but its score is in doubt."
            yield from (_describe_caveats(caveats), *evidence)
        case _:
            yield f"Use {selected.name}."
            yield from evidence


def _describe_scores_without_leak(ranking: Ranking) -> str:
    for entry, scores in iter_scores_without_leak(ranking):
        parts = [
            f"{key.replace('val_', 'validation_', 1).replace('_', ' ', 1)} {format_number(score)}"
            for key, score in sorted(scores.items(), reverse=True)
        ]
        return f"Without the leak, {entry.name} has {format_list(parts)}."
    return ""


def _describe_selection(ranking: Ranking, best: Entry, selected: Entry) -> str:
    """Return the reason why `selected` is recommended, with its score and that of `best`."""
    split = "validation" if ranking.metric.split_info.ranks_on is RanksOn.VAL else "test"
    score_name = f"{split} {ranking.metric.name}"
    score = format_number(selected.score)
    if len(selected.runs) > 1:
        score += f", the mean of {len(selected.runs)} seeds"

    def compute_deficit(entry: Entry) -> float:
        return ranking.metric.sign * (best.score - entry.score)

    if len(ranking.entries) == 1 and not ranking.dropped:
        return f"It is the only job; its {score_name} is {score}."
    if selected is best:
        return f"It has the best {score_name}, {score}."
    if selected.run.member_weights:
        return (
            f"Its {score_name} is {score}. One model scores slightly better, but it was selected "
            "among many on these folds, so its score is optimistic. The blend's is not."
        )
    if best.run.member_weights and compute_deficit(selected) > ranking.standard_error:
        return f"Its {score_name} is {score}, and the blend is not significantly better."
    condition = ""
    if not selected.run.metadata.holds_training_rows and any(
        entry.run.metadata.holds_training_rows
        and entry.run.complexity_rank < selected.run.complexity_rank
        and compute_deficit(entry) <= ranking.standard_error
        for entry in ranking.scored
    ):
        condition = " whose model holds no training rows"
    return (
        "It is the simplest job within one standard error "
        f"({format_number(ranking.standard_error)}) of the best{condition}: its {score_name} is "
        f"{score}, against {format_number(best.score)} for {best.name}."
    )


def _describe_dummy_margin(ranking: Ranking, conclusion: Conclusion, selected: Entry) -> str:
    dummy = ranking.dummy
    if dummy is None or selected.is_dummy or conclusion.kind is AnswerKind.GUESSING:
        return ""
    margin = ranking.metric.sign * (selected.score - dummy.score)
    return f"Its margin over the dummy ({format_number(dummy.score)}) is {format_number(margin)}."


def _describe_test_score(ranking: Ranking, selected: Entry) -> str:
    if ranking.outer_rankings:
        return _describe_nested_score(ranking)
    metric = ranking.metric
    if not metric.split_info.test_row_count:
        if len(ranking.scored) + len(ranking.dropped) > 1:
            return "There is no held-out test set, so this score is slightly optimistic."
        return ""
    test_set = f"test set of {format_count(metric.split_info.test_row_count, 'row')}"
    score = selected.get_mean(f"test_{metric.name}")
    if math.isnan(score):
        return f"Its {metric.name} is not defined on the {test_set}."
    if interval := selected.get_interval(metric.name):
        test_set += f" (95% interval {format_interval(interval)})"
    if metric.split_info.ranks_on is RanksOn.VAL:
        return f"It scores {format_number(score)} on the held-out {test_set}."
    sentence = f"Its score comes from the {test_set}."
    if len(ranking.scored) > 1:
        sentence += " The same rows selected it, so the score is optimistic; split=cv avoids that."
    return sentence


def _describe_nested_score(ranking: Ranking) -> str:
    estimate = estimate_nested_score(ranking)
    if estimate is None or estimate.failure_reason:
        return "An outer fold has no score, so there is no nested score."
    score = format_number(estimate.score)
    sentence = (
        f"Selecting the best job within each of {format_count(len(estimate.scores), 'outer fold')} "
        f"scores {score} ± {format_number(estimate.std)} on their held-out rows"
    )
    recommended_score = format_number(score_nested_recommendation(ranking))
    if recommended_score != score:
        sentence += f"; selecting the recommended job, {recommended_score}"
    return f"{sentence}."


def _iter_blend_sentences(ranking: Ranking, best: Entry, selected: Entry) -> Iterator[str]:
    """If `selected` or `best` is a blend, yield its weights, its cost and the best single model."""
    blend = selected if selected.run.member_weights else best
    single = next((entry for entry in ranking.scored if not entry.run.member_weights), None)
    if not blend.run.member_weights or single is None:
        return
    weights: Counter[str] = Counter()
    for job_name, weight in blend.run.member_weights.items():
        weights.update({job_name.partition(" ")[0]: weight})
    parts = [f"{weight:.0%} {algorithm}" for algorithm, weight in weights.most_common()]
    yield f"The blend is {format_list(parts, 5)}."

    costs = []
    if math.isfinite(seconds := blend.get_mean("predict_seconds")):
        costs.append(f"{seconds:.2g} s for 1,000 predictions")
    if math.isfinite(size := blend.get_mean("model_bytes")):
        costs.append(f"{size / 1e6:,.2f} MB")
        if math.isfinite(single_size := single.get_mean("model_bytes")):
            costs[-1] += f", against {single_size / 1e6:,.2f} MB for one model"
    if costs:
        yield f"It takes {format_list(costs)}."
    yield f"The best single model is {single.name} ({format_number(single.score)})."
    if selected is not blend:
        yield "recommend=best selects the blend."


def _describe_ties(ranking: Ranking) -> str:
    if len(ranking.scored) < 2 or ranking.metric.split_info.ranks_on is not RanksOn.VAL:
        return ""
    if ranking.tied is None:
        return "These folds are not exchangeable, so ties were not tested."
    if not ranking.tied:
        return "The best job is significantly better than every other."
    tied_jobs = format_count(len(ranking.tied), "other job")
    return f"There is no significant difference between the best and {tied_jobs}."


def _describe_dropped_jobs(ranking: Ranking) -> str:
    if not ranking.dropped:
        return ""
    dropped_jobs = format_count(len(ranking.dropped), "more job")
    if any(run.budget_seconds for run in ranking.dropped):
        return f"The budget stopped {dropped_jobs} early."
    return f"The race dropped {dropped_jobs}, which search=grid would finish."


def _describe_caveats(caveats: Sequence[Finding]) -> str:
    """Name `caveats`, the findings that undermine the scores, for readers of the answer alone."""
    codes = format_list([finding.code for finding in caveats])
    return f"These scores may mislead: see {codes} under Findings." if caveats else ""


def _iter_unsupervised_evidence(ranking: Ranking, best: Entry, selected: Entry) -> Iterator[str]:
    best_score = f"the best {ranking.metric.name}, {format_number(best.score)}"
    if len(ranking.entries) == 1:
        yield f"It is the only job; its {ranking.metric.name} is {format_number(best.score)}."
    elif any(elbow.k and elbow.entries[elbow.k] is selected for elbow in ranking.elbows):
        subject = "it also" if selected is best else best.name
        yield f"It is at the elbow; {subject} has {best_score}."
    elif ranking.task is Task.DECOMPOSITION and selected is not best:
        yield (
            f"It is the smallest that explains {MIN_EXPLAINED_VARIANCE:.0%} of the variance: it "
            f"explains {selected.score:.1%}."
        )
    else:
        yield f"It has {best_score}."
        if ranking.elbows:
            yield "There is no elbow to confirm it."
    if len({entry.run.settings.get("preprocess") for entry in ranking.entries}) > 1:
        yield "Each preprocessing defines a different distance, so compare their scores with care."
