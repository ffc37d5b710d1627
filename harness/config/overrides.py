"""Parse Hydra's override grammar, extended with `logspace` and `linspace`, into sweep axes."""

import itertools
import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import (
    ChoiceSweep,
    FloatRange,
    Glob,
    IntervalSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
    Sweep,
)
from hydra.errors import HydraException

from harness.config.catalog import LISTABLE_GROUPS, Catalog
from harness.config.compose import escape_interpolations
from harness.core.errors import InputError

MAX_JOB_COUNT = 200_000
MAX_NESTING_DEPTH = 30
# These keys take names, so a value that the grammar rejects is read literally.
NAME_KEY_PATTERN = re.compile(r"name|dataset\.(path|test|target|groups|time|weight|positive|sheet)")
BARE_WORD_PATTERN = re.compile(r"(?i)(?!(true|false|null|inf|nan)$)[a-z_]\w*", re.ASCII)


class Layer(IntEnum):
    """The source of an axis. For the same key, a higher layer overrides a lower one."""

    PRESET = 0
    EXPERIMENT = 1
    COMMAND = 2


@dataclass(frozen=True)
class Interval:
    low: int | float
    high: int | float
    log: bool


@dataclass(frozen=True)
class Axis:
    """The values of one config key in a sweep. An axis with an `interval` has no `values`."""

    key: str
    values: tuple[Any, ...]
    layer: Layer
    is_addition: bool = False
    is_deletion: bool = False
    interval: Interval | None = None

    @property
    def is_swept(self) -> bool:
        return len(self.values) != 1


class OverrideSyntaxError(InputError):
    """An override that Hydra's grammar rejects."""


def parse_override(text: str, layer: Layer, catalog: Catalog) -> Axis:
    """Parse the override `text` into an axis of `layer`. Globs match the options in `catalog`."""
    key, _, value_text = text.partition("=")
    try:
        override = parse_hydra_override(text)
    except OverrideSyntaxError:
        if NAME_KEY_PATTERN.fullmatch(key.lstrip("+")):
            return create_literal_axis(key, value_text, layer)
        raise
    if override.is_hydra_override() or override.package is not None:
        raise InputError(
            f"'{text}' configures Hydra itself, whose launchers and sweepers are not used. "
            "See executor= and search=.",
            code="hydra-override",
        )
    key = override.key_or_group
    value = override.value()
    is_addition = override.is_add() or override.is_force_add()
    if override.is_delete():
        return Axis(key, (None,), layer, is_deletion=True)
    if isinstance(value, IntervalSweep):
        return Axis(key, (), layer, is_addition, interval=parse_interval(text, value))
    values = _list_values(text, override, catalog)
    if key == "name" and len(values) == 1 and isinstance(values[0], int | float):
        values = (value_text.strip(),)  # name=1.10 differs from name=1.1
    require_values(text, values)
    return Axis(key, values, layer, is_addition)


def parse_yaml_axis(key: str, value: Any, layer: Layer, catalog: Catalog) -> Axis:
    """Parse `value` as an override if it is a string, as `hydra.sweeper.params` does."""
    if isinstance(value, str) and not key.startswith("~"):
        return parse_override(f"{key}={value}", layer, catalog)
    return create_literal_axis(key, value, layer)


def create_literal_axis(key: str, value: Any, layer: Layer) -> Axis:
    """Return the axis that sets `key`, which may start with + or ~, to the unparsed `value`."""
    return Axis(key.lstrip("+~"), (value,), layer, key.startswith("+"), key.startswith("~"))


def parse_hydra_override(text: str) -> Override:
    """Parse `text` with Hydra's parser. A `range` in the result has a nonzero step."""
    key, separator, _ = text.partition("=")
    if not separator and not key.startswith("~"):
        raise InputError(
            f"'{text}' is not an override. Write KEY=VALUE, as in dataset=wine.",
            code="invalid-override",
        )
    depths = itertools.accumulate((char in "[{(") - (char in "]})") for char in text)
    if max(depths) > MAX_NESTING_DEPTH:
        raise InputError(
            f"The value of {key} is nested more than {MAX_NESTING_DEPTH} levels deep.",
            code="nested-too-deeply",
        )
    try:
        override = _get_parser().parse_override(text)
    except HydraException as error:
        reason = " ".join(str(error).split())
        raise OverrideSyntaxError(
            f"Cannot parse '{text}': {reason}. Text with brackets or accents needs quotes inside "
            "the shell's quotes, as in \"dataset.drop=['size (cm)']\".",
            code="invalid-override",
        ) from None
    if getattr(override.value(), "step", None) == 0:
        raise InputError(f"'{text}' has a step of 0.", code="invalid-range")
    return override


def parse_interval(text: str, sweep: IntervalSweep) -> Interval:
    """Validate `sweep`, which is the value of the override `text`."""
    assert sweep.start is not None and sweep.end is not None
    is_log = "log" in sweep.tags
    if sweep.start >= sweep.end or (is_log and sweep.start <= 0):
        raise InputError(
            f"'{text}' needs a start that is below its end, and positive on a log scale.",
            code="invalid-range",
        )
    return Interval(sweep.start, sweep.end, is_log)


def require_values(text: str, values: Any) -> None:
    """Reject the override `text` if it expands to no `values`."""
    if not values:
        raise InputError(
            f"'{text}' has no values, so the sweep is empty. A range excludes its end.",
            code="empty-sweep",
        )


def create_nested_sweep_error(text: str) -> InputError:
    return InputError(
        f"'{text}' has a sweep inside a list. Write out its values instead.", code="nested-sweep"
    )


def format_override_value(value: Any) -> str | None:
    """Format `value` in the override grammar, or return None if the grammar cannot express it.

    >>> print(format_override_value([1, 1.0, None, "a, b"]))
    [1,1.0,null,"a, b"]
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return "null"
    if type(value) in (bool, int, float):
        return repr(value).lower()
    if isinstance(value, str):
        if BARE_WORD_PATTERN.fullmatch(value):
            return value
        return QuotedString(escape_interpolations(value), Quote.double).with_quotes()
    if isinstance(value, list | tuple):
        items = [format_override_value(item) for item in value]
        if None not in items:
            return f"[{','.join(map(str, items))}]"
    return None


def _list_values(text: str, override: Override, catalog: Catalog) -> tuple[Any, ...]:
    value = override.value()
    if isinstance(value, Glob):
        if override.key_or_group not in LISTABLE_GROUPS:
            raise InputError(
                f"'{text}': glob applies only to a config group, such as dataset.",
                code="invalid-override",
            )
        return tuple(value.filter(list(catalog.list_options(override.key_or_group))))
    if isinstance(value, RangeSweep):
        steps: range | FloatRange = value.range()
        values = tuple(itertools.islice(steps, MAX_JOB_COUNT + 1))
        _validate_value_count(text, len(values))
        return values
    if isinstance(value, ChoiceSweep):
        return tuple(_unquote_value(text, choice) for choice in value.list)
    return (_unquote_value(text, value),)


def _unquote_value(text: str, value: Any) -> Any:
    if isinstance(value, Sweep | Glob):
        raise create_nested_sweep_error(text)
    if isinstance(value, list):
        return [_unquote_value(text, item) for item in value]
    if isinstance(value, dict):
        return {key: _unquote_value(text, item) for key, item in value.items()}
    if isinstance(value, QuotedString):
        return value.text
    return value


def _validate_value_count(text: str, count: int) -> None:
    if count > MAX_JOB_COUNT:
        raise InputError(
            f"'{text}' has too many values: a sweep has at most {MAX_JOB_COUNT:,} jobs.",
            code="too-many-jobs",
        )


@cache
def _get_parser() -> OverridesParser:
    functions = create_functions()

    def register_function(name: str) -> None:
        # Hydra validates the arguments against these annotations, which cannot be strings.
        def create_sweep(start: int | float, stop: int | float, n: int) -> ChoiceSweep:
            _validate_value_count(name, n)
            return ChoiceSweep(list=getattr(np, name)(start, stop, n).tolist())

        functions.register(name, create_sweep)

    register_function("logspace")
    register_function("linspace")
    return OverridesParser(functions)
