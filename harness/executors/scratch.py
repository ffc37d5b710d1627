"""A private temporary directory, which another process removes if its owner is killed."""

import shutil
import tempfile
import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

DIRECTORY_PREFIX = "harness-scratch-"
LOCK_FILE = "lock"
# Created once the lock is held, so that a new directory never appears abandoned.
CLAIM_FILE = "claimed"


class ScratchDirectory:
    """A temporary directory that is created on first use."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._lock = threading.Lock()
        self._cleanup = ExitStack()

    @property
    def path(self) -> Path:
        with self._lock:
            if self._path is None:
                remove_abandoned_directories()
                path = Path(tempfile.mkdtemp(prefix=DIRECTORY_PREFIX))
                self._cleanup.callback(shutil.rmtree, path, ignore_errors=True)
                self._cleanup.enter_context(FileLock(path / LOCK_FILE, thread_local=False))
                (path / CLAIM_FILE).touch()
                self._path = path
            return self._path

    def make_unique_path(self) -> Path:
        return self.path / uuid.uuid4().hex

    def remove(self) -> None:
        with self._lock:
            self._cleanup.close()


def remove_abandoned_directories() -> None:
    """Remove the scratch directories whose owners have died."""
    for path in Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*"):
        with suppress(OSError):  # in use, or another user's
            if not path.is_symlink() and (path / CLAIM_FILE).exists():
                with FileLock(path / LOCK_FILE, blocking=False):
                    shutil.rmtree(path)
