"""Run tasks in worker processes, locally or on Dask. A hang or a crash fails only its own task."""

from collections.abc import Mapping
from typing import Any

from harness.executors.base import Executor
from harness.utils.extras import require_extra


def open_executor(config: Mapping[str, Any], preload: tuple[str, ...]) -> Executor:
    """Open the executor that `config` selects. Its workers import the modules in `preload`."""
    # Deferred: workers import this package, and must not import pydantic.
    from harness.executors.options import parse_executor_options

    options = parse_executor_options(config)
    if options.name == "local":
        from harness.executors.local import LocalExecutor

        return LocalExecutor(options, preload)

    require_extra("dask", "executor=dask")
    from harness.executors.dask import DaskExecutor

    return DaskExecutor(options, preload)


def check_executor(config: Mapping[str, Any]) -> None:
    """Raise `InputError` if `config` is invalid or its cluster is unreachable. Start no worker."""
    from harness.executors.options import parse_executor_options

    if parse_executor_options(config).name != "local":
        open_executor(config, ()).close()
