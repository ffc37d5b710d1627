import os
import resource
import signal
from contextlib import contextmanager

import pytest

from harness.core.errors import InputError, WriteError
from harness.utils import files

MODEL_FILES = {"MLmodel": b"small", "code/m.py": bytes(100)}


@contextmanager
def limit_file_size(max_bytes):
    """Make writes beyond `max_bytes` fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_write_file_failure_preserves_content(tmp_path):
    path = tmp_path / "scored.csv"
    path.write_text("old")

    with pytest.raises(WriteError, match=r"scored\.csv") as raised, limit_file_size(10):
        files.write_file(path, "new" * 100)

    assert raised.value.code == "write-failed"
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_file_preserves_mode_and_symlink(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    link = tmp_path / "link"
    link.symlink_to(path)

    files.write_file(link, "é")

    assert link.is_symlink()
    assert path.read_bytes() == "é".encode()
    assert path.stat().st_mode & 0o777 == 0o600


def test_write_file_writes_into_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        files.require_writable(pipe)
        files.write_file(pipe, "rows")

        assert reader.read(10) == b"rows"


@pytest.mark.parametrize("exists", [False, True])
def test_write_directory_failure_allows_retry(tmp_path, exists):
    directory = tmp_path / "model"
    if exists:
        directory.mkdir()
    initial_paths = list(tmp_path.rglob("*"))

    with pytest.raises(WriteError), limit_file_size(10):
        files.write_directory(directory, MODEL_FILES)
    assert list(tmp_path.rglob("*")) == initial_paths

    files.require_empty_directory(directory)
    files.write_directory(directory, MODEL_FILES)
    assert {name: (directory / name).read_bytes() for name in MODEL_FILES} == MODEL_FILES


def test_require_empty_directory_rejects_content(tmp_path):
    files.write_directory(tmp_path, MODEL_FILES)

    with pytest.raises(InputError) as raised:
        files.require_empty_directory(tmp_path)

    assert raised.value.code == "directory-not-empty"


@pytest.mark.parametrize(
    ("path", "reason"),
    [(".", "is a directory"), ("file/a", "is a file"), ("x" * 300, "too long")],
    ids=["directory", "below-file", "long-name"],
)
def test_require_writable_rejects_path(tmp_path, path, reason):
    (tmp_path / "file").touch()

    with pytest.raises(InputError, match=reason) as raised:
        files.require_writable(tmp_path / path)

    assert raised.value.code == "unwritable-path"


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_require_distinct_file_rejects_link(tmp_path, create_link):
    table = tmp_path / "train.csv"
    table.touch()
    create_link(table, tmp_path / "alias.csv")

    files.require_distinct_file(tmp_path / "new.csv", [None, table], "the table")
    with pytest.raises(InputError, match="the table") as raised:
        files.require_distinct_file(tmp_path / "alias.csv", [None, table], "the table")

    assert raised.value.code == "output-overwrites-input"
