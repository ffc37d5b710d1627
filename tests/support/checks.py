"""Runs the gate on synthetic runs, with a round trip of the baseline through JSON."""

from pathlib import Path

from harness.gate.baseline import build_baseline
from harness.gate.baseline_file import parse_baseline, serialize_baseline
from harness.gate.limits import parse_limits
from harness.gate.report import CheckResult
from harness.gate.rules import evaluate_gate
from harness.planning.fingerprint_changes import describe_changes

METRICS = ["accuracy", "balanced_accuracy", "roc_auc", "r2", "rmse"]


def run_gate(before, after, **options):
    """Check the runs `after` against a baseline of the runs `before`, with `check.*` `options`."""
    limits = parse_limits(options, METRICS, True)
    text = serialize_baseline(build_baseline(before), limits.costs)
    baseline = parse_baseline(text.encode(), "x.json")
    outcomes = evaluate_gate(baseline, build_baseline(after), limits, describe_changes)
    return CheckResult("x", Path("x.json"), ["experiment=x"], outcomes=outcomes)


def get_states(result):
    return {outcome.job.name.removeprefix("wine "): outcome.state for outcome in result.outcomes}
