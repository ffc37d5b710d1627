"""Imports the source files of one model without affecting any other module of the process.

A copy of this file is the `__init__.py` of each model's package, `harness_model_<digest>`. The
package holds unmodified sources: module `a.b` runs as `harness_model_<digest>.a.b`, and import
statements and pickled references that name `a.b` resolve to that copy. Only the standard library
may be imported here. `model.pkl` calls `load_state` by name.
"""

import builtins
import importlib
import importlib.resources
import io
import linecache
import pickle
import sys
import zlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType
from typing import Any


def load_state(compressed_state: bytes, bytecode_version: str | None) -> Any:
    """Unpickle `compressed_state` with the modules of this package.

    `bytecode_version` is the Python version of any bytecode in the state. Another version is
    rejected before unpickling, since running that bytecode could crash the interpreter.
    """
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if bytecode_version not in (None, python_version):
        raise RuntimeError(
            f"This model contains Python {bytecode_version} bytecode and cannot run on Python "
            f"{python_version}. Load it on Python {bytecode_version}."
        )
    return _Unpickler(io.BytesIO(zlib.decompress(compressed_state))).load()


def resolve_name(module_name: str) -> str:
    """Return the name under which this package imports `module_name`."""
    if module_name in _sources:
        return f"{__name__}.{module_name}"
    return module_name


class _Unpickler(pickle.Unpickler):
    def find_class(self, module_name: str, name: str) -> Any:
        return super().find_class(resolve_name(module_name), name)


class _Importer:
    """The finder and loader of this package's submodules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package_name, _, module_name = name.partition(".")
        if package_name != __name__ or module_name not in _sources:
            return None
        is_package = _sources[module_name][0].endswith("/__init__.py")
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        filename, source = _sources[module.__name__.partition(".")[2]]
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        vars(module).update(__file__=filename, __builtins__=_builtins)
        exec(compile(source, filename, "exec"), vars(module))


def _import_module(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> ModuleType:
    """The `__import__` function of this package's submodules."""
    if level or name not in _sources:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(resolve_name(name), fromlist=fromlist)
    if fromlist:
        return module
    return importlib.import_module(resolve_name(name.partition(".")[0]))


def _read_sources(directory: Any, path: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield the name, filename and source of each module in `directory`, located at `path`."""
    for entry in directory.iterdir():
        filename = f"{path}/{entry.name}"
        if entry.is_dir():
            yield from _read_sources(entry, filename)
        elif filename.endswith(".py"):
            parts = filename.removesuffix(".py").removesuffix("/__init__").split("/")
            yield ".".join(parts[1:]), (filename, decode_source(entry.read_bytes()))


_builtins = {**vars(builtins), "__import__": _import_module}
# Read eagerly, so that an import inside a method works after the model's files are deleted.
_sources: dict[str, tuple[str, str]] = {}
if __name__.startswith("harness_model_"):
    _sources.update(_read_sources(importlib.resources.files(__name__), __name__))
    del _sources[""]
    sys.meta_path.insert(0, _Importer())
