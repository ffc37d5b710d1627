"""Find the code that a job depends on: the user's modules, and the libraries that they import."""

import ast
import hashlib
import importlib
import importlib.metadata
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from harness.core.job import UserModule
from harness.planning.versions import compute_package_digest, get_versions
from harness.utils.extras import BOOSTERS
from harness.utils.imports import CORE_MODULES, disable_bytecode, is_user_module

KERAS_LIBRARIES = {"keras", "tensorflow"}
DYNAMIC_IMPORT_FUNCTIONS = {"import_module", "__import__", "spec_from_file_location", "exec"}


@dataclass(frozen=True)
class UserCode:
    modules: dict[str, UserModule] = field(default_factory=dict)  # the user's, by name
    digests: dict[str, str] = field(default_factory=dict)  # of those modules
    versions: dict[str, str] = field(default_factory=dict)  # of libraries other than the core ones
    packages: dict[str, str] = field(default_factory=dict)  # digests of those libraries' files
    is_hashable: bool = True  # false if the fields may omit some code

    @property
    def fingerprint_inputs(self) -> dict[str, str]:
        return {
            **self.versions,
            **{f"code:{name}": digest for name, digest in self.digests.items()},
            **{f"package:{name}": digest for name, digest in self.packages.items()},
        }


@contextmanager
def import_from_projects(directories: Iterable[Path]) -> Iterator[None]:
    """Make `directories` importable. On exit, unload the user's modules, so edits take effect."""
    original_path = list(sys.path)
    original_modules = set(sys.modules)
    # Appended, so that a file named random.py shadows nothing.
    sys.path.extend(path for path in map(str, directories) if path not in original_path)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name in list_user_modules(set(sys.modules) - original_modules):
            del sys.modules[name]
            package, _, attribute = name.rpartition(".")
            if package in original_modules:  # `from package import module` would still find it
                with suppress(AttributeError, KeyError):
                    delattr(sys.modules[package], attribute)
        sys.path[:] = original_path


def list_user_modules(names: Iterable[str]) -> list[str]:
    """Return those `names` in `sys.modules` that are not installed libraries."""
    return [
        name for name in names if is_user_module(name, getattr(sys.modules[name], "__spec__", None))
    ]


def trace_imports(names: Iterable[str], version_only: Collection[str] = ()) -> UserCode:
    """Follow the import statements of the modules `names`, including those inside functions.

    The libraries in `version_only` are identified by their versions, and their files are not read.
    """
    modules = {}
    digests = {}
    library_modules = set()
    is_hashable = True
    visited = set()
    stack = list(names)
    while stack:
        name = stack.pop()
        if name in visited:
            continue
        visited.add(name)
        root = name.partition(".")[0]
        if root == "__main__":
            is_hashable = False
        elif root in CORE_MODULES or root in sys.stdlib_module_names or root in version_only:
            continue
        elif not is_user_module(root, _find_spec(root)):
            library_modules.add(root)
        elif (spec := _find_spec(name)) and spec.origin:
            source = Path(spec.origin).read_bytes()
            digests[name] = compute_source_digest(source)
            stack.append(name.rpartition(".")[0] or name)  # Python executes its package first
            if spec.origin.endswith(".py"):
                modules[name] = UserModule(spec.origin, source)
                imports, is_static = parse_imports(source, spec.parent or "")
                stack.extend(imports)
                is_hashable &= is_static

    library_modules |= {name for name in BOOSTERS if f"harness.estimators.{name}" in visited}
    distributions = _get_distributions() if library_modules else {}
    # A module that was copied into site-packages has no version and no list of files.
    is_hashable &= all(name in distributions or not _find_spec(name) for name in library_modules)
    libraries = {library for name in library_modules for library in distributions.get(name, ())}
    packages = {name: compute_package_digest(name) for name in sorted(libraries - KERAS_LIBRARIES)}
    if any(name.startswith("harness.estimators.keras") for name in visited):
        libraries |= KERAS_LIBRARIES
    libraries |= {name.partition(".")[0] for name in visited}.intersection(version_only)
    versions = get_versions(sorted(libraries))
    return UserCode(modules, dict(sorted(digests.items())), versions, packages, is_hashable)


def compute_module_digest(name: str, directories: Iterable[Path]) -> str | None:
    """Return the current digest of the module `name` in `directories`, without importing it."""
    root, *submodules = name.split(".")
    try:
        spec = find_spec(root) or PathFinder.find_spec(root, list(map(str, directories)))
    except ValueError:  # the module was created at run time
        return None
    if spec is None:
        return None
    paths = [Path(spec.origin or "")]
    if submodules:
        stems = [Path(location, *submodules) for location in spec.submodule_search_locations or ()]
        paths = [path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py"))]
    for path in paths:
        with suppress(OSError):
            return compute_source_digest(path.read_bytes())
    return None


def compute_source_digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def parse_imports(source: bytes, package: str) -> tuple[list[str], bool]:
    """Return the modules that `source` in `package` may import, and whether all are static."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return [], True  # the job that imports it reports the error
    names = []
    is_static = True
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call):
            is_static &= ast.unparse(node.func).rpartition(".")[2] not in DYNAMIC_IMPORT_FUNCTIONS
    return names, is_static


def _find_spec(name: str) -> ModuleSpec | None:
    try:
        with disable_bytecode():
            return find_spec(name)
    except Exception:  # `name` is an attribute of a module, or its package fails to import
        return None


def _get_distributions() -> Mapping[str, list[str]]:
    """Return the distributions that provide each top-level module."""
    directories = [Path(path) for path in sys.path if "-packages" in path]
    return _read_distributions(
        tuple((path, path.stat().st_mtime_ns) for path in directories if path.exists())
    )


@lru_cache(maxsize=1)
def _read_distributions(_cache_key: object) -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()
