"""Initialize the `multiprocessing` and joblib workers that an app starts without a fork.

Such a worker is a new interpreter. By default it would log to MLflow's default store, and call
the Hydra function of a script that has no `__main__` guard.
"""

import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.jobs.app.script import Script, import_in_child

MAIN_MODULE_KEYS = ("init_main_from_name", "init_main_from_path")
JOBLIB_SPAWN_MODULE = "joblib.externals.loky.backend.spawn"


@dataclass(frozen=True)
class _ChildInitializer:
    """Calls `_initialize_child` in the process that unpickles it."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _initialize_child, self.arguments


class _ImportHook:
    """A meta path finder that calls `callback` once the module `name` has been executed."""

    def __init__(self, name: str, callback: Callable[[], object]) -> None:
        self._name = name
        self._callback = callback

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != self._name:
            return None
        index = sys.meta_path.index(self)
        del sys.meta_path[index]
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(index, self)  # the caller may only be probing for the module
        exec_module = spec.loader.exec_module

        def exec_and_notify(module: Any) -> None:
            exec_module(module)
            self._callback()

        spec.loader.exec_module = exec_and_notify
        return spec


def install_child_initializer(script: Script, capture_directory: Path) -> None:
    """Make each new worker of this process import `script` and log to `capture_directory`."""

    def patch_module(name: str) -> None:
        module: Any = sys.modules[name]
        get_original_data = module.get_preparation_data

        def get_preparation_data(*args: Any, **kwargs: Any) -> dict[str, Any]:
            data = get_original_data(*args, **kwargs)
            data = {key: value for key, value in data.items() if key not in MAIN_MODULE_KEYS}
            # joblib pickles the main module's functions by value, so it imports no script.
            main_data = None if name == JOBLIB_SPAWN_MODULE else data
            return data | {"harness": _ChildInitializer((script, capture_directory, main_data))}

        module.get_preparation_data = get_preparation_data

    for name in (multiprocessing.spawn.__name__, JOBLIB_SPAWN_MODULE):
        _call_after_import(name, partial(patch_module, name))


def _initialize_child(script: Script, capture_directory: Path, main_data: Any) -> None:
    """Capture MLflow into `capture_directory`, and import `script` if `main_data` is given."""

    def start_capture() -> None:
        from harness.tracking.capture import capture_logging

        capture_logging(capture_directory, "")

    _call_after_import("mlflow", start_capture)  # a data loader may never import it
    install_child_initializer(script, capture_directory)
    if main_data is not None:
        multiprocessing.spawn.prepare(main_data)
        import_in_child(script)


def _call_after_import(name: str, callback: Callable[[], object]) -> None:
    """Call `callback` as soon as the module `name` is imported, which may be now."""
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _ImportHook(name, callback))
