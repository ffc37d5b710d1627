"""Findings about the fitted models: overfitting, constant predictions, convergence and weights."""

from collections.abc import Iterator

from harness.analysis.findings.base import build_rerun_advice, describe_jobs
from harness.analysis.results import Entry, Ranking
from harness.analysis.settings import format_setting, get_sort_key, group_by, is_number, shorten_key
from harness.core.dataset import Advice, Finding, RanksOn
from harness.metrics.registry import DEFAULT_SCORE_METRIC
from harness.utils.formatting import format_list, format_number

MAX_ITER_KEY = "algorithm.max_iter"
MAX_ITER_FACTOR = 10  # by which the advice increases `max_iter`
MIN_INFORMATIVE_AUC = 0.501
UNWEIGHTED_FIT_TEXT = "takes no weights"  # stored runs hold it in their warnings


def find_overfitting(ranking: Ranking) -> Iterator[Finding]:
    """Report the value at which each validation curve of `ranking` starts to overfit."""
    metric = ranking.metric.name
    held_out = "validation" if ranking.metric.split_info.ranks_on == RanksOn.VAL else "test"
    for curve in ranking.curves:
        if curve.overfit is None:
            continue
        parameter = shorten_key(curve.axis)
        value = curve.overfit.axis_values[curve.axis]
        optimum = f"{parameter}={format_setting(curve.optimum.axis_values[curve.axis])}"
        yield Finding(
            "overfitting",
            ranking.dataset,
            f"{curve.optimum.algorithm} starts to overfit at {parameter}={format_setting(value)}: "
            f"against {optimum}, training {metric} improves from "
            f"{format_number(curve.optimum.get_mean(f'train_{metric}'))} to "
            f"{format_number(curve.overfit.get_mean(f'train_{metric}'))} while {held_out} {metric} "
            f"worsens from {format_number(curve.optimum.score)} to "
            f"{format_number(curve.overfit.score)}.",
            value,
            Advice(f"Stay at {optimum} or simpler; a more complex model needs more rows."),
        )


def find_single_class_predictions(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` that predict one class, but have informative scores."""
    entries = [e for e in ranking.entries if _is_constant(e) and _needs_other_threshold(e)]
    if not entries:
        return
    advice = Advice("Weight the classes with its class_weight, if it has one, or add rows.")
    if "train_recall" in entries[0].run.metrics:  # logged only for two classes
        advice = Advice(settings=("threshold=tune",))
    message = (
        f"{describe_jobs(entries, 'predict(s)')} one class for every row, "
        "as it always has the highest probability."
    )
    yield Finding("constant-model", ranking.dataset, message, advice=advice)


def find_constant_predictions(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` whose output does not depend on the features."""
    constant = [e for e in ranking.entries if _is_constant(e) and not _needs_other_threshold(e)]
    for entries in group_by(constant, lambda entry: entry.algorithm).values():
        message = f"{describe_jobs(entries, 'predict(s)')} one value for every row."
        hint = "Weaken its regularisation, or check that the features are scaled."
        if entries[0].run.complexity_directions.get("algorithm.min_samples_leaf"):
            hint = "Lower its min_samples_leaf or other regularisation, or add rows."
        limits = [entry.run.metadata.alpha_max for entry in entries]
        alphas = [alpha for alpha in limits if alpha is not None and is_number(alpha)]
        if alpha := min(alphas, default=None):
            qualifier = " at the earliest" if max(alphas) > alpha * 1.001 else ""
            message += (
                f" From alpha={alpha:.3g}{qualifier}, the penalty sets every coefficient to 0."
            )
            hint = f"Keep alpha below {alpha:.3g}."
        yield Finding("constant-model", ranking.dataset, message, alpha, Advice(hint))


def _is_constant(entry: Entry) -> bool:
    return not entry.is_dummy and any(run.metadata.is_constant for run in entry.runs)


def _needs_other_threshold(entry: Entry) -> bool:
    """Return whether `entry` ranks the rows better than chance, and has an untuned threshold."""
    is_informative = entry.get_mean(f"train_{DEFAULT_SCORE_METRIC.name}") > MIN_INFORMATIVE_AUC
    return is_informative and entry.run.settings.get("threshold") != "tune"


def find_convergence_failures(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` that did not converge, unless another `max_iter` did."""

    def get_config_key(entry: Entry) -> str:
        return repr((entry.algorithm, {**entry.axis_values, MAX_ITER_KEY: None}))

    warnings = {
        entry: warning
        for entry in ranking.entries
        for run in entry.runs
        for warning in run.warnings
        if warning.startswith("ConvergenceWarning")
    }
    converged = {get_config_key(entry) for entry in ranking.entries if entry not in warnings}
    unresolved = [entry for entry in warnings if get_config_key(entry) not in converged]
    for entries in group_by(unresolved, lambda entry: entry.algorithm).values():
        entries.sort(key=lambda e: get_sort_key(e.run.settings.get(MAX_ITER_KEY)), reverse=True)
        run = entries[0].run
        sentence = warnings[entries[0]].partition(": ")[2].partition("\n")[0].partition(". ")[0]
        max_iter = run.settings.get(MAX_ITER_KEY)
        advice = Advice("Scale the features, or allow more iterations.")
        if "distinct clusters" in sentence:
            advice = Advice("Request no more clusters than there are distinct rows.")
        elif isinstance(max_iter, int) and max_iter > 0:
            advice = build_rerun_advice(run, {MAX_ITER_KEY: str(max_iter * MAX_ITER_FACTOR)})
        message = f"{describe_jobs(entries, 'did not converge')}: {sentence.rstrip('.: ')}."
        yield Finding("not-converged", ranking.dataset, message, len(entries), advice)


def find_unweighted_fits(ranking: Ranking) -> Iterator[Finding]:
    """Report the algorithms in `ranking` that could not use `dataset.weight` in their fit."""
    algorithms = sorted(
        {
            run.algorithm
            for run in ranking.runs
            if any(UNWEIGHTED_FIT_TEXT in warning for warning in run.warnings)
        }
    )
    if algorithms:
        yield Finding(
            "unweighted-fit",
            ranking.dataset,
            f"dataset.weight is ignored in the fit of {format_list(algorithms)}, where an "
            "estimator has no sample_weight parameter. The scores are weighted.",
            algorithms,
            Advice("For a weighted fit, use a linear model, a tree ensemble or a booster."),
        )
