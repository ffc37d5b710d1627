"""Checks the schema of a store's database, and creates, configures and copies SQLite files."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import mlflow
import psutil
from filelock import FileLock
from sqlalchemy import Engine, create_engine, event, inspect

from harness.core.errors import InputError
from harness.tracking import mlflow_compat
from harness.tracking.location import StoreLocation
from harness.tracking.relocation import ARTIFACTS_DIRECTORY, relocate_artifact_paths

BUSY_TIMEOUT_SECONDS = 60
# WAL needs shared memory, so it corrupts a database that several machines access.
LOCAL_FILE_SYSTEMS = {
    "apfs",
    "btrfs",
    "ext3",
    "ext4",
    "f2fs",
    "hfs",
    "ntfs",
    "overlay",
    "tmpfs",
    "xfs",
    "zfs",
}


def get_write_lock(database: Path) -> FileLock:
    """Return the lock that serialises the writers of `database`, avoiding SQLite's busy errors."""
    return FileLock(database.with_name(f".{database.name}.lock"), poll_interval=0.005)


def prepare_database(database: Path, umask: int = 0) -> None:
    """Create `database` with `umask`, or update its journal mode and paths after a move."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with get_write_lock(database):
        if not database.exists():
            _create_database(database, umask)
        elif not _is_on_local_disk(database):
            set_journal_mode(database)
        with _connect_sqlite(database) as connection:
            relocate_artifact_paths(connection, database.parent)


def set_journal_mode(database: Path) -> None:
    """Enable WAL for `database` where it is safe. This modifies the file."""
    with _connect_sqlite(database) as connection:
        mode = "WAL" if _is_on_local_disk(database) else "DELETE"
        connection.execute(f"PRAGMA journal_mode={mode}")


@contextmanager
def copy_database(database: Path) -> Iterator[Path]:
    """Yield a temporary copy of the read-only `database`, since even a reader of WAL writes."""
    is_in_use = any(Path(f"{database}{suffix}").exists() for suffix in ("-wal", "-journal"))
    source_uri = f"{database.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, database.name)
        with _connect_sqlite(source_uri) as source, _connect_sqlite(copy_path) as destination:
            source.backup(destination)
            relocate_artifact_paths(destination, database.parent)
        yield copy_path


@contextmanager
def open_engine(uri: str) -> Iterator[Engine]:
    """Yield a separate engine for `uri`, so that MLflow's engines need no listeners."""
    is_sqlite = uri.startswith("sqlite")
    engine = create_engine(uri, connect_args={"timeout": BUSY_TIMEOUT_SECONDS} if is_sqlite else {})
    if is_sqlite:
        event.listen(engine, "connect", _set_pragmas)
    try:
        yield engine
    finally:
        engine.dispose()


def require_current_schema(engine: Engine, location: StoreLocation) -> str:
    """Return the schema revision of `engine`, or raise if MLflow would migrate it on opening.

    This also fails immediately if a database server is down, where MLflow retries for 100 seconds.
    """
    revisions = mlflow_compat.get_schema_revisions()
    revision = None
    with engine.connect() as connection:
        tables = inspect(connection).get_table_names()
        if "alembic_version" in tables:
            query = "SELECT version_num FROM alembic_version"
            revision = connection.exec_driver_sql(query).scalar()
    if revision == revisions.current or (revision is None and "experiments" not in tables):
        return revisions.current
    uri = location.uri if location.database else "URI"  # a remote URI may contain a password
    hints = {
        "an older": "Upgrading it locks out everyone who still uses the older MLflow. If they "
        f"agree, back it up and run: mlflow db upgrade '{uri}'",
        "a newer": "Run: pip install --upgrade mlflow",
    }
    hints["another"] = " ".join(f"If it is {age} one: {hint}" for age, hint in hints.items())
    age = "another"
    if revisions.older is not None:
        age = "an older" if revision is None or revision in revisions.older else "a newer"
    raise InputError(
        f"{location.display_name} was written by {age} MLflow than this one, {mlflow.__version__}. "
        f"It was not modified. {hints[age]}",
        code="store-schema-mismatch",
    )


def _create_database(database: Path, umask: int) -> None:
    """Create `database` atomically, so that a killed process leaves no partial store."""
    temporary_path = database.with_name(f".{database.name}.new")
    for path in (temporary_path, f"{temporary_path}-journal", f"{database}-wal", f"{database}-shm"):
        Path(path).unlink(missing_ok=True)
    if umask:
        database.with_name(ARTIFACTS_DIRECTORY).mkdir(0o777 & ~umask, exist_ok=True)
    temporary_path.touch(0o666 & ~umask)  # SQLite gives its journals the same mode
    with mlflow_compat.create_empty_database() as source, _connect_sqlite(temporary_path) as copy:
        source.backup(copy)
    set_journal_mode(temporary_path)
    temporary_path.replace(database)


def _connect_sqlite(path_or_uri: Path | str) -> closing[sqlite3.Connection]:
    is_uri = isinstance(path_or_uri, str)
    return closing(sqlite3.connect(path_or_uri, timeout=BUSY_TIMEOUT_SECONDS, uri=is_uri))


def _set_pragmas(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
        connection.execute("PRAGMA synchronous=NORMAL")


def _is_on_local_disk(database: Path) -> bool:
    types = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    file_system = next((types[path] for path in (database, *database.parents) if path in types), "")
    return file_system.lower() in LOCAL_FILE_SYSTEMS
