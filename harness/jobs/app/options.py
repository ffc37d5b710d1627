"""The options of harness in a sweep of an app. Their keys start with `KEY_PREFIX`."""

from collections.abc import Sequence

from pydantic import Field

from harness.config.catalog import Catalog
from harness.config.compose import read_yaml
from harness.config.overrides import Layer, parse_override
from harness.config.schema import SweepOptions, parse_sweep_options
from harness.config.trees import Tree, set_value
from harness.core.errors import InputError, suggest_choice
from harness.core.options import Options, parse_options
from harness.jobs.app import KEY_PREFIX

DEFAULT_CHOICES = {"executor": "local", "search": "grid"}
OPTION_KEYS = (
    *("metric", "direction", "name", "report", "budget", "check", "max_files_mb"),
    *DEFAULT_CHOICES,
)
DIRECTION_BY_NAME = {"min": "min", "minimize": "min", "max": "max", "maximize": "max"}


class AppOptions(Options):
    sweep: SweepOptions
    directions: dict[str, str]  # by metric; the key "" refers to the ranking metric
    has_search: bool  # whether the user set `search`
    metric: str = ""  # if empty, it is selected from the metrics of the app
    cores: int = Field(default=1, alias="executor.cores", gt=0, description="a positive integer")
    max_files_mb: float = Field(default=100, ge=0, le=2000, description="a number from 0 to 2000")


def parse_app_options(overrides: Sequence[str], default_name: str) -> AppOptions:
    """Parse those `overrides` that start with `KEY_PREFIX`."""
    catalog = Catalog.discover()
    values, directions = _parse_overrides(overrides, catalog)
    has_search = "search" in values
    choices = {group: str(values.pop(group, option)) for group, option in DEFAULT_CHOICES.items()}
    config = {group: read_yaml(catalog.get_option_path(group, choices[group])) for group in choices}
    for key, value in values.items():
        config = set_value(config, key, value)

    fields: Tree = {key: config[key] for key in ("metric", "max_files_mb") if key in config}
    fields["executor.cores"] = config["executor"].pop("cores", 1)
    sweep = parse_sweep_options(config, choices, default_name, prefix=KEY_PREFIX)
    if sweep.race:
        raise InputError(
            f"A race needs folds, and an app has none. Use {KEY_PREFIX}search=grid or optuna.",
            code="search-needs-folds",
        )
    fields |= {"sweep": sweep, "directions": directions, "has_search": has_search}
    return parse_options(AppOptions, fields, KEY_PREFIX)


def _parse_overrides(overrides: Sequence[str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    """Return the values that `overrides` set by dotted key, and the directions by metric."""
    values = {}
    directions = {}
    for override in overrides:
        if not override.startswith(KEY_PREFIX):
            continue
        text = override.removeprefix(KEY_PREFIX)
        key, _, value_text = text.partition("=")
        root, _, subkey = key.partition(".")
        if root not in OPTION_KEYS:
            hint = suggest_choice(KEY_PREFIX + key, [KEY_PREFIX + name for name in OPTION_KEYS])
            raise InputError(
                f"Unknown key {KEY_PREFIX}{key}. {hint} To set it in the app, write ++{override}",
                code="unknown-key",
            )
        if root == "direction":  # the name of a metric need not be a valid Hydra key
            if value_text != "null":
                directions[subkey] = parse_direction(value_text, KEY_PREFIX + key)
        elif key in ("metric", "name") and not value_text.startswith(("'", '"')):
            values[key] = value_text
        else:
            axis = parse_override(text, Layer.COMMAND, catalog)
            if axis.is_swept:
                raise InputError(
                    f"{KEY_PREFIX}{key} takes one value for the whole sweep.", code="not-sweepable"
                )
            values[key] = axis.values[0]
    return values, directions


def parse_direction(direction: object, key: str) -> str:
    """Return "min" or "max" for the value `direction` of the config key `key`."""
    if str(direction).lower() not in DIRECTION_BY_NAME:
        raise InputError(f"{key} must be min or max, got '{direction}'.", code="invalid-direction")
    return DIRECTION_BY_NAME[str(direction).lower()]
