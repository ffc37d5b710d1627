"""Helpers for the tests of executors. Their calls are closures, so they are pickled by value."""

import os
import time

from harness.executors.tasks import TaskFinished, WorkerTask


def run_calls(executor, calls, imports=()):
    """Run `calls` on `executor` after `imports`, and return their outcomes in order."""
    for index, call in enumerate(calls):
        executor.submit(WorkerTask(call, "data", "cost", imports, label=index))
    return collect_outcomes(executor, len(calls))


def collect_outcomes(executor, count):
    outcomes = []
    deadline = time.monotonic() + 60
    while len(outcomes) < count:
        assert time.monotonic() < deadline
        event = executor.poll_event(0.1)
        if isinstance(event, TaskFinished):
            outcomes.append(event)
    return sorted(outcomes, key=lambda outcome: outcome.task.label)


def make_barrier(directory, count):
    """Return a call that records its pid in `directory`, and returns it once `count` have."""

    def call(_):
        (directory / str(os.getpid())).touch()
        while len(list(directory.iterdir())) < count:
            time.sleep(0.01)
        return os.getpid()

    directory.mkdir(exist_ok=True)
    return call


def list_pids(directory):
    return [int(path.name) for path in directory.iterdir()]
