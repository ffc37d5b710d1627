"""The sampling noise of a score, for comparing scores across a change of the data and its folds."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from harness.gate.baseline import JobScores

ALPHA = 0.02  # `benchmarks.gate --changes` measures the resulting false alarm rate.
BASELINE_ONLY_ALPHA_DIVISOR = 5


def compute_alpha(test_count: int) -> float:
    """Return the significance level for each of `test_count` jobs.

    Scores on the same rows are correlated, so Bonferroni's correction would be too conservative.
    """
    return ALPHA / math.sqrt(max(test_count, 1))


def compute_noise(metric: str, before: JobScores, after: JobScores, alpha: float) -> float | None:
    """Return the drop in `metric` that chance exceeds with probability `alpha`, if it is known."""
    old = _estimate_variance(before, metric)
    new = _estimate_variance(after, metric)
    if old is None or new is None:
        return compute_normal_noise(
            before.standard_errors.get(metric), after.standard_errors.get(metric), alpha
        )
    old_variance, old_dof = old
    new_variance, new_dof = new
    noise = stdtrit(old_dof + new_dof, 1 - alpha) * math.sqrt(old_variance + new_variance)
    if old_variance:
        # A regression can inflate the new variance and hide itself, so the old one sets a cap.
        quantile = stdtrit(old_dof, 1 - alpha / BASELINE_ONLY_ALPHA_DIVISOR)
        noise = min(noise, quantile * math.sqrt(2 * old_variance))
    return float(noise)


def compute_normal_noise(
    old_error: float | None, new_error: float | None, alpha: float
) -> float | None:
    """Return the noise at level `alpha` from two standard errors. One replaces a missing other."""
    errors = [error for error in (old_error, new_error) if error is not None]
    return float(ndtri(1 - alpha)) * math.hypot(errors[0], errors[-1]) if errors else None


def _estimate_variance(job: JobScores, metric: str) -> tuple[float, int] | None:
    """Return the variance of the mean of `metric` over folds, and its degrees of freedom."""
    scores = [score for score in job.folds.get(metric, ()) if score is not None]
    if len(scores) < 2:
        return None
    fold_count = len(scores) / (job.settings.get("split.repeats") or 1)  # Repeats add no rows.
    return float(np.var(scores, ddof=1)) / max(fold_count, 1), len(scores) - 1
