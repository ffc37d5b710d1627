"""Locates the MLflow store from the environment, without importing MLflow."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from harness.core.errors import InputError
from harness.utils.files import find_write_error

TRACKING_URI_VARIABLE = "MLFLOW_TRACKING_URI"
REGISTRY_URI_VARIABLE = "MLFLOW_REGISTRY_URI"
DEFAULT_URI = "sqlite:///mlruns/mlflow.db"
SQL_URI_PATTERN = re.compile(r"(sqlite|postgresql|mysql|mssql)[+:]")
SQLITE_URI_PATTERN = re.compile(r"sqlite(?:\+pysqlite)?:///(?!:memory:)([^?]+)(?:\?.*)?")
REMOTE_URI_PATTERN = re.compile(
    r"(?!sqlite)(?!https?://(/|$))[\w+.-]+://.*|databricks.*|arn:.*|uc:.*"
)
QUERY_SECRET_PATTERN = re.compile(r"[?&](?:password|pwd|token)=([^&]*)", re.IGNORECASE)
CREDENTIALS_PATTERN = re.compile(r"(?<=://)([^/]*)@")


@dataclass(frozen=True)
class StoreLocation:
    uri: str
    database: Path | None  # the file of a SQLite store
    umask: int = 0  # the permission bits that new files and directories must not have

    @classmethod
    def find(cls, variable: str = TRACKING_URI_VARIABLE) -> StoreLocation:
        """Return the location in the environment variable `variable`, or `DEFAULT_URI`."""
        uri = os.environ.get(variable) or DEFAULT_URI
        if REMOTE_URI_PATTERN.fullmatch(uri) and not uri.startswith("file:"):
            return cls(uri, None)
        if uri.startswith("file:") or ":" not in uri:
            raise InputError(
                f"{variable}={uri} names a file store, which MLflow no longer opens. "
                "Unset it, or use sqlite:///FILE or a server's address.",
                code="file-store-unsupported",
            )
        match = SQLITE_URI_PATTERN.fullmatch(uri)
        if match is None:
            raise InputError(
                f"{variable} names no store. Write it as http://HOST:PORT for a server, "
                "or as sqlite:///FILE.",
                code="invalid-store-uri",
            )
        database = Path(unquote(match[1])).resolve()
        return cls(build_sqlite_uri(database), database)

    @classmethod
    def find_existing(cls) -> StoreLocation:
        """Return the configured location, or raise if its SQLite file does not exist."""
        location = cls.find()
        if not location.is_new:
            return location
        hint = " yet. Start with: harness run experiment=quickstart"
        if Path("mlflow.db").is_file():  # MLflow's default
            hint = f". To read ./mlflow.db, set {TRACKING_URI_VARIABLE}=sqlite:///mlflow.db"
        raise InputError(f"There is no store at {location.display_name}{hint}", code="no-store")

    @classmethod
    def find_registry(cls) -> StoreLocation | None:
        """Return the location of the model registry, if `MLFLOW_REGISTRY_URI` is set."""
        return cls.find(REGISTRY_URI_VARIABLE) if os.environ.get(REGISTRY_URI_VARIABLE) else None

    def restrict_permissions(self, data_paths: Iterable[str | Path]) -> StoreLocation:
        """Return a copy whose `umask` excludes the users who cannot read all of `data_paths`."""
        if self.database is None:
            return self
        parent_stat = next(parent for parent in self.database.parents if parent.exists()).stat()
        store_gid = parent_stat.st_gid if parent_stat.st_mode & stat.S_ISGID else os.getegid()
        umask = 0
        files = (Path(path).expanduser().resolve() for path in data_paths)
        for file in filter(Path.is_file, files):
            directories = set(file.parents) - set(self.database.parents)
            required_bits = {file: stat.S_IROTH} | dict.fromkeys(directories, stat.S_IXOTH)
            for path, others_bit in required_bits.items():
                status = path.stat()
                if not status.st_mode & others_bit:
                    umask |= stat.S_IRWXO
                    if status.st_gid != store_gid or not status.st_mode & (others_bit << 3):
                        umask |= stat.S_IRWXG
        return replace(self, umask=umask)

    @property
    def is_sql(self) -> bool:
        return bool(SQL_URI_PATTERN.match(self.uri))

    @property
    def is_read_only(self) -> bool:
        return bool(self.database and not self.is_new and find_write_error(self.database))

    @property
    def is_new(self) -> bool:
        return self.database is not None and not self.database.exists()

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:"))

    @property
    def display_name(self) -> str:
        """The relative path of `database`, or `uri` without its credentials and query."""
        if self.database:
            return os.path.relpath(self.database)
        return CREDENTIALS_PATTERN.sub("", self.uri).partition("?")[0]

    @property
    def secrets(self) -> set[str]:
        """The passwords and tokens in `uri`, in the registry's URI and in the environment."""
        secrets = {os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")}
        for uri in ("" if self.database else self.uri, os.environ.get(REGISTRY_URI_VARIABLE, "")):
            values = [userinfo.partition(":")[2] for userinfo in CREDENTIALS_PATTERN.findall(uri)]
            values += QUERY_SECRET_PATTERN.findall(uri)
            secrets.update(values, map(unquote, values))
        return secrets - {""}

    def require_writable(self) -> None:
        if self.database and (reason := find_write_error(self.database)):
            raise InputError(
                f"Cannot write the store at {self.display_name}: {reason}. Run from another "
                f"directory, or set {TRACKING_URI_VARIABLE}.",
                code="store-not-writable",
            )


def build_sqlite_uri(database: Path) -> str:
    return "sqlite:///" + quote(database.as_posix(), safe="/: ")
