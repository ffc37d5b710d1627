"""Record which libraries an app imports, so that a worker imports them once for all its jobs."""

import gc
import importlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from harness.utils.imports import is_user_module

Import = tuple[str, dict[str, str]]  # a module, and the environment variables set before its import
_attempted_names: set[str] = set()


class ImportRecorder:
    """A meta path finder that installs itself, records each import, and finds nothing."""

    def __init__(self) -> None:
        self._initial_environment = dict(os.environ)
        self._changed_variables: dict[str, str] = {}
        self._imports: list[Import] = []
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if "." not in name:
            self._changed_variables = dict(os.environ.items() - self._initial_environment.items())
        self._imports.append((name, self._changed_variables))

    def list_library_imports(self) -> list[Import]:
        """Return the successful imports of installed modules, in order."""
        return [
            (name, variables)
            for name, variables in self._imports
            if (spec := getattr(sys.modules.get(name), "__spec__", None))
            and not is_user_module(name, spec)
        ]


def preload_libraries(imports: Iterable[Import]) -> None:
    """Repeat `imports` with their environments, which hold variables such as KERAS_BACKEND."""
    pending = [
        (name, variables)
        for name, variables in imports
        if name not in _attempted_names and name not in sys.modules
    ]
    if not pending:
        return
    original_environment = dict(os.environ)
    gc.disable()  # imports create many objects and no garbage
    for name, variables in pending:
        _attempted_names.add(name)
        os.environ.update(variables)
        with suppress(Exception):  # the job raises the same error, and reports it
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
    os.environ.clear()
    os.environ.update(original_environment)
