"""Parse an app's overrides into axes. Values are formatted as Hydra's basic sweeper does."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import Glob, IntervalSweep, Override

from harness.config.overrides import (
    MAX_JOB_COUNT,
    Axis,
    Layer,
    create_nested_sweep_error,
    parse_hydra_override,
    parse_interval,
    require_values,
)
from harness.config.trees import get_root_key
from harness.jobs.app.hydra_private import IS_HYDRA_1_3
from harness.jobs.app.options import OPTION_KEYS


@dataclass(frozen=True, kw_only=True)
class AppAxis(Axis):
    """An axis whose `values` are whole overrides, such as "+lr=0.1"."""

    prefixed_key: str  # `key` with any + or ~
    is_group: bool

    @property
    def needs_composition(self) -> bool:
        return self.is_group or self.key.startswith(("hydra.", "hydra/"))

    @property
    def extreme_values(self) -> Sequence[Any]:
        """The bounds of an interval, or else all values."""
        return (self.interval.low, self.interval.high) if self.interval else self.values

    def format_override(self, value: Any) -> str:
        """Return the override for `value`, which is in `values` or in `interval`."""
        return value if isinstance(value, str) else f"{self.prefixed_key}={value!r}"


def replace_sweeps(overrides: Sequence[str]) -> list[str]:
    """Return `overrides` with a placeholder for each sweep, so that Hydra can look up the keys."""
    return [
        f"{override.get_key_element()}=x" if override.is_sweep_override() else text
        for text, override in zip(overrides, map(parse_hydra_override, overrides), strict=True)
    ]


def parse_axes(
    overrides: Sequence[str], groups: Mapping[str, Sequence[str]], adds_keys: bool
) -> list[AppAxis]:
    """Parse `overrides`, given the options of `groups`. With `adds_keys`, a new key needs no +."""
    axes = {}
    for text in overrides:
        override = parse_hydra_override(text)
        key = override.key_or_group
        prefixed_key = override.get_key_element()
        value = override.value()
        is_group = key in groups and not isinstance(value, dict)
        is_app_key = not override.is_hydra_override() and get_root_key(key) not in OPTION_KEYS
        if adds_keys and is_app_key and prefixed_key == key:
            prefixed_key = f"+{key}" if is_group else f"++{key}"
        values = []
        interval = None
        if isinstance(value, IntervalSweep):
            interval = parse_interval(text, value)
        elif override.is_delete() and value is None and not IS_HYDRA_1_3:
            values = [prefixed_key]  # since 1.4, `~key=null` deletes only a null value
        else:
            values = [f"{prefixed_key}={item}" for item in _list_values(text, override, groups)]
        axes[prefixed_key] = AppAxis(
            prefixed_key.lstrip("+~"),
            tuple(values),
            Layer.COMMAND,
            interval=interval,
            prefixed_key=prefixed_key,
            is_group=is_group,
        )
    return list(axes.values())


def _list_values(text: str, override: Override, groups: Mapping[str, Sequence[str]]) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    sweep = override.value()
    if isinstance(sweep, Glob):
        values = sweep.filter(list(groups.get(override.key_or_group, ())))
    else:
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOB_COUNT + 1))
    require_values(text, values)
    if any("Sweep(" in value for value in values):
        raise create_nested_sweep_error(text)
    return values
