"""Divide tabular jobs into work items, and order them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched, zip_longest

from harness.analysis.settings import group_by
from harness.core.job import Job
from harness.core.work_item import Resources, WorkItem
from harness.fitting.shared_fits import get_sharing_key
from harness.jobs.cost_model import CostModel
from harness.jobs.tabular.fold_results import needs_folds
from harness.planning.job_factory import SplitData

TAIL_ITEMS_PER_WORKER = 4
BUDGET_SPLIT_COUNT = 8  # items per shared fit, since its slowest job may never finish


def list_work_items(
    parts_by_job: Mapping[Job, Sequence[int]],
    job_data: Mapping[str, SplitData],
    worker_count: int,
    has_timeout: bool,
) -> list[WorkItem]:
    """Implement `JobKind.list_work_items` for `parts_by_job`.

    An item is split by part where one of `worker_count` workers might otherwise be idle, unless
    `has_timeout` requires each job to stay in one item.
    """

    def get_data(item: WorkItem) -> SplitData:
        return job_data[item.jobs[0].data_key]

    items = []
    for item in _group_shared_fits(parts_by_job):
        items += _split_jobs(item, CostModel(get_data(item)).max_jobs_per_item)
    may_split = not has_timeout
    if any(job.budget_seconds for job in parts_by_job):
        items = _order_for_budget(items)
        # One very slow job must not occupy every worker.
        whole_count = sum(len(item.parts) == len(get_data(item).splits.parts) for item in items)
        may_split &= whole_count <= 1
    else:
        items = _order_for_throughput(items)

    tail_start = len(items) - TAIL_ITEMS_PER_WORKER * worker_count
    split_items = []
    for index, item in enumerate(items):
        if may_split and (index >= tail_start or CostModel(get_data(item)).is_large):
            # The final fit is the slowest part, so it goes first.
            split_items += [replace(item, parts=(part,)) for part in reversed(item.parts)]
        else:
            split_items.append(item)
    return [_add_scheduling_hints(item, get_data(item)) for item in split_items]


def list_imports(job: Job) -> tuple[str, ...]:
    """Return the modules that a worker imports before it starts to time `job`."""
    return tuple({"keras"} & job.libraries.keys())


def _group_shared_fits(parts_by_job: Mapping[Job, Sequence[int]]) -> list[WorkItem]:
    """Return items in which the jobs that can share a fit run together on their common parts."""
    parts_by_group: dict[tuple[Job, ...], list[int]] = {}
    for jobs in group_by(parts_by_job, get_sharing_key).values():
        for part in sorted({part for job in jobs for part in parts_by_job[job]}):
            group = tuple(job for job in jobs if part in parts_by_job[job])
            parts_by_group.setdefault(group, []).append(part)
    return [WorkItem(jobs, tuple(parts)) for jobs, parts in parts_by_group.items()]


def _add_scheduling_hints(item: WorkItem, data: SplitData) -> WorkItem:
    job = item.jobs[0]
    cost_model = CostModel(data)
    has_final_part = len(data.splits.folds) in item.parts
    reads_folds = has_final_part and any(needs_folds(job, data.splits) for job in item.jobs)
    cache_key = None
    if cost_model.is_large and len(item.parts) == 1:  # a worker caches few large parts
        cache_key = job.data_key, job.spec.preprocessing.key, item.parts
    return replace(
        item,
        reads_previous_results=reads_folds,
        cost_key=(job.data_key, job.algorithm, len(item.parts)),
        cache_key=cache_key,
        resources=Resources(memory_bytes=cost_model.estimate_memory_bytes(item)),
        imports=list_imports(job),
    )


def _split_jobs(item: WorkItem, max_job_count: int) -> list[WorkItem]:
    return [replace(item, jobs=jobs) for jobs in batched(item.jobs, max_job_count, strict=False)]


def _group_by_algorithm(items: Iterable[WorkItem]) -> Iterable[list[WorkItem]]:
    return group_by(items, lambda item: (item.jobs[0].data_key, item.jobs[0].algorithm)).values()


def _order_for_budget(items: list[WorkItem]) -> list[WorkItem]:
    """Interleave `items` by algorithm, simplest first, so that most algorithms get a result."""
    small_items = []
    for item in items:
        small_items += _split_jobs(item, math.ceil(len(item.jobs) / BUDGET_SPLIT_COUNT))
    groups = sorted(_group_by_algorithm(small_items), key=lambda g: g[0].jobs[0].complexity_rank)
    return [item for turn in zip_longest(*groups) for item in turn if item]


def _order_for_throughput(items: list[WorkItem]) -> list[WorkItem]:
    """Start with each algorithm's first and last of `items`, to fail early; then slowest first."""
    groups = sorted(_group_by_algorithm(items), key=lambda g: -g[0].jobs[0].complexity_rank)
    extremes = [item for g in groups for item in dict.fromkeys([g[-1], g[0]])]
    return extremes + [item for g in groups for item in reversed(g[1:-1])]
