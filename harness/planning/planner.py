"""The jobs and search spaces that planning produces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness.config.trees import Tree
from harness.core.job import Job
from harness.planning.grids import Grid


@dataclass(frozen=True, eq=False)
class PortfolioCandidate:
    """A job of `auto` that a budget may run and tune."""

    job: Job
    ranges: Tree  # the minimum and maximum of each tunable parameter
    create_variant: Callable[[Mapping[str, Any]], Job]  # takes new values for some parameters


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """One algorithm on one dataset, whose jobs are created as Optuna samples them."""

    axes: Grid
    fixed_values: Mapping[str, Any]
    create_job: partial[Job]  # takes `fixed_values`, and a value for each of `axes`
    example_job: Job


@dataclass(frozen=True, eq=False)
class Plan:
    jobs: tuple[Job, ...] = ()
    searches: tuple[SearchSpace, ...] = ()
    skipped_counts: Mapping[str, int] = field(default_factory=dict)  # of jobs, by reason
    algorithms_by_parameter: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # Only with a budget: the jobs of `auto` including its reserve, and a dummy for each dataset.
    candidates: tuple[PortfolioCandidate, ...] = ()
    fallbacks: tuple[Job, ...] = ()
