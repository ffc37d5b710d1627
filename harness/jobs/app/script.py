"""Find an app's script, and execute it as Python would, up to the call of its Hydra function."""

import importlib.util
import os
import sys
import types
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, suggest_choice
from harness.jobs.app import hydra_private
from harness.jobs.app.hydra_private import MainCall

CHILD_MAIN_NAME = "__mp_main__"  # the name of the main module in a `multiprocessing` worker


@dataclass(frozen=True)
class Script:
    """A snapshot of an app's script, so that an edit during the sweep affects no job."""

    name: str  # the stem of the file, or the dotted name of the module
    path: str
    source: bytes
    is_module: bool
    function: str | None
    working_directory: str
    flags: tuple[str, ...]  # Hydra's flags, such as --config-name

    @property
    def package(self) -> str:
        if Path(self.path).stem == "__init__":
            return self.name
        return self.name.rpartition(".")[0] if self.is_module else ""

    @property
    def label(self) -> str:
        name = self.name.removesuffix(".__main__")
        return f"{name}:{self.function}" if self.function else name

    @property
    def directory(self) -> str:
        return str(Path(self.path).resolve().parent)


class _StopScript(BaseException):
    """Ends the script after the call of its Hydra function."""


def split_target(target: str) -> tuple[str, str | None]:
    """Split the `--app` argument `target` into the script or module, and the function."""
    location, _, function = target.rpartition(":")
    if location and function.isidentifier():
        return location, function
    return target, None


def find_script(target: str, working_directory: str, flags: tuple[str, ...]) -> Script:
    """Find `target`, such as `train.py` or `package.module:function`. This imports the package."""
    location, function = split_target(target)
    path = Path(working_directory, location)
    name = path.stem
    is_module = not path.is_file()
    if is_module:
        sys.path.insert(0, working_directory)
        spec = _find_module(location, is_main=function is None)
        if spec is None or not str(spec.origin).endswith(".py"):
            scripts = sorted(script.name for script in Path(working_directory).glob("*.py"))
            hint = suggest_choice(location, scripts) if scripts else "Pass a Python file's path."
            raise InputError(
                f"There is no script or module '{location}'. {hint}", code="unknown-app"
            )
        path = Path(str(spec.origin))
        name = spec.name
    return Script(name, str(path), path.read_bytes(), is_module, function, working_directory, flags)


def _find_module(name: str, is_main: bool) -> ModuleSpec | None:
    """Find the module `name`. With `is_main`, a package resolves to its `__main__` module."""
    if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
        return None
    try:
        spec = importlib.util.find_spec(name)
        if is_main and spec and spec.submodule_search_locations is not None:
            return importlib.util.find_spec(f"{name}.__main__")
        return spec
    except ModuleNotFoundError, ValueError:
        return None


def configure_process(script: Script) -> None:
    """Set the working directory and the import path that `python` would give `script`."""
    with suppress(OSError):  # the directory may not exist on a Dask worker
        os.chdir(script.working_directory)
    sys.path.insert(0, script.working_directory if script.is_module else script.directory)


def run_script[T](script: Script, arguments: Sequence[str], handler: Callable[[MainCall], T]) -> T:
    """Run `script` with `arguments`, and return the result of `handler` for its Hydra call."""
    results = []
    is_called = False

    def handle_call(main: MainCall) -> None:
        nonlocal is_called
        is_called = True
        results.append(handler(main))
        raise _StopScript

    sys.argv = [script.path, *script.flags, *arguments]
    with suppress(_StopScript), hydra_private.intercept_main(handle_call):
        namespace = vars(_execute_module(script, "__main__"))
        if not is_called:  # otherwise a bare `except` in the script caught `_StopScript`
            _find_entry_point(script, namespace)()
    return results[0]


def import_in_child(script: Script) -> None:
    """Execute `script` in a `multiprocessing` worker, up to any call of a Hydra function."""

    def stop_script(_: MainCall) -> None:
        raise _StopScript

    with suppress(_StopScript), hydra_private.intercept_main(stop_script):
        _execute_module(script, CHILD_MAIN_NAME)


def _execute_module(script: Script, main_name: str) -> types.ModuleType:
    """Execute `script` as the module `main_name`, or import it if it names a function."""
    if script.is_module and script.function:
        return importlib.import_module(script.name)
    module = types.ModuleType(script.name if script.function else main_name)
    module.__file__ = script.path
    module.__package__ = script.package
    if script.is_module:
        module.__spec__ = importlib.util.spec_from_file_location(script.name, script.path)
        if script.package and script.package != script.name:
            importlib.import_module(script.package)
    names = [script.name] if script.function else ["__main__", CHILD_MAIN_NAME]
    sys.modules.update(dict.fromkeys(names, module))
    exec(compile(script.source, script.path, "exec", dont_inherit=True), vars(module))
    return module


def _find_entry_point(script: Script, namespace: dict[str, Any]) -> Callable[[], Any]:
    """Return the Hydra function of `script`, given its global `namespace`."""
    main_names = [name for name, value in namespace.items() if hydra_private.is_main(value)]
    if script.function is None:
        if len(main_names) != 1:
            raise create_entry_point_error(script, main_names)
        return namespace[main_names[0]]
    function = namespace.get(script.function)
    if not callable(function):
        defined_names = [
            name
            for name, value in namespace.items()
            if getattr(value, "__module__", "") == namespace["__name__"]
        ]
        hint = suggest_choice(script.function, defined_names)
        raise InputError(
            f"{script.name} has no function '{script.function}'. {hint}", code="unknown-function"
        )
    return function if script.function in main_names else hydra_private.wrap_as_main(function)


def create_entry_point_error(script: Script, main_names: Sequence[str] = ()) -> InputError:
    """Return the error for a `script` whose `main_names` are not exactly one Hydra function."""
    target = script.name
    if not script.is_module:
        target = os.path.relpath(script.path, script.working_directory)
    problem = "several @hydra.main functions" if main_names else "no @hydra.main function"
    function = next(iter(main_names), "FUNCTION")
    return InputError(
        f"{target} has {problem}. Name the function that takes the config: "
        f"--app {target}:{function}",
        code="missing-entry-point",
    )
