"""Optional dependencies: whether they are installed, and how to install them."""

import importlib.util
import sys

from harness.core.errors import InputError

BOOSTERS = ("lightgbm", "xgboost", "catboost")  # the names of algorithms, and of their libraries
EXTRA_MODULES = {
    "boosters": BOOSTERS,
    "keras": ("keras", "tensorflow"),
    "dask": ("distributed",),
    "optuna": ("optuna",),
}
# The last Python version for which each module has a build, as in the markers of pyproject.toml.
MAX_PYTHON_VERSIONS = {"catboost": (3, 14), "keras": (3, 14), "tensorflow": (3, 14)}


def is_installed(module: str) -> bool:
    """Return whether the top-level `module` can be imported, without importing it."""
    return importlib.util.find_spec(module) is not None


def require_extra(extra: str, needed_by: str, only: str | None = None) -> None:
    """Raise `InputError` unless every module of `extra`, or just the module `only`, is installed.

    `needed_by` is the setting that the message names.
    """
    required_modules = [only] if only else EXTRA_MODULES[extra]
    missing_modules = [module for module in required_modules if not is_installed(module)]
    if missing_modules:
        hint = format_install_hint(extra, missing_modules)
        raise InputError(f"{needed_by} needs the '{extra}' extra. {hint}", code="missing-extra")


def format_install_hint(extra: str, missing_modules: list[str]) -> str:
    """Return the instructions that install `missing_modules`, which belong to `extra`."""
    command = f'pip install ".[{extra}]"'
    python_version = sys.version_info[:2]
    for module in reversed(missing_modules):
        major, minor = MAX_PYTHON_VERSIONS.get(module, python_version)
        if python_version > (major, minor):
            return (
                f"{module} has no build for Python {python_version[0]}.{python_version[1]}. "
                f"With Python {major}.{minor}, in a checkout of harness, run: {command}"
            )
    return f"In a checkout of harness, run: {command}"
