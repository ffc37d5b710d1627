"""The first screen of the HTML report: the answer for readers without statistical training."""

import math
from collections.abc import Iterator

import numpy as np

from harness.analysis.conclusions import AnswerKind, Conclusion, classify_answer
from harness.analysis.results import Analysis, Entry, Ranking
from harness.core.dataset import RanksOn, Task
from harness.core.run import Run
from harness.metrics.registry import CLUSTER_AGREEMENT_METRIC
from harness.reporting.artifacts import HeldOutPredictions, ReportArtifacts, has_table
from harness.utils.formatting import format_count, format_list, format_percent, format_quantity

# Each description applies above its silhouette coefficient.
_SEPARATION_LEVELS = {
    0.7: "well separated",
    0.5: "fairly distinct",
    0.25: "weakly separated",
    -math.inf: "barely separated",
}
_INTERVAL_TEMPLATES = {
    "recall": ("it finds {} to {}", format_percent),
    "accuracy": ("it is right on {} to {}", format_percent),
    "mae": ("it is off by {} to {} on average", format_quantity),
}


def build_summary(
    ranking: Ranking, analysis: Analysis, artifacts: ReportArtifacts
) -> dict[str, str]:
    """Describe the recommended model of `ranking` in non-technical terms, by heading.

    The scores are the logged ones, so that they agree with the rest of the report.
    """
    selected = ranking.recommended
    if selected is None or not has_table(selected.run):
        return {}
    run = selected.run
    predictions = artifacts.test.get(run.run_id) or artifacts.out_of_fold.get(run.run_id)
    heading = "What it predicts"
    reliability = " ".join(_iter_reliability(ranking, classify_answer(ranking, analysis), selected))
    if ranking.task is Task.REGRESSION:
        quality = _describe_regression(selected, ranking.dummy, predictions)
    elif ranking.task.is_supervised:
        quality = " ".join(_iter_classification_quality(selected, ranking.dummy, predictions))
    else:
        heading = "What it does"
        quality = " ".join(_iter_unsupervised_quality(selected))
    summary = {
        heading: _describe_task(run, predictions),
        "Which model": _describe_model(ranking, selected),
        "How good it is": quality,
        "How sure that is": reliability,
        "What drives it": _describe_top_features(ranking, run, artifacts),
    }
    return {heading: text for heading, text in summary.items() if text}


def _describe_task(run: Run, predictions: HeldOutPredictions | None) -> str:
    rows = format_count(run.split_info.train_row_count + run.split_info.test_row_count, "row")
    if run.task is Task.CLUSTERING:
        return f"It sorts the {rows} of {run.dataset} into groups of similar rows."
    if run.task is Task.DECOMPOSITION:
        return f"It summarises the columns of {run.dataset}, over {rows}, in fewer numbers."
    source = f"from {rows} of {run.dataset}"
    if run.metadata.positive_class is not None:
        return f"Whether {run.target} is '{run.metadata.positive_class}', {source}."
    if run.task is Task.REGRESSION:
        return f"The value of {run.target}, {source}."
    class_count = len(predictions.classes) if predictions else "its"
    return f"Which of {class_count} classes {run.target} is, {source}."


def _describe_model(ranking: Ranking, selected: Entry) -> str:
    job_count = len(ranking.entries) + len(ranking.dropped)
    if job_count == 1:
        return f"{selected.name}, the only one tried."
    if selected is ranking.best:
        return f"{selected.name}, which scored best of the {job_count:,} tried."
    if not ranking.task.is_supervised:
        return f"{selected.name}: of the {job_count:,} tried, larger ones add little."
    if selected.run.member_weights:
        return f"{selected.name}: an average of the best of the {job_count:,} tried."
    return (
        f"{selected.name}: of the {job_count:,} tried, the simplest that is about as good as the "
        "best."
    )


def _get_held_out_score(entry: Entry | None, metric_name: str) -> float:
    """Return the test score of `entry`, or its validation score if there is no test set."""
    if entry is None:
        return math.nan
    split = "test" if entry.run.split_info.test_row_count else "val"
    return entry.get_mean(f"{split}_{metric_name}")


def _iter_classification_quality(
    selected: Entry, dummy: Entry | None, predictions: HeldOutPredictions | None
) -> Iterator[str]:
    if math.isfinite(recall := _get_held_out_score(selected, "recall")):
        precision = _get_held_out_score(selected, "precision")
        positive_class = selected.run.metadata.positive_class
        label = "positive" if positive_class is None else f"'{positive_class}'"
        sentence = (
            f"It finds {format_percent(recall)} of the {label} rows, and "
            f"{format_percent(precision)} of those it flags are {label}"
        )
        if predictions:
            sentence += f" (flagging at random: {format_percent(predictions.positive_rate)})"
        yield f"{sentence}."
    if math.isfinite(accuracy := _get_held_out_score(selected, "accuracy")):
        sentence = f"It is right on {format_percent(accuracy)} of all rows"
        baseline = _get_held_out_score(dummy, "accuracy")
        baseline_name = "guessing"
        if predictions and predictions.constant_predictions is not None:
            is_correct = predictions.y == predictions.constant_predictions
            baseline = np.average(is_correct, weights=predictions.weights)
            baseline_name = "predicting the majority training class"
        if math.isfinite(baseline):
            sentence += f", against {format_percent(baseline)} for {baseline_name}"
        yield f"{sentence}."


def _describe_regression(
    selected: Entry, dummy: Entry | None, predictions: HeldOutPredictions | None
) -> str:
    error = _get_held_out_score(selected, "mae")
    if not math.isfinite(error):
        return ""
    baseline = _get_held_out_score(dummy, "mae")
    if predictions and predictions.constant_predictions is not None:
        baseline_errors = abs(predictions.y - predictions.constant_predictions)
        baseline = np.average(baseline_errors, weights=predictions.weights)
    sentence = f"It is off by {format_quantity(error)} on average"
    if baseline > 0:
        sentence += (
            f": {format_percent(abs(1 - error / baseline))} "
            f"{'less' if error <= baseline else 'more'} than predicting the training mean, "
            f"which is off by {format_quantity(baseline)}"
        )
    return f"{sentence}."


def _iter_unsupervised_quality(selected: Entry) -> Iterator[str]:
    if math.isfinite(variance := selected.get_mean("explained_variance")):
        yield f"It keeps {format_percent(variance)} of the variation between rows."
    if math.isfinite(pwcss := selected.get_mean("pwcss")):
        yield f"Its groups explain {format_percent(pwcss / 100)} of the variation between rows."
    if math.isfinite(silhouette := selected.get_mean("silhouette")):
        level = next(text for bound, text in _SEPARATION_LEVELS.items() if silhouette > bound)
        yield (
            f"They are {level}: the silhouette is {silhouette:.2f}, where 0 means that they "
            "overlap and 1 that they are far apart."
        )


def _iter_reliability(ranking: Ranking, conclusion: Conclusion, selected: Entry) -> Iterator[str]:
    if not ranking.task.is_supervised:
        yield _describe_label_agreement(selected)
        return
    if conclusion.caveats:
        codes = format_list([finding.code for finding in conclusion.caveats])
        yield f"Do not rely on it before you read {codes} under Findings."
    elif conclusion.kind is AnswerKind.GUESSING:
        yield "Do not rely on it: guessing does about as well."
    elif conclusion.kind is AnswerKind.BUDGET_EXPIRED:
        yield "Do not rely on it: no other job finished within the budget."

    split_info = ranking.metric.split_info
    test_rows = format_count(split_info.test_row_count, "row")
    is_held_out = split_info.test_row_count > 0 and split_info.ranks_on is RanksOn.VAL
    if is_held_out:
        yield f"It was tested on {test_rows} that played no part in fitting or selecting it."
    elif split_info.test_row_count:
        yield f"It was tested on {test_rows} that it was not fitted on."
    else:
        yield f"Each of {split_info.fold_count} parts of the rows was predicted from the rest."
    if not is_held_out and len(ranking.scored) > 1:
        yield "The same rows selected it, so expect slightly worse results on new data."

    clauses = [
        template.format(*map(format_bound, interval))
        for metric_name, (template, format_bound) in _INTERVAL_TEMPLATES.items()
        if (interval := selected.get_interval(metric_name))
    ]
    if clauses and split_info.test_row_count:
        yield f"On new rows like these, with 95% confidence, {' and '.join(clauses)}."


def _describe_label_agreement(selected: Entry) -> str:
    agreement = selected.get_mean(CLUSTER_AGREEMENT_METRIC.name)
    if math.isfinite(agreement):
        return (
            f"Against the table's own labels, it scores {agreement:.2f}, where 0 is chance and 1 "
            "a perfect match."
        )
    return "There are no true labels to test it on. Check that the result makes sense to you."


def _describe_top_features(ranking: Ranking, run: Run, artifacts: ReportArtifacts) -> str:
    top_features = run.metadata.top_features
    if top_features:
        return "\n".join(
            f"{name}: {effect}." if effect else f"{name}." for name, effect in top_features.items()
        )
    explanation = artifacts.explanations.get(run.run_id)
    if explanation and explanation.effects:
        return "No single column has a significant effect."
    if not explanation and top_features is None and ranking.metric.name != run.metric:
        return (
            "Not measured: a sweep explains only the model that it recommends, and this one "
            f"ranked by {run.metric}. To find out, repeat it with metric={ranking.metric.name}."
        )
    return ""
