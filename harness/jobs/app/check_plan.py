"""Plans an app sweep for `harness check`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from harness.config.request import Request
from harness.core.errors import InputError
from harness.gate.limits import Limits, parse_limits
from harness.jobs.base import JobKind
from harness.jobs.sweep_plan import SweepPlan


@contextmanager
def plan_app_check(kind: JobKind[Any, Any], request: Request) -> Iterator[tuple[SweepPlan, Limits]]:
    """Plan `request` with `kind` and without a budget, which would leave jobs without a score."""
    assert request.app is not None
    overrides = (*request.overrides, "harness.budget=null")
    request = replace(request, overrides=overrides, app=replace(request.app, is_check=True))
    with kind.plan_jobs(request, {}) as plan:
        # An app's metrics are unknown until it has run, so accept those that the limits name.
        config = plan.options.check
        values = config.values() if isinstance(config, dict) else ()
        metrics = [name for value in values if isinstance(value, dict) for name in value]
        yield plan, parse_app_limits(plan, ["METRIC", *metrics])


def parse_app_limits(plan: SweepPlan, metrics: Sequence[str]) -> Limits:
    """Parse the `check` options of `plan`, which may refer only to `metrics`."""
    limits = parse_limits(plan.options.check, list(dict.fromkeys(metrics)), True)
    if limits.by or "model_bytes" in limits.costs:
        key = "by" if limits.by else "max_model_bytes"
        raise InputError(f"check.{key} does not support --app runs.", code="app-run-unsupported")
    return limits
