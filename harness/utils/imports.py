"""Imports objects by dotted path, and distinguishes the user's modules from libraries."""

import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec
from typing import Any

from harness.core.errors import InputError

CORE_MODULES = {"builtins", "harness", "hydra", "numpy", "pandas", "scipy", "sklearn"}
STANDARD_LIBRARY_PATH = sysconfig.get_path("stdlib")

# Planning resolves a name for each job. The user's modules are not cached, since they may change.
_resolve_cached = cache(pkgutil.resolve_name)


def import_object(name: Any) -> Any:
    """Import the class, function or object with the dotted path `name`."""
    try:
        with disable_bytecode():
            if name.startswith("sklearn."):
                return _resolve_cached(name)
            return pkgutil.resolve_name(name)
    except Exception as error:  # The import executes the user's code.
        raise InputError(
            f"Cannot import '{name}': {type(error).__name__}: {error}. Name it as "
            "module.Name, with the module installed or in the working directory.",
            code="import-failed",
        ) from None


def inspect_parameters(target: Any) -> tuple[list[str], bool]:
    """Return the names of the parameters of `target`, and whether it accepts `**kwargs`."""
    try:
        parameters = inspect.signature(target).parameters.values()
    except TypeError, ValueError:  # A built-in or a non-callable: the call itself validates it.
        return [], True
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return names, any(p.kind is p.VAR_KEYWORD for p in parameters)


def is_user_module(name: str, spec: ModuleSpec | None) -> bool:
    """Return whether the module `name` with `spec` is neither installed nor in the stdlib."""
    if spec is None or name.partition(".")[0] in CORE_MODULES:
        return False
    paths = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return any(
        path
        and not path.startswith(STANDARD_LIBRARY_PATH)
        and "site-packages" not in path
        and "dist-packages" not in path
        for path in paths
    )


@contextmanager
def disable_bytecode() -> Iterator[None]:
    """Disable .pyc files, which go stale if an edit within a second preserves the source's size."""
    was_disabled = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = was_disabled
