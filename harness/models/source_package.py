"""The source package of a model: the modules that its state references, and their imports."""

import hashlib
import importlib
import io
import pickle
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import TYPE_CHECKING, Self

from harness.core.job import UserModule
from harness.models.source_analysis import parse_imports
from harness.utils.files import write_files
from harness.utils.imports import CORE_MODULES, disable_bytecode, is_user_module

if TYPE_CHECKING:
    from harness.models.interface import ModelInterface

PACKAGE_PREFIX = "harness_model_"
INTERFACE_MODULE = "harness_interface"  # the name of interface.py in every package
INIT_FILE = "__init__.py"
_NEVER_BUNDLED = sys.stdlib_module_names | CORE_MODULES | {"__main__"}
_DIRECTORY = Path(__file__).parent
_IMPORT_LOCK = threading.RLock()


@dataclass(frozen=True)
class SourcePackage:
    """An importable package, named after the digest of its contents.

    Attributes:
        files: The source files, by path relative to the package directory.
    """

    files: Mapping[str, bytes]

    @classmethod
    def from_sources(cls, sources: Mapping[str, bytes]) -> Self:
        """Add the importer, and any missing `__init__.py`, to `sources`."""
        directories = {parent for path in sources for parent in PurePosixPath(path).parents}
        init_files = {(directory / INIT_FILE).as_posix(): b"" for directory in directories}
        importer = (_DIRECTORY / "importer.py").read_bytes()
        return cls(dict(sorted({**init_files, **sources, INIT_FILE: importer}.items())))

    @classmethod
    def from_archive(cls, archive: bytes) -> Self:
        """Read `archive`, a ZIP file with one top-level directory."""
        with zipfile.ZipFile(io.BytesIO(archive)) as reader:
            return cls({path.partition("/")[2]: reader.read(path) for path in reader.namelist()})

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(repr(sorted(self.files.items())).encode())
        return PACKAGE_PREFIX + digest.hexdigest()[:16]

    @cached_property
    def archive(self) -> bytes:
        """A reproducible ZIP file from which Python can import the package."""
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as writer:
            for path, source in self.files.items():
                entry = zipfile.ZipInfo(f"{self.name}/{path}")
                writer.writestr(entry, source, zipfile.ZIP_DEFLATED)
        return stream.getvalue()

    def load(self) -> ModuleType:
        """Import the package. It reads its files at once, so none remain on disk."""
        with _IMPORT_LOCK:
            if self.name not in sys.modules:
                try:
                    self._execute()
                except BaseException:
                    sys.modules.pop(self.name, None)
                    raise
            return sys.modules[self.name]

    def _execute(self) -> None:
        with tempfile.TemporaryDirectory() as directory, disable_bytecode():
            write_files(Path(directory, self.name), self.files)
            spec = PathFinder.find_spec(self.name, [directory])
            assert spec and spec.loader
            sys.modules[self.name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[self.name])

    def load_interface(self, model_pickle: bytes) -> ModelInterface:
        """Load `model_pickle`, which references this package."""
        interface_class = self.import_module(INTERFACE_MODULE).ModelInterface
        return interface_class(pickle.loads(model_pickle))

    def import_module(self, module_name: str) -> ModuleType:
        """Import the package's copy of `module_name`, or else the installed module."""
        return importlib.import_module(self.load().resolve_name(module_name))


def collect_sources(
    module_names: Iterable[str], user_modules: Mapping[str, UserModule]
) -> tuple[SourcePackage, frozenset[str]]:
    """Follow imports from `module_names` through the code of harness and of the user.

    `user_modules` take precedence over files, which may have changed since the sweep started.
    Returns the package, and the top-level names of the other modules that it imports.
    """
    interface_source = (_DIRECTORY / "interface.py").read_bytes()
    sources = {f"{INTERFACE_MODULE}.py": interface_source}
    pending_names = [*module_names, *parse_imports(interface_source, "")]
    visited_names = set()
    while pending_names:
        name = pending_names.pop()
        if name in visited_names:
            continue
        visited_names.add(name)
        parent_name = name.rpartition(".")[0]
        if parent_name not in ("", "harness"):  # the top-level package only exports the verbs
            pending_names.append(parent_name)
        if module := user_modules.get(name) or _find_module(name):
            sources[module.get_relative_path(name)] = module.source
            pending_names += parse_imports(module.source, module.get_package(name))
    top_level_names = frozenset(name.partition(".")[0] for name in visited_names)
    bundled_names = {path.removesuffix(".py").partition("/")[0] for path in sources}
    package = _create_package(tuple(sorted(sources.items())))
    return package, top_level_names - bundled_names - _NEVER_BUNDLED


def _find_module(name: str) -> UserModule | None:
    """Read the module `name` without importing it, unless it belongs to an installed library."""
    top_level_name, *submodule_names = name.split(".")
    if top_level_name == "harness":
        return _find_harness_module(tuple(submodule_names))
    if top_level_name in _NEVER_BUNDLED:
        return None
    try:
        spec = find_spec(top_level_name)
    except ValueError:  # the module was created at run time
        return None
    if not is_user_module(top_level_name, spec):
        return None
    assert spec is not None
    roots = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    return _read_module(Path(root, *submodule_names) for root in roots)


@lru_cache(maxsize=1024)
def _find_harness_module(submodule_names: tuple[str, ...]) -> UserModule | None:
    return _read_module([_DIRECTORY.parent.joinpath(*submodule_names)])


def _read_module(stems: Iterable[Path]) -> UserModule | None:
    """Read the first of `stems`, paths without a suffix, that is a package or a module."""
    for stem in stems:
        for path in (stem / INIT_FILE, Path(f"{stem}.py")):
            if path.is_file():
                return UserModule(str(path), path.read_bytes())
    return None


@lru_cache(maxsize=32)
def _create_package(sources: tuple[tuple[str, bytes], ...]) -> SourcePackage:
    """Return one instance for equal `sources`, so that a sweep compresses them once."""
    return SourcePackage.from_sources(dict(sources))
