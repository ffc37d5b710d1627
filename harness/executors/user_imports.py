"""Import the user's modules in a worker from the source that was fingerprinted."""

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from typing import ClassVar, NoReturn

from harness.core.job import UserModule


def install_user_modules(modules: Mapping[str, UserModule]) -> None:
    """Make later imports use the sources in `modules`, even if their files have changed."""
    _SnapshotLoader.modules = modules
    if _SnapshotLoader not in sys.meta_path:
        sys.meta_path[:] = [_SnapshotLoader, *sys.meta_path, _NamespaceFinder]
    importlib.invalidate_caches()


class _SnapshotLoader(SourceFileLoader):
    modules: ClassVar[Mapping[str, UserModule]] = {}

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (module := cls.modules.get(name)) is None:
            return None
        return spec_from_file_location(name, module.path, loader=cls(name, module.path))

    def get_data(self, path: str) -> bytes:
        return self.modules[self.name].source if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> NoReturn:
        raise OSError  # so that no bytecode file is read or written


class _NamespaceFinder:
    """Finds the user's packages that have no `__init__.py`, whose directories Dask workers lack."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_package = any(module.startswith(f"{name}.") for module in _SnapshotLoader.modules)
        return ModuleSpec(name, None, is_package=True) if is_package else None
