"""Findings about a classifier's decision threshold and calibration."""

from collections.abc import Iterator

from harness.analysis.results import Ranking
from harness.core.dataset import Advice, Finding
from harness.core.run import RunMetadata
from harness.utils.formatting import format_count


def describe_decision_rule(metadata: RunMetadata) -> str:
    """Describe the positive class and threshold in `metadata`; "" unless there are two classes."""
    if metadata.positive_class is None:
        return ""
    text = f"The positive class is '{metadata.positive_class}'"
    if metadata.effective_threshold is not None:
        response = "probability" if metadata.default_threshold else "decision value"
        text += f", at a {response} threshold of {metadata.effective_threshold:.3g}"
    return f"{text}."


def find_moved_threshold(ranking: Ranking) -> Iterator[Finding]:
    """Report the jobs of `ranking` whose threshold `threshold=auto` tuned."""
    effects = {e: effect for e in ranking.entries if (effect := e.run.metadata.threshold_effect)}
    if not effects:
        return
    entry = max(effects, key=lambda entry: entry is ranking.recommended)
    effect = effects[entry]
    metadata = entry.run.metadata
    message = (
        f"The threshold of {entry.name} was tuned on held-out rows, from "
        f"{metadata.default_threshold:g} to {metadata.threshold:.3g}: its recall of "
        f"'{effect.rare_class}' goes from {effect.default_recall:.0%} to {effect.recall:.0%}, "
        f"at a false positive rate of {effect.false_positive_rate:.0%}."
    )
    if len(effects) > 1:
        message += f" Likewise for {format_count(len(effects) - 1, 'other job')}."
    yield Finding(
        "moved-threshold", ranking.dataset, message, metadata.threshold, undo=("threshold=null",)
    )


def find_miscalibration(ranking: Ranking) -> Iterator[Finding]:
    """Report that the selected job of `ranking` has miscalibrated probabilities."""
    entry = ranking.selected
    if entry is None or entry.is_dummy or entry.run.settings.get("calibrate"):
        return
    positive_class = entry.run.metadata.positive_class
    if error := entry.run.metadata.miscalibration:
        label = "its predicted class" if positive_class is None else f"'{positive_class}'"
        fraction = "" if error.row_fraction == 1 else f"{error.row_fraction:.0%} of "
        yield Finding(
            "miscalibrated",
            ranking.dataset,
            f"On {fraction}held-out rows, {entry.name} gives {label} a mean probability of "
            f"{error.mean_probability:.3g}, but the true rate is {error.observed_rate:.3g}.",
            error.mean_probability - error.observed_rate,
            Advice("To calibrate its probabilities:", ("calibrate=true",)),
        )
