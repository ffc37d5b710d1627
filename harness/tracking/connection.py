"""Opens an MLflow store without migrating it, and retries calls on transient server errors."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from http import HTTPStatus
from typing import Any

import mlflow
from mlflow.exceptions import PERMISSION_DENIED, MlflowException
from sqlalchemy import Engine

from harness.core.errors import InputError, StoreError
from harness.tracking import database, mlflow_compat, sqlite_store
from harness.tracking.location import (
    REGISTRY_URI_VARIABLE,
    TRACKING_URI_VARIABLE,
    StoreLocation,
    build_sqlite_uri,
)
from harness.tracking.retry import (
    STORE_ERRORS,
    call_with_retries,
    describe_store_error,
    get_http_status,
    override_environment,
)
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)

DEFAULT_PAGE_SIZE = 1000
MAX_CONCURRENT_REQUESTS = 16
RETRY_WARNING_INTERVAL_SECONDS = 30


class Connection:
    """An MLflow client for `location`, whose resources are released by `stack`."""

    def __init__(self, location: StoreLocation, stack: ExitStack) -> None:
        self.location = location
        self.is_read_only = location.is_read_only
        self.direct_engine: Engine | None = None  # set if `sqlite_store` supports the database
        self._last_warning_time = -math.inf
        self._lock = location.database and database.get_write_lock(location.database)
        self._uri = location.uri
        with _translate_open_errors(location, TRACKING_URI_VARIABLE):
            if location.is_sql:
                self._uri, engine, revision = _open_database(location, stack)
                if location.database and revision == sqlite_store.SCHEMA_REVISION:
                    self.direct_engine = engine
            self.client = mlflow.MlflowClient(self._uri, self._uri)
            if location.database:
                stack.callback(mlflow_compat.close_client, self.client)
            if location.is_server:
                with override_environment(MLFLOW_HTTP_REQUEST_TIMEOUT="5"):
                    probe = partial(self.client.search_experiments, max_results=1)
                    call_with_retries(probe, self._log_retry, is_probe=True)

    def get_registry_client(self) -> Any:
        """Return a client for the model registry, which `MLFLOW_REGISTRY_URI` may relocate."""
        location = StoreLocation.find_registry()
        if location is None or location.uri == self.location.uri:
            return self.client
        if location.is_sql:
            with _translate_open_errors(location, REGISTRY_URI_VARIABLE), ExitStack() as stack:
                location.require_writable()
                _open_database(location, stack)
        return mlflow.MlflowClient(self._uri, location.uri)

    def call[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call the idempotent `function`, with retries while a server is unreachable or busy."""
        request = partial(function, *args, **kwargs)
        return call_with_retries(request, self._log_retry) if self.location.is_server else request()

    def create_once[T](self, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """Call `create` with retries. `find` detects a creation whose response was lost."""
        is_retry = False

        def find_or_create() -> T:
            nonlocal is_retry
            if is_retry and (existing := find()) is not None:
                return existing
            is_retry = True
            return create()

        return self.call(find_or_create)

    def paginate(
        self, search: Callable[..., Any], page_size: int = DEFAULT_PAGE_SIZE, **query: Any
    ) -> Iterator[Any]:
        """Yield the results of all pages of `search(**query)`."""
        token = None
        while True:
            page = self.call(search, max_results=page_size, page_token=token, **query)
            yield from page
            if not (token := page.token):
                return

    def map_concurrently[T](self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Apply `function` to `items`: in threads, unless the store is a SQLite file."""
        if self.location.database:
            return list(map(function, items))
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            return list(pool.map(function, items))

    def delete_if_exists(self, delete: Callable[..., Any], *args: str) -> None:
        """Call `delete`, ignoring a 404: another sweep or an earlier attempt may have succeeded."""
        try:
            self.call(delete, *args)
        except MlflowException as error:
            if get_http_status(error) != HTTPStatus.NOT_FOUND:
                raise

    def require_writable(self) -> None:
        if self.is_read_only:
            raise MlflowException("it is read-only", PERMISSION_DENIED)

    def lock_for_writing(self) -> AbstractContextManager[Any]:
        """Return the inter-process write lock of a SQLite store. Other stores need none."""
        self.require_writable()
        return self._lock or nullcontext()

    def describe_error(self, error: BaseException) -> str:
        return describe_store_error(error, self.location.secrets)

    def wrap_error(self, error: BaseException) -> StoreError:
        return StoreError(
            f"The store at {self.location.display_name} failed: {self.describe_error(error)}. Its "
            "finished runs are unchanged. Fix the cause, and run the same command again.",
            code="store-failed",
        )

    def _log_retry(self, status: int | None) -> None:
        if time.monotonic() - self._last_warning_time > RETRY_WARNING_INTERVAL_SECONDS:
            self._last_warning_time = time.monotonic()
            state = f"responds with HTTP {status}" if status else "does not respond"
            logger.warning(f"The server at {self.location.display_name} {state}. Retrying...")


def _open_database(location: StoreLocation, stack: ExitStack) -> tuple[str, Engine, str]:
    """Return the URI for MLflow, an engine and the schema revision of the database at `location`.

    An existing database is modified only after its schema has been checked.
    """
    uri = location.uri
    existing_path = None
    if location.database and location.is_read_only:
        uri = build_sqlite_uri(stack.enter_context(database.copy_database(location.database)))
    elif location.database and location.is_new:
        database.prepare_database(location.database, location.umask)
    else:
        existing_path = location.database
    engine = stack.enter_context(database.open_engine(uri))
    revision = database.require_current_schema(engine, location)
    if existing_path:
        engine.dispose()  # an open connection would block a change of the journal mode
        database.prepare_database(existing_path)
    return uri, engine, revision


@contextmanager
def _translate_open_errors(location: StoreLocation, variable: str) -> Iterator[None]:
    """Raise a failure to open `location` as an `InputError` that names the setting `variable`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"The store at {location.display_name} needs the module '{error.name}'. Install it.",
            code="missing-store-module",
        ) from None
    except STORE_ERRORS as error:
        hint = "Is it running? Check" if location.database is None else "Or set"
        raise InputError(
            f"Cannot open the MLflow store at {location.display_name}: "
            f"{describe_store_error(error, location.secrets)}. {hint} {variable}.",
            code="store-unavailable",
        ) from None
