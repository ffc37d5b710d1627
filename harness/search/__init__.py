"""Searches, which select the jobs and folds to fit, and their registry."""

from collections.abc import Callable, Sequence

from harness.analysis.settings import group_by
from harness.jobs.registry import get_job_kind
from harness.jobs.sweep_plan import SweepPlan
from harness.search.base import FitRequest, Search
from harness.search.budget import Budget
from harness.search.grid import GridSearch
from harness.search.portfolio import PortfolioSearch
from harness.search.racing import RacingSearch

# Creates the searches of one type for a plan, a budget and a worker count.
type SearchFactory = Callable[[SweepPlan, Budget, int], Sequence[Search]]


def _create_portfolios(plan: SweepPlan, budget: Budget, worker_count: int) -> list[Search]:
    candidates_by_key = group_by(plan.plan.candidates, lambda candidate: candidate.job.data_key)
    return [
        PortfolioSearch(
            candidates, plan.split_data[key], budget, worker_count, len(candidates_by_key)
        )
        for key, candidates in candidates_by_key.items()
    ]


def _create_grids(plan: SweepPlan, budget: Budget, worker_count: int) -> list[Search]:
    portfolio_jobs = {candidate.job for candidate in plan.plan.candidates}
    jobs = [job for job in plan.plan.jobs if job not in portfolio_jobs]
    jobs = [job for job in jobs if not get_job_kind(job).is_deferred]
    requests_by_key = group_by(map(FitRequest, jobs), lambda request: request.job.data_key)
    return [GridSearch(requests, key) for key, requests in requests_by_key.items()]


def _create_studies(plan: SweepPlan, budget: Budget, worker_count: int) -> Sequence[Search]:
    if not plan.plan.searches:
        return []
    from harness.search.optuna import create_studies  # Optuna is an optional dependency

    return create_studies(plan.plan.searches, plan.options.trials or 0)


SEARCH_FACTORIES: tuple[SearchFactory, ...] = (_create_portfolios, _create_grids, _create_studies)


def create_searches(plan: SweepPlan, budget: Budget, worker_count: int) -> list[Search]:
    """Return the searches of `plan`, which share `budget` and `worker_count` workers.

    With `search.race`, a `RacingSearch` wraps each search that is not eager.
    """
    searches = [s for factory in SEARCH_FACTORIES for s in factory(plan, budget, worker_count)]
    if not plan.options.race:
        return searches
    raced_keys = {search.data_key for search in searches if not search.is_eager}
    # A comparison across datasets needs each algorithm's best job on each of them.
    by_algorithm = sum(bool(plan.split_data[key].splits.folds) for key in raced_keys) > 1
    return [
        search
        if search.is_eager
        else RacingSearch(search, plan.split_data[search.data_key], by_algorithm)
        for search in searches
    ]
