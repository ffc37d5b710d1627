"""Plans a tabular sweep for `harness check`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from harness.config.request import Request
from harness.core.errors import InputError
from harness.core.job import Job
from harness.gate.limits import Limits, parse_limits
from harness.jobs.base import JobKind
from harness.jobs.sweep_plan import SweepPlan
from harness.metrics.registry import list_task_metrics

# With one seed, a network's score still depends on the processor that trained it.
KERAS_SEED_COUNT = 3


@contextmanager
def plan_tabular_check(
    kind: JobKind[Any, Any], request: Request, frames: Mapping[str, Any]
) -> Iterator[tuple[SweepPlan, Limits]]:
    """Plan `request` with `kind`, repeating each job for every seed that the check averages."""
    # Racing and budgets would leave jobs without a score.
    request = replace(request, overrides=(*request.overrides, "search.race=false", "budget=null"))
    with kind.plan_jobs(request, frames) as plan:
        limits = _parse_plan_limits(plan)
        seeds = {job.settings["seed"] for job in plan.example_jobs}
        if len(seeds) > 1 and limits.seeds:
            raise InputError(
                "This sweep has several seeds already, so leave out check.seeds.",
                code="conflicting-seeds",
            )
        seed_count = max(_get_seed_count(job, limits) for job in plan.example_jobs)
        if len(seeds) > 1 or seed_count == 1:
            yield plan, limits
            return
    del plan  # frees its datasets before they are loaded again
    (first_seed,) = seeds
    request = replace(
        request,
        overrides=(*request.overrides, f"seed=range({first_seed},{first_seed + seed_count})"),
        settings={key: value for key, value in request.settings.items() if key != "seed"},
    )

    def is_required(job: Job) -> bool:
        return job.settings["seed"] < first_seed + _get_seed_count(job, limits)

    with kind.plan_jobs(request, frames) as plan:
        jobs = tuple(filter(is_required, plan.jobs))
        searches = tuple(search for search in plan.plan.searches if is_required(search.example_job))
        yield replace(plan, plan=replace(plan.plan, jobs=jobs, searches=searches)), limits


def _get_seed_count(job: Job, limits: Limits) -> int:
    return limits.seeds or (KERAS_SEED_COUNT if "keras" in job.libraries else 1)


def _parse_plan_limits(plan: SweepPlan) -> Limits:
    metrics: list[str] = []
    has_held_out_rows = False
    for job in plan.example_jobs:
        data = plan.split_data[job.data_key]
        metrics += [job.metric.name, *list_task_metrics(job.task, len(data.dataset.classes))]
        has_held_out_rows |= data.splits.info.ranks_on.is_held_out
    limits = parse_limits(plan.options.check, list(dict.fromkeys(metrics)), has_held_out_rows)
    if "model_bytes" in limits.costs and plan.options.artifacts not in ("auto", "all"):
        raise InputError(
            "check.max_model_bytes needs artifacts=auto or all, which measure every model.",
            code="model-size-not-measured",
        )
    return limits
