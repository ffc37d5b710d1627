import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

# Imports the libraries once, and executes each request in a fork, which sets `exit_code`.
SERVER_SCRIPT = """
import json, os, sys, traceback
import harness.api.check, harness.api.compare, harness.cli.run, harness.jobs.app.plan_builder
import harness.runner.sweep, harness.tracking.writer, mlflow.store.tracking.sqlalchemy_store
for line in sys.stdin:
    directory, environment, source = json.loads(line)
    if (pid := os.fork()) == 0:
        os.chdir(directory)
        os.environ.update(environment)
        os.dup2(os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        os.dup2(1, 2)
        exit_code = 99
        try:
            exec(source)
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush()
        os._exit(exit_code)
    print(pid, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@dataclass
class ForkingCli:
    server: subprocess.Popen
    project: object

    def start_script(self, source):
        """Execute `source` in a new process in the project's directory, and return its PID."""
        request = [str(self.project.directory), self.project.env, source]
        print(json.dumps(request), file=self.server.stdin, flush=True)
        return int(self.server.stdout.readline())

    def start_command(self, *arguments):
        return self.start_script(f"exit_code = harness.cli.main({list(arguments)!r})")

    def read_output(self):
        return (self.project.directory / "output.txt").read_text()

    def wait_for_exit(self, exit_code=0):
        """Assert that the process ends with `exit_code`, and return its output on one line."""
        assert int(self.server.stdout.readline()) == exit_code, self.read_output()
        return " ".join(self.read_output().split())

    def __call__(self, *arguments, exit_code=0):
        self.start_command(*arguments)
        return self.wait_for_exit(exit_code)


@pytest.fixture(scope="session")
def fork_server():
    if sys.platform != "linux":
        pytest.skip("the commands are forked")
    command = [sys.executable, "-P", "-c", SERVER_SCRIPT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        yield server


@pytest.fixture
def cli(fork_server, project):
    return ForkingCli(fork_server, project)
