"""A real MLflow server on PostgreSQL, and proxies that inject faults, all on loopback."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "127.0.0.1"


def find_free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    while True:
        assert process.poll() is None, f"{process.args} has ended"
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.1)


def find_postgres_directory():
    paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return paths[-1] and Path(paths[-1]).parent


@contextmanager
def run_process(command, stop_signal=signal.SIGKILL, **options):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, start_new_session=True, **streams, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop_signal)
        process.wait()


@contextmanager
def start_postgres():
    """Run a temporary PostgreSQL server, and yield its URI."""
    bin_directory = find_postgres_directory()
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        process_options = {"cwd": directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(directory, "nobody")
            process_options["user"] = "nobody"
        initdb = [
            bin_directory / "initdb",
            "-D",
            directory,
            "-U",
            "mlflow",
            "-A",
            "trust",
            "--no-sync",
        ]
        subprocess.run([*initdb, "-E", "UTF8"], check=True, capture_output=True, **process_options)
        serve = [
            bin_directory / "postgres",
            "-D",
            directory,
            "-h",
            HOST,
            "-p",
            str(port),
            "-k",
            directory,
        ]
        with run_process(serve, signal.SIGQUIT, **process_options) as process:
            wait_for_port(port, process)
            yield f"postgresql+psycopg2://mlflow@{HOST}:{port}/postgres"


@contextmanager
def start_mlflow_server(directory):
    """Run an MLflow server that proxies artifacts to `directory`, and yield its port."""
    port = find_free_port()
    env = os.environ | {
        "PATH": str(Path(sys.executable).parent),  # no docker
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    env.pop("PYTEST_CURRENT_TEST", None)
    with start_postgres() as database:
        command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
        command += ["--workers", "1", "--backend-store-uri", database]
        command += ["--artifacts-destination", str(Path(directory) / "artifacts")]
        with run_process(command, env=env, cwd=directory) as process:
            wait_for_port(port, process)
            yield port


@contextmanager
def start_http_proxy(port):
    """Proxy `port`, recording `requests`. If `rule` returns a status, respond with that."""

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = f"{self.command} {self.path}"
            proxy.requests.append(request)
            status = proxy.rule(request)
            content = b"<html>Refused</html>"
            if not status:
                with closing(http.client.HTTPConnection(HOST, port)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    response = server.getresponse()
                    status = response.status
                    content = response.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as proxy:
        proxy.socket.listen(128)
        proxy.requests = []
        proxy.rule = lambda request: None
        proxy.uri = f"http://{HOST}:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class TcpProxy:
    """Forwards connections to `port`, with `latency` seconds added to each request."""

    def __init__(self, port, latency=0.0):
        self._target_port = port
        self._latency = latency
        self._listener = socket.create_server((HOST, 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self.is_down = False
        self.drop_response_patterns = []  # each drops the response to one matching request
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection((HOST, self._target_port))
                state = {"has_responded": True, "drops_response": False}
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=self._forward_data, args=(*ends, state), daemon=True
                    ).start()

    def _forward_data(self, source, sink, is_request, state):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not self.is_down:
                if is_request:
                    time.sleep(self._latency * state["has_responded"])
                    for pattern in [
                        pattern for pattern in self.drop_response_patterns if pattern in data
                    ][:1]:
                        self.drop_response_patterns.remove(pattern)
                        state["drops_response"] = True
                elif state["drops_response"]:
                    break
                state["has_responded"] = not is_request
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
