"""The options that apply to a whole sweep, rather than to each job."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.config.trees import Tree
from harness.core.errors import InputError
from harness.core.job import SelectionRule
from harness.core.options import Options, parse_options

MAX_NAME_LENGTH = 250
SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


class SearchOptions(Options):
    trials: int | None = Field(default=None, gt=0, description="a positive integer")
    ranges: Tree | None = None
    race: bool = Field(default=False, description="true or false")

    @model_validator(mode="after")
    def validate_trials(self) -> Self:
        if self.ranges is not None and self.trials is None:
            raise InputError("search.ranges needs a positive search.trials.", code="missing-key")
        if self.ranges is None and self.trials is not None:
            overrides = "search=optuna search.race=true" if self.race else "search=optuna"
            raise InputError(f"search.trials needs {overrides}.", code="needs-optuna")
        return self


class SweepOptions(Options):
    name: str = Field(
        pattern=r"\S",
        max_length=MAX_NAME_LENGTH,
        description=(
            f"a string of 1 to {MAX_NAME_LENGTH} characters (quote brackets, as in \"name='[a]'\")"
        ),
    )
    experiment: str | None = None  # the name of the experiment file
    artifacts: Literal["auto", "all", "best", "none"] = "none"
    plots: tuple[str, ...] = ()
    report: bool = Field(default=False, description="true or false")
    recommend: SelectionRule = Field(default=SelectionRule.BEST, strict=False)
    executor: Tree  # validated by `parse_executor_options`
    search: SearchOptions
    check: Any = Field(default_factory=dict)  # validated by `check`, which knows the metrics
    budget: float | None = Field(
        default=None, gt=0, description="a positive duration, such as 30, 5m or 2h"
    )

    @property
    def trials(self) -> int | None:
        """The number of trials in each search, or None for a grid."""
        return self.search.trials

    @property
    def race(self) -> bool:
        return self.search.race

    @field_validator("name", mode="before")
    @classmethod
    def convert_name(cls, name: Any) -> Any:
        return name if isinstance(name, list | dict) else str(name)

    @field_validator("plots", mode="before")
    @classmethod
    def convert_plots(cls, plots: Any) -> tuple[str, ...]:
        if not isinstance(plots, list):
            plots = [plots]
        return tuple(str(plot) for plot in plots if plot not in (None, "none"))

    @field_validator("budget", mode="before")
    @classmethod
    def parse_budget(cls, budget: Any) -> float:
        """Convert the duration `budget` to seconds."""
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smh]?)", str(budget))
        if match is None:
            raise ValueError(budget)
        return float(match[1]) * SECONDS_BY_UNIT[match[2]]


SWEEP_KEYS = tuple(key for key in SweepOptions.model_fields if key != "experiment")


def parse_sweep_options(
    config: Tree,
    choices: Mapping[str, str],
    default_name: str,
    experiment: str | None = None,
    prefix: str = "",
) -> SweepOptions:
    """Validate the `SWEEP_KEYS` of `config`, whose groups have `choices`. Null means the default.

    The user writes `prefix` before each key.
    """
    values = {key: config[key] for key in SWEEP_KEYS if config.get(key) is not None}
    values["executor"] = {"name": choices["executor"], **config["executor"]}
    values["artifacts"] = values.get("artifacts") or "none"
    defaults = {"name": default_name, "experiment": experiment}
    return parse_options(SweepOptions, defaults | values, prefix)
