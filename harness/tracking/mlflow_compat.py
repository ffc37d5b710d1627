"""All uses of MLflow's private API. Each has a public fallback, except those for app capture."""

import re
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import mlflow

from harness.tracking.retry import override_environment

MIGRATIONS_DIRECTORY = Path(mlflow.__file__).parent / "store" / "db_migrations" / "versions"
REVISION_PATTERN = re.compile(r"""^(down_)?revision\b.*?= ["'](\w+)""", re.MULTILINE)


class SchemaRevisions(NamedTuple):
    """The database schemas that this MLflow knows."""

    current: str
    older: frozenset[str] | None  # None if they cannot be listed


@cache
def get_schema_revisions() -> SchemaRevisions:
    """Read the revisions from `MIGRATIONS_DIRECTORY`, or else from a new database."""
    matches = [
        match
        for file in MIGRATIONS_DIRECTORY.glob("*.py")
        for match in REVISION_PATTERN.findall(file.read_text("utf-8"))
    ]
    older = frozenset(revision for is_down, revision in matches if is_down)
    heads = {revision for _, revision in matches} - older
    if len(heads) == 1:
        return SchemaRevisions(heads.pop(), older)
    with create_empty_database() as database:
        (current,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
    return SchemaRevisions(current, None)


@contextmanager
def create_empty_database() -> Iterator[sqlite3.Connection]:
    """Yield a new store in memory, where MLflow's migrations need no disk writes."""
    name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(name, uri=True)) as database:
        with override_environment(MLFLOW_SQLALCHEMYSTORE_POOLCLASS="StaticPool"):
            close_client(mlflow.MlflowClient(f"sqlite:///{name}&uri=true"))
        yield database


def close_client(client: Any) -> None:
    """Close the pooled connections of `client`. Otherwise they stay open until the process ends."""
    with suppress(AttributeError):
        client._tracking_client.store.engine.dispose()


def replace_stores(store: Any, register: Callable[..., Any]) -> Callable[[], Any]:
    """Resolve every tracking URI to `store`, and return a getter of the real store."""
    from mlflow.tracking._model_registry import fluent
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry as stores

    stores.get_store = lambda *_, **__: store
    fluent._register_model = register
    return lambda: type(stores).get_store(stores)


def validate_batch(metrics: Iterable[Any], params: Iterable[Any], tags: Iterable[Any]) -> Any:
    """Return `metrics`, `params` and `tags`, validated and truncated as by a real store."""
    from mlflow.utils.validation import _validate_batch_log_data

    return _validate_batch_log_data(list(metrics), list(params), list(tags))


def clear_last_active_run() -> None:
    from mlflow.tracking.fluent import _last_active_run_id

    _last_active_run_id.set(None)


def generate_unused_name() -> None:
    """Advance the `random` state as a local store does when it names a run or a model.

    An app that seeds before `start_run` would otherwise get different numbers than without harness.
    """
    from mlflow.utils.name_utils import _generate_random_name

    if not mlflow.get_tracking_uri().startswith(("http", "databricks")):
        _generate_random_name()
