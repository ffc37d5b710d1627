"""Classifies store errors, and retries transient ones.

MLflow's built-in retries are disabled for tracking servers. They give up on a POST whose response
was lost, cannot tell whether a repeated `create_run` took effect, and wait silently.
"""

import logging
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

import requests
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

DATABASE_ERRORS = (MlflowException, SQLAlchemyError, sqlite3.Error)
STORE_ERRORS = (*DATABASE_ERRORS, OSError)
RETRY_TIMEOUT_SECONDS = 900
SHORT_RETRY_TIMEOUT_SECONDS = 10  # for HTTP 500, and for a busy server before any job has run
INITIAL_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 2.0
MAX_ERROR_LENGTH = 300
TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
# MLflow converts the errors of `requests` to text, and reports them all with the status 500.
STATUS_PATTERN = re.compile(
    r"too many (\d{3}) error|error code (\d{3}) !=|(\d{3}) (?:Client|Server) Error"
)
NO_RESPONSE_PATTERN = re.compile(
    "failed with (timeout )?exception|ConnectionError|Connection broken"
)
MLFLOW_SETTINGS = {
    "MLFLOW_HTTP_POOL_MAXSIZE": "64",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}


@contextmanager
def override_environment(**values: str) -> Iterator[None]:
    original_values = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - original_values.keys():
            os.environ.pop(name, None)
        os.environ.update(original_values)


@contextmanager
def apply_mlflow_settings(is_server: bool) -> Iterator[None]:
    """Set MLflow's process-wide options within this context. `is_server` disables its retries.

    They stay on for the stores that `call_with_retries` does not serve, such as Databricks.
    """
    retries = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"} if is_server else {}
    with override_environment(**MLFLOW_SETTINGS, **retries), ExitStack() as stack:
        for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # they would print tracebacks and the URI's password
        yield


def call_with_retries[T](
    request: Callable[[], T], on_retry: Callable[[int | None], None], *, is_probe: bool = False
) -> T:
    """Call `request` with exponential backoff until the timeout for its HTTP status expires.

    `on_retry` receives the status before each delay. `is_probe` selects the shorter timeouts.
    """
    delay_seconds = INITIAL_DELAY_SECONDS
    deadline_by_status: dict[int | None, float] = {}
    while True:
        try:
            return request()
        except (MlflowException, requests.RequestException) as error:
            status = get_http_status(error)
            now = time.monotonic()
            deadline_by_status.setdefault(status, now + _get_retry_timeout(status, is_probe))
            if now >= deadline_by_status[status]:
                raise
        on_retry(status)
        time.sleep(delay_seconds)
        delay_seconds = min(2 * delay_seconds, MAX_DELAY_SECONDS)


def get_http_status(error: BaseException) -> int | None:
    """Return the HTTP status that caused `error`, or None if there was no response."""
    if match := STATUS_PATTERN.search(str(error)):
        return int(match[match.lastindex or 0])
    if isinstance(error, MlflowException) and not NO_RESPONSE_PATTERN.search(str(error)):
        return error.get_http_status_code()
    return None


def is_permission_error(error: BaseException) -> bool:
    statuses = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return isinstance(error, PermissionError) or get_http_status(error) in statuses


def _get_retry_timeout(status: int | None, is_probe: bool) -> float:
    if status is None:
        return 0 if is_probe else RETRY_TIMEOUT_SECONDS
    if status in TRANSIENT_STATUSES:
        return SHORT_RETRY_TIMEOUT_SECONDS if is_probe else RETRY_TIMEOUT_SECONDS
    return SHORT_RETRY_TIMEOUT_SECONDS if status == HTTPStatus.INTERNAL_SERVER_ERROR else 0


def describe_store_error(error: BaseException, secrets: Iterable[str]) -> str:
    """Return the cause of `error` as a short clause, with `secrets` masked."""
    text = " ".join(str(error).split())
    if "No space left" in text or "disk is full" in text or "quota exceeded" in text:
        return "the disk is full"
    if "malformed" in text or "not a database" in text:
        return "its database is damaged. Restore a backup, or try sqlite3's .recover"
    status = get_http_status(error)
    if STATUS_PATTERN.search(text) and status in (500, *TRANSIENT_STATUSES):
        return f"it keeps responding with HTTP {status}. Check the server's log"
    for cause in ("Connection refused", "timed out", "Name or service not known"):
        if cause in text:
            return cause.lower()
    for secret in secrets:
        text = text.replace(secret, "***")
    return text.partition("[SQL:")[0].strip()[:MAX_ERROR_LENGTH].rstrip(".")
