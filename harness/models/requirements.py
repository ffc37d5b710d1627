"""The library versions that a model's `requirements.txt` pins."""

import importlib.metadata
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache

from harness.utils.extras import BOOSTERS
from harness.utils.imports import CORE_MODULES

KERAS_LIBRARIES = ("keras", "tensorflow")
# Modules that a job's libraries provide whenever a built-in estimator references them.
BUILTIN_DEPENDENCIES = {
    *CORE_MODULES,
    *BOOSTERS,
    "cloudpickle",
    "joblib",
    "pyarrow",
    "threadpoolctl",
}


def select_libraries(
    job_libraries: Mapping[str, str],
    referenced_names: Collection[str],
    imported_names: Iterable[str],
) -> tuple[tuple[str, str], ...]:
    """Return the name and version of each library that a model needs for prediction.

    `job_libraries` are those of its training. `referenced_names` are the modules in its state, and
    `imported_names` the installed top-level modules that the state or its sources import.
    """
    libraries = dict(job_libraries)
    # Planning cannot see the imports of a class that is defined in `__main__`.
    for name in set(imported_names) - {*BUILTIN_DEPENDENCIES, *KERAS_LIBRARIES, *libraries}:
        for library in _find_distributions().get(name, ()):
            libraries.setdefault(library, importlib.metadata.version(library))
    if all(map(_is_builtin, referenced_names)):  # the built-in network predicts with NumPy
        for library in KERAS_LIBRARIES:
            libraries.pop(library, None)
    return tuple(sorted(libraries.items()))


def pin_installed_versions(requirements: Iterable[str]) -> list[str]:
    """Return `requirements`, with the installed version of each library that is installed."""
    pins = []
    for requirement in requirements:
        library, _, version = requirement.partition("==")
        with suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version(library)
        pins.append(f"{library}=={version}")
    return pins


def _is_builtin(module_name: str) -> bool:
    top_level_name = module_name.partition(".")[0]
    return top_level_name in BUILTIN_DEPENDENCIES or top_level_name in sys.stdlib_module_names


_find_distributions = cache(importlib.metadata.packages_distributions)
