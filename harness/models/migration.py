"""Converts a model of format 1 to format 2, without running its bytecode.

Format 1 pickled classes and functions by value, as bytecode of one Python version. Each of them is
replaced with the same definition compiled from source: the user's from the model's `code/`
directory, and harness's from `releases/`. That directory holds the `harness.estimators` package
of each release that wrote format 1, with a matching `interface.py`. It must never change.
"""

import inspect
import io
import linecache
import pickle
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NoReturn

import pandas as pd
from cloudpickle import cloudpickle

from harness.core.job import UserModule
from harness.models import functions
from harness.models.library_migration import MigratingBSpline, MigratingTree, migrate_estimator
from harness.models.serialization import Manifest, serialize_model, wrap_state
from harness.models.source_analysis import compile_all, is_self_contained
from harness.models.source_package import SourcePackage

RELEASES_DIRECTORY = Path(__file__).with_name("releases")


class MissingSourceError(Exception):
    """The model needs a class or function for which there is no source."""

    def __str__(self) -> str:
        return f"no source for {self.args[0]}"


def create_release_package(release: str, user_sources: Mapping[str, bytes]) -> SourcePackage:
    """Return the sources of a model that harness `release` wrote with the `user_sources`."""
    archive = (RELEASES_DIRECTORY / f"{release}.zip").read_bytes()
    sources = {**user_sources, **SourcePackage.from_archive(archive).files}
    sources[f"{functions.__name__.replace('.', '/')}.py"] = Path(functions.__file__).read_bytes()
    return SourcePackage.from_sources(sources)


def migrate_pickle(model_pickle: bytes, package: SourcePackage) -> bytes:
    """Return the format 1 `model_pickle` as a format 2 pickle that references `package`.

    Raises an exception if the result cannot be built, or cannot predict, in this environment.
    """
    with warnings.catch_warnings(action="ignore"):  # libraries warn about their older versions
        model = _MigratingUnpickler(model_pickle, package).load()
        state = serialize_model(model, visit=migrate_estimator)
        if function_names := Manifest.from_state(state).bytecode_functions:
            raise MissingSourceError(function_names[0])
        migrated_pickle = wrap_state(state, package.name, None, compress=True)
        interface = package.load_interface(migrated_pickle)
        empty_row = pd.DataFrame({column["name"]: [None] for column in interface.columns})
        with suppress(ValueError, TypeError):  # not every pipeline accepts missing values
            interface.pipeline.predict(empty_row)
    return migrated_pickle


class _Unresolved:
    """Replaces a definition without source. It is an error only if the model's state needs it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise MissingSourceError(self.name)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise MissingSourceError(self.name)


class _Discarded:
    """Replaces an annotation or a helper that has changed, and that the migrated model omits."""


@dataclass(frozen=True)
class _CodeLocation:
    """The fields of a pickled code object that identify its definition."""

    qualified_name: str
    first_line: int
    names: tuple[str, ...]
    free_variables: tuple[str, ...]

    @classmethod
    def from_arguments(cls, *arguments: Any) -> _CodeLocation:
        """Read the `arguments` of `CodeType`, which are the same in Python 3.11 to 3.15."""
        return cls(arguments[12], arguments[13], arguments[8], arguments[16])

    def find_code(self, codes: list[CodeType]) -> CodeType | None:
        """Return the only item of `codes` that has this name, or else is at this location."""
        matches = [
            code
            for code in codes
            if (code.co_qualname, code.co_freevars) == (self.qualified_name, self.free_variables)
        ]
        if len(matches) > 1:
            matches = [code for code in matches if code.co_firstlineno == self.first_line]
        if len(matches) > 1:  # lambdas on one line
            matches = [code for code in matches if code.co_names == self.names]
        return matches[0] if len(matches) == 1 else None


class _MigratingUnpickler(pickle.Unpickler):
    """Overrides the functions with which cloudpickle rebuilds classes and functions."""

    def __init__(self, model_pickle: bytes, package: SourcePackage) -> None:
        super().__init__(io.BytesIO(model_pickle))
        self.package = package
        self.imported_classes: list[type] = []

    def find_class(self, module_name: str, name: str) -> Any:
        if module_name.startswith("cloudpickle."):
            overrides = {
                "_builtin_type": self._get_builtin_type,
                "_make_skeleton_class": self._create_class,
                "_make_skeleton_enum": self._create_enum,
                "_class_setstate": self._set_class_state,
                "_make_function": self._create_function,
                "_function_setstate": self._set_function_state,
                "subimport": self.package.import_module,
                "dynamic_subimport": self._create_module,
            }
            if name in overrides:
                return overrides[name]
        match module_name, name:
            case "_pickle" | "pickle", "loads":  # a compressed model
                return lambda inner: _MigratingUnpickler(inner, self.package).load()
            case "sklearn.tree._tree", "Tree":
                return MigratingTree
            case "scipy.interpolate._bsplines", "BSpline":
                return MigratingBSpline
            case ("typing", "ForwardRef") | ("scipy._lib.array_api_compat.numpy._aliases", _):
                return _Discarded
            case "harness.execution.child", _:  # the loader of a module in version 0.2's workers
                return _Discarded
        try:
            return super().find_class(self.package.load().resolve_name(module_name), name)
        except AttributeError:  # removed from its library
            return _Unresolved(f"{module_name}.{name}")

    def _get_builtin_type(self, name: str) -> Any:
        if name == "CodeType":
            return _CodeLocation.from_arguments
        return cloudpickle._builtin_type(name)

    def _find_module(self, module_name: str) -> UserModule | None:
        """Return the package's source of `module_name`, with the filename that its code has."""
        stem = module_name.replace(".", "/")
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in self.package.files:
                return UserModule(f"{self.package.name}/{path}", self.package.files[path])
        return None

    def _import_bundled_module(self, module_name: str) -> Any:
        """Return the package's copy of `module_name`, or None if it has no importable one."""
        is_builtin = module_name.startswith("harness.")
        if self._find_module(module_name) and (
            is_builtin or is_self_contained(module_name, self._find_module)
        ):
            return self.package.import_module(module_name)
        return None

    def _create_module(self, module_name: str, attributes: dict[str, Any]) -> Any:
        if module := self._import_bundled_module(module_name):
            return module
        public_attributes = {name: value for name, value in attributes.items() if name[:2] != "__"}
        return cloudpickle.dynamic_subimport(module_name, public_attributes)

    def _import_class(self, module_name: str, name: str) -> type | None:
        module = self._import_bundled_module(module_name)
        candidate = getattr(module, name, None)
        if not (inspect.isclass(candidate) and candidate.__qualname__ == name):
            return None
        self.imported_classes.append(candidate)
        return candidate

    def _create_class(self, metaclass: type, name: str, bases: Any, namespace: Any, *_: Any) -> Any:
        return self._import_class(namespace.get("__module__", ""), name) or (
            cloudpickle._make_skeleton_class(metaclass, name, bases, namespace, None, None)
        )

    def _create_enum(
        self, bases: Any, name: str, qualified_name: str, members: Any, module_name: str, *_: Any
    ) -> Any:
        return self._import_class(module_name, qualified_name) or cloudpickle._make_skeleton_enum(
            bases, name, qualified_name, members, module_name, None, None
        )

    def _set_class_state(self, cls: type, state: Any) -> None:
        if cls not in self.imported_classes:
            cloudpickle._class_setstate(cls, state)

    def _create_function(self, location: _CodeLocation, namespace: Any, *arguments: Any) -> Any:
        module_name = namespace.get("__name__", "")
        source = self._find_module(module_name)
        module = self._import_bundled_module(module_name)
        if module_name.startswith("sklearn.") and (module := sys.modules.get(module_name)):
            # scikit-learn wraps methods of the user's classes, such as `transform`.
            path = inspect.getfile(module)
            source = UserModule(path, Path(path).read_bytes())
        code = source and location.find_code(compile_all(source.source, source.path))
        if not (source and code):
            return _Unresolved(f"{module_name}.{location.qualified_name}")
        if module:
            return FunctionType(code, vars(module), *arguments)
        lines = decode_source(source.source).splitlines(keepends=True)
        linecache.cache[source.path] = (len(source.source), None, lines, source.path)
        return functions.create_function(code, namespace, *arguments)

    def _set_function_state(self, function: Any, state: Any) -> None:
        if isinstance(function, FunctionType):
            attributes, slots = state
            if "__spec__" in function.__globals__:  # an imported module defines its own globals
                slots["__globals__"] = {}
            # cloudpickle would replace the `__builtins__` that redirect the module's imports.
            builtins = function.__globals__["__builtins__"]
            cloudpickle._function_setstate(function, (attributes, slots))
            function.__globals__["__builtins__"] = builtins
