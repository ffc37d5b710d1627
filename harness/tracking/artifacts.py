"""Access to one artifact directory: local, behind a tracking server, or in cloud storage."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow.exceptions import INTERNAL_ERROR, PERMISSION_DENIED, MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from harness.core.errors import InputError
from harness.tracking.connection import Connection
from harness.tracking.retry import get_http_status
from harness.utils.console_logging import get_logger
from harness.utils.files import write_directory

logger = get_logger(__name__)

HTTP_CONTENT_TOO_LARGE = 413


class ArtifactDirectory:
    """The artifacts at `uri`. Failures of any storage library are raised as `MlflowException`."""

    def __init__(self, connection: Connection, uri: str) -> None:
        self._connection = connection
        self._uri = uri
        is_local = uri.startswith(("file:", "/"))
        self._local_path = Path(local_file_uri_to_path(uri)) if is_local else None

    def require_client(self) -> None:
        """Raise `InputError` if the client library of this cloud storage is not installed."""
        if not (self._local_path or self._uri.startswith(("mlflow-artifacts:", "http"))):
            with suppress(MlflowException):  # a user may have write but not list permission
                self._list_entries()

    def has_files(self, paths: Iterable[str]) -> bool:
        if self._local_path:
            return all((self._local_path / path).is_file() for path in paths)
        paths = set(paths)
        parents = {posixpath.dirname(path) or None for path in paths}
        return paths <= {entry.path for parent in parents for entry in self._list_entries(parent)}

    def get_sizes(self, paths: Collection[str]) -> dict[str, int]:
        """Return the size in bytes of each of the top-level `paths` that exists."""

        def get_size(entry: Any) -> int:
            if entry.is_dir:
                return sum(map(get_size, self._list_entries(entry.path)))
            return entry.file_size or 0

        entries = self._list_entries()
        return {entry.path: get_size(entry) for entry in entries if entry.path in paths}

    def read_files(self, path: str) -> dict[str, bytes]:
        """Return the file at the top-level `path`, or the files below it, by relative path."""
        if path not in [entry.path for entry in self._list_entries()]:
            return {}
        with tempfile.TemporaryDirectory() as directory:
            download = Path(self._call(self._repository.download_artifacts, path, directory))
            if download.is_file():
                return {path: download.read_bytes()}
            files = sorted(file for file in download.rglob("*") if file.is_file())
            return {file.relative_to(download).as_posix(): file.read_bytes() for file in files}

    def write_files(self, files: Mapping[str, bytes]) -> list[str]:
        """Write `files`, and return the paths that the server rejected as too large.

        If a model's pickle is rejected, the other files of that model are skipped and returned too.
        """
        self._connection.require_writable()
        if self._local_path:
            self._call(write_directory, self._local_path, files)
            return []
        rejected_paths = []
        skipped_prefixes: tuple[str, ...] = ()
        with tempfile.TemporaryDirectory() as directory:
            write_directory(directory, files)
            for path in sorted(files, key=lambda path: not path.endswith(".pkl")):
                if path.startswith(skipped_prefixes) or not self._upload_file(directory, path):
                    rejected_paths.append(path)
                    if path.endswith(".pkl"):
                        skipped_prefixes += (path[: path.rfind("/") + 1],)
        return rejected_paths

    def copy_directory(self, path: str, destination: ArtifactDirectory) -> None:
        """Copy the files below `path` to `destination`, as hard links if both are local."""
        source = self._local_path and self._local_path / path
        if source and source.is_dir() and destination._local_path:
            with suppress(OSError):  # some file systems have no hard links
                shutil.copytree(source, destination._local_path, copy_function=os.link)
                return
        destination.write_files(self.read_files(path))

    def delete(self, path: str | None = None) -> None:
        self._connection.require_writable()
        self._call(self._repository.delete_artifacts, path)

    @cached_property
    def _repository(self) -> Any:
        return self._call(get_artifact_repository, self._uri, self._connection.location.uri)

    def _list_entries(self, directory: str | None = None) -> list[Any]:
        return self._call(self._repository.list_artifacts, directory)

    def _upload_file(self, directory: str, path: str) -> bool:
        """Upload `directory/path` to `path`. Return False if the server finds it too large."""
        file = Path(directory, path)
        try:
            self._call(self._repository.log_artifact, str(file), posixpath.dirname(path) or None)
        except MlflowException as error:
            if get_http_status(error) != HTTP_CONTENT_TOO_LARGE:
                raise
            logger.warning(
                f"The server rejected {path} ({file.stat().st_size / 1e6:.2g} MB) as too large, "
                "so it is not stored."
            )
            return False
        return True

    def _call[T](self, function: Callable[..., T], *args: Any) -> T:
        try:
            return function(*args) if self._local_path else self._connection.call(function, *args)
        except ImportError as error:
            raise InputError(
                f"The artifacts at {self._uri.partition(':')[0]}:// need the module "
                f"'{error.name}'. Install it.",
                code="missing-store-module",
            ) from None
        except MlflowException:
            raise
        except Exception as error:  # each storage library has separate exception types
            is_denied = isinstance(error.__cause__ or error, PermissionError)
            code = PERMISSION_DENIED if is_denied else INTERNAL_ERROR
            raise MlflowException(str(error) or type(error).__name__, code) from error
