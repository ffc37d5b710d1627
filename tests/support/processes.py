"""Helpers for tests that start processes."""

import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager

import psutil


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def start_script(directory, source):
    """Run `source` in its own process group, with `directory` as its cwd and TMPDIR."""
    (directory / "script.py").write_text(textwrap.dedent(source))
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=directory,
        env=os.environ | {"TMPDIR": str(directory)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
