"""The `check.*` options: tolerances for a drop in score, and absolute limits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, FiniteFloat, PlainValidator, field_validator

from harness.core.errors import InputError, suggest_choice
from harness.core.options import Options, parse_options
from harness.gate.baseline import COST_METRICS, JobScores

MAX_SEEDS = 100
PERCENTAGE_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+) ?%")
AMOUNT_DESCRIPTION = "a non-negative number or a percentage such as 5%"


@dataclass(frozen=True)
class Amount:
    """An absolute amount or, if `is_relative`, a fraction of some reference value."""

    value: float
    is_relative: bool = False

    def resolve(self, reference: float) -> float:
        return self.value * abs(reference) if self.is_relative else self.value


def _parse_amount(value: Any) -> Amount:
    if isinstance(value, str) and (match := PERCENTAGE_PATTERN.fullmatch(value)):
        return Amount(float(match[1]) / 100, is_relative=True)
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError(f"must be {AMOUNT_DESCRIPTION}")
    return Amount(value)


OptionalAmount = Annotated[Amount, PlainValidator(_parse_amount)] | None


class Limits(Options):
    """The options under `check`."""

    tolerance: OptionalAmount = Field(
        default=None,
        description=f"{AMOUNT_DESCRIPTION} (check.tolerances sets one for each metric)",
    )
    # None excludes a metric from the comparison.
    tolerances: dict[str, OptionalAmount] = Field(default={})
    floors: dict[str, FiniteFloat] = Field(default={})
    max_gap: OptionalAmount = None
    max_fit_seconds: OptionalAmount = None
    max_model_bytes: OptionalAmount = None
    seeds: int | None = Field(
        default=None, ge=1, le=MAX_SEEDS, description=f"an integer from 1 to {MAX_SEEDS}"
    )
    by: list[str] = Field(default=[], description="a list of columns, as in check.by=[region]")

    @field_validator("tolerances", mode="before")
    @classmethod
    def _replace_null(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("floors", mode="before")
    @classmethod
    def _drop_null_floors(cls, value: Any) -> Any:
        if isinstance(value, dict | None):
            return {metric: floor for metric, floor in (value or {}).items() if floor is not None}
        return value

    @field_validator("by", mode="before")
    @classmethod
    def _normalize_columns(cls, value: Any) -> Any:
        names = value if isinstance(value, list | None) else [value]
        return [str(name) if isinstance(name, int) else name for name in names or ()]

    @property
    def costs(self) -> dict[str, Amount]:
        """The limit for each of `COST_METRICS` that has one."""
        return {name: limit for name in COST_METRICS if (limit := getattr(self, f"max_{name}"))}

    def get_tolerance(self, metric: str, before: JobScores) -> float:
        """Return how much worse than in `before` the score of `metric` may be."""
        # The mean magnitude over folds is nonzero even if positive and negative scores cancel.
        scores = [s for s in before.folds.get(metric, [before.scores[metric]]) if s is not None]
        magnitude = sum(map(abs, scores)) / max(len(scores), 1)
        if tolerance := self.tolerances.get(metric) or self.tolerance:
            return tolerance.resolve(magnitude)
        return before.get_metric_info(metric).tolerance.compute_margin(magnitude)


def parse_limits(config: Any, metrics: Sequence[str], has_held_out_rows: bool) -> Limits:
    """Validate `config`, the value of `check`, for a sweep that is scored by `metrics`.

    `has_held_out_rows` is whether any job of the sweep has held-out rows.
    """
    limits = parse_options(Limits, {} if config is None else config, "check.")
    for key in ("max_gap", "by"):
        if getattr(limits, key) and not has_held_out_rows:
            raise InputError(
                f"check.{key} needs held-out rows, and no job of this sweep has any.",
                code="no-held-out-rows",
            )
    for key in ("floors", "tolerances"):
        for metric in getattr(limits, key):
            if metric not in metrics:
                raise InputError(
                    f"check.{key}.{metric}: no job is scored by '{metric}'. "
                    f"{suggest_choice(metric, metrics)}",
                    code="unknown-metric",
                )
    return limits
