"""The `executor` config keys."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from harness.core.errors import InputError, suggest_choice
from harness.core.options import Options, parse_options

EXECUTOR_NAMES = ("local", "dask")
MIN_TIMEOUT_SECONDS = 0.001
MAX_TIMEOUT_SECONDS = 365 * 24 * 3600


class ExecutorOptions(Options):
    name: str = "local"
    workers: int | None = Field(
        default=None, gt=0, description="a positive integer, or null for all cores"
    )
    timeout: float | None = Field(
        default=None,
        ge=MIN_TIMEOUT_SECONDS,
        le=MAX_TIMEOUT_SECONDS,
        description="a number of seconds between 0.001 and a year, or null for no limit",
    )
    address: str | None = Field(
        default=None, min_length=1, description="an address such as tcp://HOST:8786"
    )


def parse_executor_options(config: Mapping[str, Any]) -> ExecutorOptions:
    """Validate `config`, the `executor` node of a sweep's config. A null value counts as absent."""
    values = {key: value for key, value in config.items() if value is not None}
    options = parse_options(ExecutorOptions, values, "executor.")
    if options.name not in EXECUTOR_NAMES:
        hint = suggest_choice(options.name, EXECUTOR_NAMES)
        raise InputError(f"There is no executor '{options.name}'. {hint}", code="unknown-executor")
    if options.address and options.name == "local":
        raise InputError(
            "executor=local has no key 'address'. Add executor=dask.", code="unknown-key"
        )
    return options
