"""Pickles a model by reference, and records the modules that it references."""

import ast
import dis
import io
import json
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

import cloudpickle

from harness.core.job import UserModule
from harness.models import functions
from harness.models.source_analysis import (
    FUNCTION_DEPTH,
    extract_function_source,
    find_imports,
    is_self_contained,
)
from harness.utils.imports import is_user_module

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
COMPRESSION_LEVEL = 3


@dataclass(frozen=True)
class Manifest:
    """What a serialized model needs. It is the last line of the bytes, which pickle ignores."""

    module_names: list[str]
    bytecode_functions: list[str]  # the functions whose source was not available

    @classmethod
    def from_state(cls, state: bytes) -> Self:
        """Read the manifest of `state`, a result of `serialize_model`."""
        return cls(*json.loads(state[state.rindex(b"\n") :]))


def serialize_model(model: Any, visit: Callable[[Any], None] | None = None) -> bytes:
    """Return a pickle of `model` followed by its `Manifest`.

    `visit` is called with each object of a non-builtin type before that object is pickled.
    """
    stream = io.BytesIO()
    pickler = _ModelPickler(stream, visit)
    with pickler.cleanup:
        pickler.dump(model)
    manifest = [sorted(pickler.module_names), sorted(pickler.bytecode_functions)]
    stream.write(b"\n" + json.dumps(manifest).encode())
    return stream.getvalue()


def wrap_state(
    state: bytes, package_name: str, bytecode_version: str | None, *, compress: bool
) -> bytes:
    """Return a `model.pkl` that calls `package_name.load_state(state, bytecode_version)`.

    `compress` makes the file smaller, and slower to write and read.
    """
    payload = zlib.compress(state, COMPRESSION_LEVEL if compress else zlib.Z_NO_COMPRESSION)
    # Written as opcodes, since pickling the function itself would import the package.
    function = pickle.GLOBAL + f"{package_name}\nload_state\n".encode()
    arguments = pickle.dumps((payload, bytecode_version), protocol=4)
    return function + arguments.removesuffix(pickle.STOP) + pickle.REDUCE + pickle.STOP


def unwrap_state(model_pickle: bytes) -> bytes:
    """Return the state that `wrap_state` put in `model_pickle`."""
    arguments = model_pickle.split(b"\n", 2)[2].removesuffix(pickle.REDUCE + pickle.STOP)
    payload, _ = pickle.loads(arguments + pickle.STOP)
    return zlib.decompress(payload)


class _ModelPickler(cloudpickle.Pickler):
    """Pickles by reference where possible, and any other function as its source."""

    def __init__(self, stream: io.BytesIO, visit: Callable[[Any], None] | None) -> None:
        super().__init__(stream, protocol=5)
        self.visit = visit
        self.cleanup = ExitStack()
        self.importable_by_module: dict[str, bool] = {}
        self.module_names: set[str] = set()
        self.bytecode_functions: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if self.visit:
            self.visit(obj)
        if isinstance(obj, CodeType):
            return self._reduce_code(obj)
        if isinstance(obj, ModuleType):
            if obj.__name__ in sys.modules and self._is_importable(obj.__name__):
                self.module_names.add(obj.__name__)
                return functions.import_module, (obj.__name__,)
            attributes = {name: value for name, value in vars(obj).items() if name[:2] != "__"}
            return cloudpickle.cloudpickle.dynamic_subimport, (obj.__name__, attributes)
        if isinstance(obj, type | FunctionType):
            self._is_importable(obj.__module__ or "builtins")
        reduction = super().reducer_override(obj)
        if reduction is NotImplemented:
            if callable(obj):
                self.module_names.add(getattr(obj, "__module__", None) or "builtins")
            return reduction
        constructor, arguments, *remainder = reduction
        if isinstance(obj, FunctionType):
            self.module_names.add("__main__")  # marks code that is not a built-in estimator's
            # The path of the source file differs between machines.
            arguments[1].pop("__file__", None)
            return functions.create_function, arguments, *remainder
        if constructor.__name__.startswith("_make_skeleton"):
            # With cloudpickle's tracking id, loading would overwrite the original class.
            return constructor, (*arguments[:-2], None, arguments[-1]), *remainder
        return reduction

    def _is_importable(self, module_name: str) -> bool:
        """Return whether `module_name` can be imported away from the user's project.

        If not, its definitions are pickled by value, with the global variables that they read.
        """
        if module_name not in self.importable_by_module:
            is_importable = is_self_contained(module_name, _find_imported_module)
            self.importable_by_module[module_name] = is_importable
            if not is_importable and (module := sys.modules.get(module_name)):
                cloudpickle.register_pickle_by_value(module)
                self.cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return self.importable_by_module[module_name]

    def _reduce_code(self, code: CodeType) -> Any:
        source = extract_function_source(code)
        if source is None:
            self.bytecode_functions.add(code.co_qualname)
            self.module_names.update(_find_bytecode_imports(code))
            return NotImplemented
        self.module_names.update(find_imports(ast.parse(source), ""))
        return functions.compile_function, (source, code.co_qualname, FUNCTION_DEPTH)


def _find_imported_module(name: str) -> UserModule | None:
    """Return the source of the user's module `name`, if this process has imported it."""
    spec: Any = getattr(sys.modules.get(name), "__spec__", None)
    if is_user_module(name, spec) and isinstance(spec.loader, SourceFileLoader):
        with suppress(OSError):
            return UserModule(spec.origin, spec.loader.get_data(spec.origin))
    return None


def _find_bytecode_imports(code: CodeType) -> Iterator[str]:
    """Yield the names that may be modules imported by `code`."""
    module_name = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module_name = instruction.argval
            yield module_name
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module_name}.{instruction.argval}"
