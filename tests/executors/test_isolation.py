import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from harness.executors import isolation, open_executor
from harness.executors.isolation import OutputSpool, run_isolated
from tests.support.executors import run_calls
from tests.support.processes import is_alive

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks")]


@contextmanager
def run_in_worker(directory, call):
    """Yield the value of the isolated `call` and its output, which is spooled in `directory`."""

    def run_call(_):
        spool = OutputSpool(directory / "output.log")
        return run_isolated(call, spool, timeout=60), spool.read_output()

    with open_executor({"workers": 1}, ()) as executor:
        executor.broadcast_data("data", None)
        (outcome,) = run_calls(executor, [run_call])
        assert outcome.error is None
        yield outcome.value


def test_daemon_ends_with_call(tmp_path):
    def start_daemon():
        return int(subprocess.check_output("setsid sleep 600 >&- & echo $!", shell=True))

    with run_in_worker(tmp_path, start_daemon) as (pid, _):
        assert not is_alive(pid)


def test_output_is_capped_on_disk(tmp_path):
    def write_output():
        print("first line")
        for _ in range(64):
            os.write(1, b"x" * 2**20)
            time.sleep(0.01)
        time.sleep(0.5)
        print("last line")
        return os.fstat(1).st_size

    with run_in_worker(tmp_path, write_output) as (spooled_bytes, output):
        assert spooled_bytes <= isolation.MAX_SPOOLED_BYTES + 100
        assert len(output) == 2**20 + len(isolation.OMISSION_MARKER)
        assert output.startswith(b"first line\nxx")
        assert output.endswith(b"xxlast line\n")
