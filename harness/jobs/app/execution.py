"""Run one job of an app in a separate process, and collect its metrics and files."""

import pickle
import shutil
import sys
import tempfile
import time
import traceback
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from harness.core.run import JobResult
from harness.executors.context import get_worker_context
from harness.executors.isolation import OutputSpool, run_isolated
from harness.executors.protocol import WorkerCrashError, format_exception
from harness.jobs.app import KEY_PREFIX, hydra_private
from harness.jobs.app.child_processes import install_child_initializer
from harness.jobs.app.libraries import Import, ImportRecorder, preload_libraries
from harness.jobs.app.referenced_files import PathResolver, iter_files
from harness.jobs.app.scores import build_result
from harness.jobs.app.script import Script, configure_process, run_script
from harness.jobs.app.spec import AppSpec
from harness.tracking.capture import ARTIFACTS_DIRECTORY, capture_logging, warm_up_mlflow

LOG_FILE = "output.log"
OUTPUT_DIRECTORY_FILE = "output_directory"  # holds that path, in case the job is killed
MAX_LISTED_FILES = 5
_previous_job_imports: list[Import] = []


@dataclass(frozen=True)
class App:
    """The data that all jobs of a sweep share."""

    script: Script
    path_resolver: PathResolver
    imports: list[Import]  # the libraries that the script imports before its Hydra function
    cores: int
    timeout: float | None
    max_files_mb: float


def execute_job(spec: AppSpec, app: App) -> JobResult:
    """Run the job `spec` of `app` in a child of this worker, which itself runs no user code."""
    preload_libraries([*app.imports, *_previous_job_imports])
    _warm_up_libraries()
    stamps = {path: app.path_resolver.get_stamp(path) for path in spec.stored_name_by_path}
    with tempfile.TemporaryDirectory(dir=get_worker_context().scratch_directory) as directory:
        scratch = Path(directory)
        spool = OutputSpool(scratch / LOG_FILE)
        start_time_ns = (scratch / LOG_FILE).stat().st_ctime_ns  # by the file system's clock
        try:
            result, imports = run_isolated(
                partial(_run_app, spec, app, scratch), spool, app.timeout
            )
        except WorkerCrashError as error:
            result = JobResult(error=f"The job was lost: {error}")
            imports = []
        _previous_job_imports[:] = imports if spec.can_reuse_imports else ()
        result = _attach_files(result, app, scratch, start_time_ns)
        if output := spool.read_output():
            name = f"harness-{LOG_FILE}" if LOG_FILE in result.files else LOG_FILE
            result = replace(result, files={**result.files, name: output})
    if result.metadata.app is None:
        return result
    modified_names = tuple(
        name
        for path, name in spec.stored_name_by_path.items()
        if stamps[path] != app.path_resolver.get_stamp(path)
    )
    app_metadata = replace(result.metadata.app, modified_keys=modified_names)
    return replace(result, metadata=replace(result.metadata, app=app_metadata))


@cache
def _warm_up_libraries() -> None:
    hydra_private.warm_up_hydra()
    warm_up_mlflow()


def _run_app(spec: AppSpec, app: App, scratch: Path) -> tuple[JobResult, list[Import]]:
    """In the job's process, run `app` for `spec`. Return the result and the imported libraries."""
    sys.dont_write_bytecode = True
    recorder = capture_logging(scratch, uuid.uuid4().hex)
    install_child_initializer(app.script, scratch)
    import_recorder = ImportRecorder()
    seconds = 0.0

    def run_task(main: hydra_private.MainCall, config: Any) -> Any:
        nonlocal seconds
        (scratch / OUTPUT_DIRECTORY_FILE).write_text(HydraConfig.get().runtime.output_dir)
        start_time = time.perf_counter()
        try:
            return main.function(config)
        except SystemExit as error:  # under Hydra, it would end the whole sweep
            if error.code:
                raise RuntimeError(f"The app called sys.exit({error.code!r})") from error
            return None
        finally:
            seconds = time.perf_counter() - start_time

    def run_hydra_job(main: hydra_private.MainCall) -> Any:
        loader = hydra_private.ConfigLoader(main)
        if spec.base_config:
            config = pickle.loads(spec.base_config)
        else:
            config = loader.compose(spec.group_overrides)
        hydra_private.apply_overrides(spec.value_overrides, config)
        return loader.run_job(lambda cfg: run_task(main, cfg), config, spec.overrides, spec.number)

    return_value = None
    failure: dict[str, Any] = {}
    try:
        configure_process(app.script)
        job_return = run_script(app.script, [*spec.overrides, "--multirun"], run_hydra_job)
        return_value = job_return.return_value  # raises the exception of the task function
    except BaseException as error:
        failure = {"error": _summarize_error(error), "traceback": traceback.format_exc()}
    logged_data = recorder.get_logged_data()
    result = build_result(logged_data, recorder.compute_scores(), return_value, seconds)
    result = replace(result, warnings=recorder.warnings, **failure)
    return result, import_recorder.list_library_imports()


def _summarize_error(error: BaseException) -> str:
    """Return the first line of `error`, followed by that of its root cause if it has one."""
    chain = [error]
    while chain[-1].__cause__ and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    lines = [format_exception(item).partition("\n")[0].rstrip(":") for item in (error, chain[-1])]
    return ", caused by ".join(dict.fromkeys(lines))


def _attach_files(result: JobResult, app: App, scratch: Path, start_time_ns: int) -> JobResult:
    """Add to `result` the artifacts in `scratch`, then the files in Hydra's output directory.

    Each group is read smallest first, up to `app.max_files_mb` in total. Files from before
    `start_time_ns` belong to an earlier sweep.
    """
    output_directory = Path(app.script.working_directory, "multirun", scratch.name)
    with suppress(FileNotFoundError):  # the job ended before Hydra created a directory
        output_directory = Path((scratch / OUTPUT_DIRECTORY_FILE).read_text())
    candidates = []
    for prefix, root in (("", scratch / ARTIFACTS_DIRECTORY), ("outputs/", output_directory)):
        candidates += sorted(
            (status.st_size, prefix + path.relative_to(root).as_posix(), path)
            for path, status in iter_files(root)
            if status.st_ctime_ns >= start_time_ns
        )
    files = {}
    skipped_names = []
    remaining_bytes = app.max_files_mb * 1e6
    for size, name, path in candidates:
        with suppress(OSError):
            if size <= remaining_bytes:
                files[name] = path.read_bytes()
                remaining_bytes -= size
                continue
            skipped_names.append(name)
            if path.is_relative_to(scratch):  # which is about to be deleted
                destination = output_directory / "artifacts" / name
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, destination)
    warnings = result.warnings
    if skipped_names:
        warnings += (
            f"SizeWarning: {len(skipped_names)} file(s) exceed {KEY_PREFIX}max_files_mb="
            f"{app.max_files_mb:g}, so they were not logged and remain in {output_directory}: "
            f"{', '.join(skipped_names[:MAX_LISTED_FILES])}",
        )
    return replace(result, files=files, warnings=warnings)
