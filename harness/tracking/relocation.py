"""Updates the absolute artifact paths in a SQLite store after it has been moved or copied."""

import re
import sqlite3
import uuid
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

from harness.tracking.codec import LAST_USED_TAG

ARTIFACTS_DIRECTORY = "artifacts"
GENERATED_NAME_PATTERN = re.compile("[0-9a-f]{12}")
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def generate_artifact_path(database: Path) -> Path:
    """Return a new artifact directory beside `database` that matches `GENERATED_NAME_PATTERN`."""
    return database.parent / ARTIFACTS_DIRECTORY / uuid.uuid4().hex[:12]


def relocate_artifact_paths(connection: sqlite3.Connection, store_directory: Path) -> None:
    """Point the experiments that moved with the database at `store_directory`, and no others."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name='experiments'").fetchall():
        return
    rows = connection.execute(
        "SELECT artifact_location, experiment_id IN (SELECT experiment_id FROM experiment_tags "
        "WHERE key = ?) FROM experiments WHERE artifact_location LIKE 'file:%'",
        (LAST_USED_TAG,),
    ).fetchall()
    paths = {uri: Path(local_file_uri_to_path(uri)) for uri, _ in rows}
    # Only an experiment that harness created is known to have been beside the database.
    managed_uris = {
        uri
        for uri, is_used in rows
        if is_used and GENERATED_NAME_PATTERN.fullmatch(paths[uri].name)
    }
    new_root = store_directory / ARTIFACTS_DIRECTORY
    old_roots = {paths[uri].parent for uri in managed_uris} - {new_root}
    with connection:
        for uri, old_path in paths.items():
            new_path = new_root / old_path.name
            # The move may have dropped the empty directory of an experiment without artifacts.
            if old_path.parent in old_roots and (
                new_path.exists() or (uri in managed_uris and not old_path.exists())
            ):
                _replace_uri_prefix(connection, uri.rstrip("/"), new_path.as_uri())


def _replace_uri_prefix(connection: sqlite3.Connection, old_uri: str, new_uri: str) -> None:
    for table, column in PATH_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
            {"old": old_uri, "new": new_uri},
        )
