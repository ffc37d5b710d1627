"""Parse `algorithm=auto`: default algorithms for small tables, and a portfolio for the others."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal

from pydantic import Field

from harness.config.trees import Tree
from harness.core.dataset import Task
from harness.core.options import Options, parse_options
from harness.utils.extras import BOOSTERS, format_install_hint, is_installed

FALLBACK_BOOSTER = "gradient_boosting"


class Tier(Enum):
    DEFAULT = auto()  # on tables too small for the portfolio, and with the user's grid
    PORTFOLIO = auto()
    RESERVE = auto()  # only with a budget


@dataclass(frozen=True)
class PortfolioEntry:
    """One algorithm of `auto`, and the tables that it applies to."""

    algorithm: str
    tier: Tier
    tasks: tuple[Task, ...]
    parameters: Tree = field(default_factory=dict)
    preprocess: Tree = field(default_factory=dict)
    min_sizes: Mapping[str, float] = field(default_factory=dict)  # exclusive
    max_sizes: Mapping[str, float] = field(default_factory=dict)  # inclusive
    grid: Any = None  # unless the user selects another
    ranges: Tree = field(default_factory=dict)  # that a budget may tune in
    min_portfolio_rows: float = math.inf
    note: str = ""


class EntryOptions(Options):
    """An item of `_portfolio_` or `_reserve_`."""

    algorithm: str
    task: Literal["classification", "regression"] | None = None
    parameters: Tree = Field(default_factory=dict, alias="set")
    preprocess: Tree = Field(default_factory=dict)
    min_sizes: Tree = Field(default_factory=dict, alias="from")
    max_sizes: Tree = Field(default_factory=dict, alias="limits")


def list_portfolio_entries(node: Tree, has_budget: bool) -> list[PortfolioEntry]:
    """Return the entries of the `auto` config `node`, in the order of the file."""
    tasks_by_algorithm = defaultdict(list)
    for task, names in node["_line_up_"].items():
        for name in names:
            tasks_by_algorithm[name].append(Task(task))
    entries = [
        PortfolioEntry(name, Tier.DEFAULT, tuple(tasks))
        for name, tasks in tasks_by_algorithm.items()
    ]
    entries += [_parse_entry(item, Tier.PORTFOLIO) for item in node.get("_portfolio_", ())]
    min_portfolio_rows = node.get("_portfolio_from_rows_", 0)
    if has_budget:
        entries += [_parse_entry(item, Tier.RESERVE) for item in node.get("_reserve_", ())]
        min_portfolio_rows = 0
    if "_portfolio_" not in node:
        min_portfolio_rows = math.inf
    return [
        replace(
            entry,
            max_sizes=node.get("_limits_", {}).get(entry.algorithm, {}) | entry.max_sizes,
            grid=node.get("_grid_", {}).get(entry.algorithm),
            ranges=node.get("_tuning_", {}).get(entry.algorithm, {}),
            min_portfolio_rows=min_portfolio_rows,
        )
        for entry in _replace_missing_boosters(entries)
    ]


def _parse_entry(item: Any, tier: Tier) -> PortfolioEntry:
    if not isinstance(item, dict):
        item = {"algorithm": item}
    options = parse_options(EntryOptions, item, f"auto._{tier.name.lower()}_.")
    tasks = tuple(task for task in Task if task.is_supervised and options.task in (task, None))
    return PortfolioEntry(tier=tier, tasks=tasks, **options.model_dump(exclude={"task"}))


def _replace_missing_boosters(entries: list[PortfolioEntry]) -> list[PortfolioEntry]:
    algorithms = {entry.algorithm for entry in entries}
    missing = [name for name in BOOSTERS if name in algorithms and not is_installed(name)]
    if not missing:
        return entries
    note = (
        f"auto uses scikit-learn's {FALLBACK_BOOSTER} instead of {', '.join(missing)}. "
        f"They are in the 'boosters' extra. {format_install_hint('boosters', missing)}"
    )
    return [
        replace(entry, algorithm=FALLBACK_BOOSTER, parameters={}, note=note)
        if entry.algorithm in missing
        else entry
        for entry in entries
    ]
