"""Hash and monitor the files and directories that an app's config refers to."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from itertools import islice
from pathlib import Path
from typing import Any

FILE_PREFIX = "file:"  # of their keys in `Job.fingerprint_inputs`
MAX_HASHED_BYTES = 2**29  # for one path; above it, sizes and modification times are hashed
MAX_MONITORED_FILES = 5000
MAX_PATH_LENGTH = 1000
GLOB_PATTERN = re.compile(r"\*.*\.\w+$")  # such as data/*.csv


def iter_path_candidates(node: Any) -> Iterator[str]:
    """Yield each string in the config `node` that may be a path."""
    if isinstance(node, dict):
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from iter_path_candidates(item)
    elif isinstance(node, str) and 0 < len(node) < MAX_PATH_LENGTH and not {"\n", "\0"} & {*node}:
        yield node


@dataclass(frozen=True)
class PathResolver:
    """Resolves the paths in a config relative to each of `base_directories`.

    A path that contains a base directory or `store_path` matches nothing. Otherwise `root: .` would
    include the store and the output of every job.
    """

    base_directories: tuple[str, ...]  # the working directory, then that of the script
    store_path: Path | None

    def compute_digest(self, path: str) -> str | None:
        """Hash the files that `path` matches, or return None if there are none."""
        files = list(self._iter_matches(path))
        if not files:
            return None
        hasher = hashlib.sha256()
        is_small = sum(status.st_size for _, status in files) <= MAX_HASHED_BYTES
        for file, status in files:
            hasher.update(os.fsencode(os.path.relpath(file, files[0][0].parent)))
            content = f"{status.st_size} {status.st_mtime_ns}".encode()
            if is_small:
                with suppress(OSError), file.open("rb") as stream:
                    content = hashlib.file_digest(stream, "sha256").digest()
            hasher.update(content)
        return hasher.hexdigest()[:16]

    def get_stamp(self, path: str) -> list[tuple[Path, int, int]]:
        """Return a value that changes when `path` is written to, without reading any file."""
        files = islice(self._iter_matches(path), MAX_MONITORED_FILES)
        return [(file, status.st_size, status.st_mtime_ns) for file, status in files]

    def _iter_matches(self, path: str) -> Iterator[tuple[Path, os.stat_result]]:
        protected_paths = [Path(item) for item in (*self.base_directories, self.store_path) if item]
        for directory in self.base_directories:
            with suppress(OSError, RuntimeError):  # `path` is too long, or names an unknown ~user
                matches = [str(Path(directory, Path(path).expanduser()))]
                if GLOB_PATTERN.search(path):
                    matches = sorted(glob(matches[0], recursive=True))  # noqa: PTH207
                for match in (Path(match).resolve() for match in matches if Path(match).exists()):
                    if any(protected.is_relative_to(match) for protected in protected_paths):
                        continue
                    yield from [(match, match.stat())] if match.is_file() else iter_files(match)


def iter_files(directory: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the regular files below `directory`, in a deterministic order."""
    visited = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:  # symbolic links may form a cycle
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(set(subdirectories) - {".git", "__pycache__"})
        for path in (Path(parent, name) for name in sorted(names)):
            with suppress(OSError):
                if path.is_file():
                    yield path, path.stat()
