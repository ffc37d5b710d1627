"""Serves the MLflow UI of a store on the loopback interface, and finds a running one."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import IO

import psutil

from harness.core.errors import HarnessError, InputError
from harness.tracking.location import StoreLocation

DEFAULT_PORT = 5000
HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 120
MAX_LOG_EXCERPT_LENGTH = 1500
APP_ENTRY_POINT = "harness"  # see ui_app.py


def format_ui_url(port: int) -> str:
    return f"http://{HOST}:{port}"


def find_ui_url(location: StoreLocation) -> str | None:
    """Return the URL of the server at `location`, or of a running `harness ui` for it."""
    if location.is_server:
        return location.display_name.rstrip("/")
    with suppress(OSError, ValueError, psutil.Error):
        port, pid = map(int, _get_port_file(location).read_text().split())
        # A killed server leaves the file behind, and another program may now use the port.
        if psutil.Process(pid).cmdline()[-2:] == ["--port", str(port)] and _is_listening(port):
            return format_ui_url(port)
    return None


@contextmanager
def serve_ui(location: StoreLocation, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run the UI for `location` on `port`, and yield its process once it accepts connections."""
    _require_free_port(port)
    port_file = _get_port_file(location)
    with tempfile.TemporaryFile() as log_file:
        server = _start_server(location, port, log_file)
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log_file.seek(0)
                    output = log_file.read().decode(errors="replace")
                    output = output.replace(location.uri, location.display_name)
                    raise HarnessError(
                        f"The MLflow server did not start:\n{output[-MAX_LOG_EXCERPT_LENGTH:]}",
                        code="ui-start-failed",
                    )
                time.sleep(0.1)
            with suppress(OSError):
                port_file.unlink(missing_ok=True)
                with port_file.open("x") as file:  # exclusive creation follows no symlink
                    file.write(f"{port} {server.pid}")
            yield server
        finally:
            with suppress(OSError):
                if port_file.read_text() == f"{port} {server.pid}":
                    port_file.unlink()
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(server.pid).children(recursive=True):
                    child.kill()
            server.kill()
            server.wait()


def _start_server(location: StoreLocation, port: int, log: IO[bytes]) -> subprocess.Popen[bytes]:
    paths = os.environ.get("PATH", "").split(os.pathsep)
    environment = os.environ | {
        # With docker on its PATH, the server contacts Docker as it starts.
        "PATH": os.pathsep.join(path for path in paths if not shutil.which("docker", path=path)),
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # an argument would expose its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--workers", "1"]
    if entry_points(group="mlflow.app", name=APP_ENTRY_POINT):  # absent unless installed
        command += ["--app-name", APP_ENTRY_POINT]
    if location.database:
        artifact_root = location.database.with_name("artifacts").as_uri()
        command += ["--no-serve-artifacts", "--default-artifact-root", artifact_root]
    command += ["--port", str(port)]  # last, where `find_ui_url` expects it
    return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def _get_port_file(location: StoreLocation) -> Path:
    """Return a path in the temporary directory, since `location` may be read-only or remote."""
    digest = hashlib.sha256(f"{Path.home()} {location.uri}".encode()).hexdigest()
    return Path(tempfile.gettempdir(), f"harness-ui-{digest[:16]}")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot serve on port {port}: {error}. Choose one with --port.",
            code="port-unavailable",
        ) from None
