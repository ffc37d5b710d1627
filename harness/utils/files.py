"""Atomic writes of files and directories, and checks of output paths.

If the disk fills up or the process is killed, the destination has its old or its new content.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import InputError, WriteError

PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".harness-draft-"


def find_write_error(path: PathLike, *, is_directory: bool = False) -> str | None:
    """Return why a file, or a directory if `is_directory`, cannot be written at `path`, or None."""
    if _is_stream(path) and not is_directory:
        return None if os.access(path, os.W_OK) else f"no permission for {path}"
    destination = _resolve_path(path)
    try:
        existing = next(filter(_exists, (destination, *destination.parents)))
    except OSError as error:
        return str(error.strerror).lower()
    if existing.is_dir() and existing == destination and not is_directory:
        return f"{existing} is a directory"
    required_paths = [existing]
    if not existing.is_dir():
        if is_directory or existing != destination:
            return f"{existing} is a file"
        required_paths.append(existing.parent)  # A file is replaced by a rename in its directory.
    errors = (f"no permission for {p}" for p in required_paths if not os.access(p, os.W_OK))
    return next(errors, None)


def require_writable(*paths: PathLike | None) -> None:
    """Raise `InputError` if a file cannot be written at one of `paths`. None is skipped."""
    for path in filter(None, paths):
        if reason := find_write_error(path):
            raise InputError(
                f"Cannot write {path}: {reason}. Choose another path.", code="unwritable-path"
            )


def require_empty_directory(path: PathLike) -> None:
    """Raise `InputError` unless `path` is writable, and is an empty directory or does not exist."""
    if reason := find_write_error(path, is_directory=True):
        raise InputError(
            f"Cannot write {path}: {reason}. Choose another directory.", code="unwritable-path"
        )
    if any(not entry.name.startswith(TEMPORARY_PREFIX) for entry in _resolve_path(path).glob("*")):
        raise InputError(
            f"{path} is not empty. Choose a new directory with --out, or remove it.",
            code="directory-not-empty",
        )


def require_distinct_file(
    path: PathLike | None, inputs: Iterable[PathLike | None], description: str
) -> None:
    """Raise `InputError` if the output `path` is one of `inputs`, or a link to one.

    `description` identifies `inputs` in the message.
    """
    if not path or _is_stream(path):
        return
    destination = _resolve_path(path)
    for source in map(_resolve_path, filter(None, inputs)):
        is_link = source.exists() and destination.exists() and source.samefile(destination)
        if source == destination or is_link:
            raise InputError(
                f"{path} is {description}. Write to another file.", code="output-overwrites-input"
            )


def write_file(path: PathLike, content: bytes | str) -> None:
    """Write `content` to `path` atomically, text as UTF-8. An existing file retains its mode."""
    if isinstance(content, str):
        content = content.encode()
    if _is_stream(path):
        with _convert_os_error(path), Path(path).open("ab") as stream:
            stream.write(content)
        return
    destination = _resolve_path(path)
    with _convert_os_error(path), _reserve_temporary_path(destination.parent) as temporary_path:
        with temporary_path.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(destination)


def write_directory(path: PathLike, files: Mapping[str, bytes]) -> None:
    """Write `files`, keyed by relative path, to the directory `path`.

    A new directory appears atomically. An existing one may be a mount point or a shell's working
    directory, so it is not replaced: `files` are renamed into it after all of them are written.
    """
    destination = _resolve_path(path)
    parent = destination if destination.is_dir() else destination.parent
    with _convert_os_error(path), _reserve_temporary_path(parent) as temporary_path:
        write_files(temporary_path, files)
        _move_tree(temporary_path, destination)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, keyed by relative path, to `directory`. This is not atomic."""
    for parent in {Path(name).parent for name in files} or {Path()}:
        (directory / parent).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)


def _move_tree(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`, merging it if both are directories."""
    if source.is_dir() and destination.is_dir():
        for entry in list(source.iterdir()):
            _move_tree(entry, destination / entry.name)
    else:
        source.replace(destination)


@contextmanager
def _reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path in `directory`, and remove anything that is there on exit."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def _convert_os_error(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror or error}."
        raise WriteError(message, code="write-failed") from error


def _resolve_path(path: PathLike) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (it never raises)


def _exists(path: Path) -> bool:
    """Return whether `path` exists. Unlike `Path.exists`, raise if its name is too long."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.stat())
    return False


def _is_stream(path: PathLike) -> bool:
    """Return whether `path` is a pipe, device or file descriptor, which must not be replaced."""
    if os.fspath(path).startswith(("/dev/std", "/dev/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113
