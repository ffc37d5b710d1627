"""Defines what a benchmark compares: algorithms, or the variants of an ablation."""

from collections.abc import Sequence

from harness.analysis.benchmark.estimates import RunLabeler
from harness.analysis.entries import is_model_setting
from harness.analysis.results import Entry, Ranking
from harness.analysis.settings import UNSET, format_name, shorten_key
from harness.core.errors import InputError, suggest_choice
from harness.core.run import Run

MAX_ABLATION_VARIANTS = 8  # a larger grid is treated as tuning


def create_labeler(rankings: Sequence[Ranking], by: Sequence[str]) -> RunLabeler:
    """Return a function that labels a run of `rankings` with its values of the settings `by`.

    The default is the algorithm, and any settings that form an ablation.
    """
    entries = [entry for ranking in rankings for entry in ranking.entries]
    keys = [_resolve_setting(name, entries) for name in by]
    if not keys:
        keys = ["algorithm", *_infer_ablation_keys(rankings, entries)]
    has_parameter = any(key.startswith("algorithm.") for key in keys)

    def get_label(run: Run) -> str:
        if run.algorithm == "dummy" and not has_parameter:
            return run.algorithm
        prefix = run.algorithm if has_parameter or "algorithm" in keys else ""
        values = {key: run.settings.get(key, UNSET) for key in keys if key != "algorithm"}
        return format_name(prefix, values).strip() or "default"

    return get_label


def find_control(control: str, labels: Sequence[str]) -> str:
    """Return the one of `labels` that equals `control`, or is the only one with it as a word."""
    if control in labels:
        return control
    matches = [label for label in labels if shorten_key(control) in label.split()]
    if len(matches) != 1:
        hint = suggest_choice(control, labels)
        raise InputError(f"--control cannot be '{control}'. {hint}", code="unknown-control")
    return matches[0]


def _infer_ablation_keys(rankings: Sequence[Ranking], entries: Sequence[Entry]) -> list[str]:
    """Return the axes of the only algorithm in `entries`, if `rankings` look like an ablation.

    These are its preprocessing axes, or else all axes of a small grid without a dummy.
    """
    models = [entry for entry in entries if not entry.is_dummy]
    if len({entry.algorithm for entry in models}) != 1:
        return []
    axes = sorted({axis for entry in models for axis in entry.axis_values})
    is_tuning = any(entry.is_dummy or entry.run.is_trial for entry in entries) or any(
        ranking.outer_rankings or ranking.dropped or len(ranking.entries) > MAX_ABLATION_VARIANTS
        for ranking in rankings
    )
    preprocessing_axes = [axis for axis in axes if axis.startswith("preprocess")]
    return preprocessing_axes if preprocessing_axes or is_tuning else axes


def _resolve_setting(name: str, entries: Sequence[Entry]) -> str:
    keys = {key for entry in entries for key in entry.run.settings if is_model_setting(key)}
    for key in (name, f"algorithm.{name}"):
        if key in keys:
            return key
    raise InputError(
        f"--by takes a setting of the algorithm or the preprocessing, not '{name}'. "
        + suggest_choice(name, sorted(map(shorten_key, keys))),
        code="unknown-setting",
    )
