"""Build the `SweepPlan` of an app."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import loky

from harness.config.request import Request
from harness.core.run import Run
from harness.executors import open_executor
from harness.executors.base import Executor
from harness.executors.options import parse_executor_options
from harness.executors.resources import list_gpus
from harness.jobs.app import PRELOAD
from harness.jobs.app.execution import App
from harness.jobs.app.inspector import Inspector, InspectorClient
from harness.jobs.app.options import AppOptions, parse_app_options
from harness.jobs.app.planner import DATA_KEY, AppPlanner
from harness.jobs.app.script import split_target
from harness.jobs.sweep_plan import SweepPlan
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store


@contextmanager
def plan_app_jobs(request: Request) -> Iterator[SweepPlan]:
    """Load the app of `request` in a worker, and expand its overrides into jobs. Write nothing."""
    source = request.app
    assert source is not None
    options = parse_app_options(request.overrides, _get_default_name(source.target))
    timeout = parse_executor_options(options.sweep.executor).timeout
    with open_executor({"workers": 1}, PRELOAD) as executor:
        client = InspectorClient(executor, source.target)
        wait_for_app = client.submit(
            Inspector.load_app, source.target, str(Path.cwd()), source.flags
        )
        previous_runs = _read_previous_runs(options.sweep.name)
        app = wait_for_app()
        planner = AppPlanner(client, app, options, previous_runs)
        plan = planner.create_plan(request.overrides, source.is_check)
        job_data = App(
            script=app.script,
            path_resolver=planner.path_resolver,
            imports=app.imports,
            cores=options.cores,
            timeout=timeout,
            max_files_mb=options.max_files_mb,
        )
        yield SweepPlan(
            options=planner.options.sweep,
            plan=plan,
            redactor=planner.redactor,
            job_data={DATA_KEY: job_data},
            input_paths=frozenset(filter(os.path.isfile, [app.script.path, *planner.input_files])),
            open_executor=partial(_open_app_executor, options, client),
        )


def _get_default_name(target: str) -> str:
    location, _ = split_target(target)
    if location.endswith(".py") or os.sep in location:
        return Path(location).stem
    return location


def _read_previous_runs(experiment_name: str) -> list[Run]:
    location = StoreLocation.find()
    if location.is_new:
        return []
    with open_store(location) as store:
        experiment = store.find_experiment(experiment_name)
        return store.read_runs(experiment.experiment_id) if experiment else []


@contextmanager
def _open_app_executor(options: AppOptions, client: InspectorClient) -> Iterator[Executor]:
    """Open the executor in `options`, and run Hydra's sweep callbacks through `client`."""
    # `execute_job` enforces the timeout, so that it loses neither the output nor the imports.
    config = options.sweep.executor | {"timeout": None}
    if config.get("workers") is None and config.get("address") is None:
        max_worker_count = max(loky.cpu_count() // options.cores, 1)
        if gpus := list_gpus():
            config["workers"] = min(len(gpus), max_worker_count)
        elif options.cores > 1:
            config["workers"] = max_worker_count
    with open_executor(config, PRELOAD) as executor:
        client.call(Inspector.start_sweep)
        yield executor
        client.call(Inspector.end_sweep)
