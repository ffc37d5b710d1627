"""A temporary project directory, operated through the `harness` command."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import mlflow


class Project:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.env = {}

    def write_file(self, name, text):
        file = self.directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return file

    def start_harness(self, *arguments, **options):
        """Start the command. `-P` keeps `directory` off `sys.path`, as for the installed one."""
        command = [sys.executable, "-P", "-m", "harness", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            command, cwd=self.directory, env=os.environ | self.env, **pipes | options
        )

    def run_harness(self, *arguments, expect=0):
        process = self.start_harness(*arguments)
        try:
            stdout, stderr = process.communicate()
        finally:
            process.kill()  # if the test itself has timed out
        assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def run_compare(self, *arguments):
        return json.loads(self.run_harness("compare", *arguments, "--format", "json").stdout)

    @property
    def uri(self):
        return self.env.get("MLFLOW_TRACKING_URI", f"sqlite:///{self.directory}/mlruns/mlflow.db")

    @property
    def client(self):
        return mlflow.MlflowClient(self.uri, self.uri)

    def list_runs(self, name="default"):
        """List the job runs of the experiment `name`, as MLflow entities."""
        experiment = self.client.get_experiment_by_name(name)
        query = "tags.`harness.kind` = 'job'"
        return list(self.client.search_runs([experiment.experiment_id], query, max_results=50_000))
