"""Inspect an app for planning. `Inspector` loads it in a dedicated worker, not in the driver."""

import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any, Concatenate, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf

from harness.config.compose import (
    get_environment_variables,
    mask_secrets,
    require_unmasked,
    restore_environment_references,
)
from harness.config.trees import Tree, get_root_key, iter_leaves, set_value
from harness.core.errors import InputError, suggest_choice
from harness.executors.base import Executor
from harness.executors.tasks import TaskFinished, WorkerTask
from harness.jobs.app import KEY_PREFIX, hydra_private
from harness.jobs.app.child_processes import install_child_initializer
from harness.jobs.app.libraries import Import, ImportRecorder
from harness.jobs.app.options import OPTION_KEYS
from harness.jobs.app.script import (
    Script,
    configure_process,
    create_entry_point_error,
    find_script,
    run_script,
)
from harness.jobs.app.sweeper import SweeperConfig, read_sweeper_config
from harness.planning.user_code import UserCode, list_user_modules, parse_imports, trace_imports
from harness.tracking.capture import capture_logging

# These keys under `hydra` are equal in every run of a job, unlike its directory or the time.
STABLE_HYDRA_KEYS = ("runtime.cwd", "runtime.choices", "job.name", "job.config_name")
VERSION_ONLY_LIBRARIES = ("mlflow", "omegaconf")  # they only store and configure
HYDRA_MAIN_PATTERN = re.compile(rb"hydra[._]main|@(\w+\.)?main\(")
DATA_KEY = "inspector"
POLL_TIMEOUT_SECONDS = 0.1


@dataclass(frozen=True)
class LoadedApp:
    script: Script
    imports: list[Import]
    overrides: tuple[str, ...]  # those that the script adds to its command line
    has_config: bool


@dataclass(frozen=True)
class JobConfig:
    pickled_base: bytes | None  # composed with only the group overrides
    unresolved: Tree  # with its credentials masked
    resolved: Tree  # except for interpolations that differ between runs
    redacted: Tree  # as `resolved`, without credentials or values from the environment
    choices: Tree
    environment: dict[str, str]  # the variables that it reads or copies
    hydra_job: Tree  # the settings under `hydra.job` that can change a result


class InspectorClient:
    """Calls methods of the `Inspector` in the only worker of `executor`, for the app `target`."""

    def __init__(self, executor: Executor, target: str) -> None:
        self._executor = executor
        self._target = target
        executor.broadcast_data(DATA_KEY, None)

    def call[**P, R](
        self, method: Callable[Concatenate[Inspector, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call `method` in the worker, and wait for its result."""
        return self.submit(method, *args, **kwargs)()

    def submit[**P, R](
        self, method: Callable[Concatenate[Inspector, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        """Start `method` in the worker. Call the returned function before submitting another."""
        call = partial(_call_inspector, method, args, kwargs)
        self._executor.submit(WorkerTask(call, DATA_KEY, method.__name__))
        return self._wait_for_result

    def _wait_for_result(self) -> Any:
        event = None
        while not isinstance(event, TaskFinished):
            event = self._executor.poll_event(POLL_TIMEOUT_SECONDS)
        if event.error is not None:
            raise InputError(f"Cannot load {self._target}: {event.error}.", code="app-load-failed")
        if isinstance(event.value, InputError):
            raise event.value
        return event.value


def _call_inspector(method: Callable[..., Any], args: Any, kwargs: Any, _data: object) -> Any:
    """In the worker, return the result of `method`, or the `InputError` that it raises."""
    try:
        return method(_get_inspector(), *args, **kwargs)
    except InputError as error:
        return error


@cache
def _get_inspector() -> Inspector:
    return Inspector()


class Inspector:
    """Answers the planner's queries. Call `load_app` first, and `compose_sweep` before any job."""

    _script: Script
    _loader: hydra_private.ConfigLoader
    _sweep_config: DictConfig
    _sweep_directory: str | None = None

    def load_app(self, target: str, working_directory: str, flags: tuple[str, ...]) -> LoadedApp:
        """Execute the script `target` up to the call of its Hydra function."""
        import_recorder = ImportRecorder()
        with tempfile.TemporaryDirectory() as scratch:
            capture_logging(Path(scratch), "")  # a script may call MLflow at import time
            try:
                self._script = find_script(target, working_directory, flags)
                configure_process(self._script)
                install_child_initializer(self._script, Path(scratch))
                _require_entry_point(self._script)
                main = run_script(self._script, (), lambda main: main)
                self._loader = hydra_private.ConfigLoader(main)
            except InputError:
                raise
            except BaseException as error:
                raise InputError(
                    f"Cannot load {target}:\n{_format_user_traceback(error)}",
                    code="app-load-failed",
                ) from None
        imports = import_recorder.list_library_imports()
        return LoadedApp(self._script, imports, tuple(main.overrides), main.config_name is not None)

    def find_groups(self, overrides: Sequence[str]) -> dict[str, list[str]]:
        with _translate_errors():
            return self._loader.find_groups(overrides)

    def compose_sweep(self, overrides: Sequence[str]) -> SweeperConfig:
        """Compose the config of the whole sweep with `overrides`, and return its sweeper node."""
        with _translate_errors():
            self._sweep_config = self._loader.compose(overrides, is_sweep=True)
            sweeper = read_sweeper_config(self._sweep_config)
        HydraConfig.instance().set_config(self._sweep_config)
        with suppress(Exception):  # it may refer to a key that only a job has
            self._sweep_directory = str(self._sweep_config.hydra.sweep.dir)  # caches ${now:...}
        return sweeper

    def compose_jobs(
        self, jobs: Sequence[tuple[tuple[str, ...], tuple[str, ...]]]
    ) -> list[JobConfig]:
        """Return a config for each of `jobs`, which are pairs of group and value overrides."""
        return [self._compose_job(*overrides) for overrides in jobs]

    def trace_code(self, targets: Sequence[str]) -> UserCode:
        """Trace the imports of the script, and of the modules that define `targets`."""
        script = self._script
        names, is_static = parse_imports(script.source, script.package)
        names += list_user_modules(sorted(sys.modules.keys() - {"__main__", script.name}))
        for target in targets:
            names += [target.rsplit(".", count + 1)[0] for count in range(target.count("."))]
        if script.is_module:
            names.append(script.name)
        code = trace_imports(names, VERSION_ONLY_LIBRARIES)
        return replace(code, is_hashable=code.is_hashable and is_static)

    def start_sweep(self) -> None:
        """Run Hydra's `on_multirun_start` callbacks and write multirun.yaml, like its sweeper."""
        setup_globals()
        config = self._sweep_config
        with _translate_errors("A Hydra callback failed", "callback-failed"):
            self._callbacks = hydra_private.create_callbacks(config)
            self._callbacks.on_multirun_start(config, config_name=self._loader.main.config_name)
            if self._sweep_directory:
                Path(self._sweep_directory).mkdir(parents=True, exist_ok=True)
                OmegaConf.save(config, Path(self._sweep_directory, "multirun.yaml"))

    def end_sweep(self) -> None:
        """Run Hydra's `on_multirun_end` callbacks."""
        setup_globals()
        config_name = self._loader.main.config_name
        with _translate_errors("A Hydra callback failed", "callback-failed"):
            self._callbacks.on_multirun_end(self._sweep_config, config_name=config_name)

    @cache  # noqa: B019 (the instance lives as long as its process)
    def _compose_base(self, overrides: tuple[str, ...]) -> tuple[DictConfig, bytes | None, Tree]:
        """Return the config for the group `overrides`, its pickle, and its group choices."""
        config = self._loader.compose(overrides)
        OmegaConf.copy_cache(self._sweep_config, config)
        choices = cast(Tree, OmegaConf.to_container(config.hydra.runtime.choices))
        choices = {key: option for key, option in choices.items() if not key.startswith("hydra/")}
        return config, hydra_private.pickle_config(config), choices

    def _compose_job(
        self, group_overrides: tuple[str, ...], value_overrides: tuple[str, ...]
    ) -> JobConfig:
        with _translate_errors():
            base, pickled_base, choices = self._compose_base(group_overrides)
            config = hydra_private.copy_task_config(base)
            for override in value_overrides:
                _apply_override(override, config, choices)
        unresolved = _to_json_value(OmegaConf.to_container(config))
        resolved = _resolve_stable_values(config, base, unresolved)
        require_unmasked(resolved)
        job = base.hydra.job
        copied_variables = {name: os.environ[name] for name in job.env_copy}
        return JobConfig(
            pickled_base=pickled_base,
            unresolved=mask_secrets(unresolved, resolved),
            resolved=resolved,
            redacted=mask_secrets(restore_environment_references(resolved, unresolved), resolved),
            choices=choices,
            environment=get_environment_variables(unresolved) | copied_variables,
            hydra_job={"chdir": job.chdir, "env_set": OmegaConf.to_container(job.env_set)},
        )


def _require_entry_point(script: Script) -> None:
    """Reject `script` without executing it, if neither it nor its imports mention `hydra.main`."""
    if script.function or HYDRA_MAIN_PATTERN.search(script.source):
        return
    imports, _ = parse_imports(script.source, script.package)
    modules = trace_imports(imports, VERSION_ONLY_LIBRARIES).modules
    if not any(HYDRA_MAIN_PATTERN.search(module.source) for module in modules.values()):
        raise create_entry_point_error(script)


def _apply_override(override: str, config: DictConfig, groups: Iterable[str]) -> None:
    """Apply `override` to `config`. For an unknown key, suggest one of its keys or `groups`."""
    try:
        hydra_private.apply_overrides([override], config)
    except Exception as error:
        if "To append to your config" not in str(error):
            raise
        key = override.partition("=")[0]
        hint = suggest_choice(key, [*groups, *dict(iter_leaves(OmegaConf.to_container(config)))])
        if get_root_key(key) in OPTION_KEYS:
            hint = f"For the option of harness, write {KEY_PREFIX}{override}"
        raise InputError(
            f"The app's config has no key '{key}'. {hint}\nTo add the key, write +{override}",
            code="unknown-key",
        ) from None


def _resolve_stable_values(config: DictConfig, base: DictConfig, unresolved: Tree) -> Tree:
    """Resolve those interpolations in `unresolved` that give the same value in every run.

    `config` is the same tree as a `DictConfig`, and `base` provides the `hydra` node.
    """
    keys = [key for key, value in iter_leaves(unresolved) if "${" in repr(value)]
    if not keys:
        return unresolved

    def resolve_hydra_key(key: str) -> Any:
        if not key.startswith(STABLE_HYDRA_KEYS):
            raise LookupError(key)
        return OmegaConf.select(base.hydra, key)

    def resolve_key(key: str) -> Any:
        OmegaConf.clear_cache(config)
        value = OmegaConf.select(config, key, throw_on_missing=True)
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True)
        return _to_json_value(value)

    hydra_private.register_resolver("hydra", resolve_hydra_key)
    OmegaConf.clear_resolver("now")
    resolved = unresolved
    for key in keys:
        with suppress(Exception):  # as under Hydra, it is an error only if the app reads the key
            value = resolve_key(key)
            if value is not None and repr(value) == repr(resolve_key(key)):
                resolved = set_value(resolved, key, value)
    return resolved


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(_to_json_value(key)): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, Enum):
        return value.name
    if value is None or type(value) in (bool, int, float, str):
        return value
    return re.sub(r" at 0x\w+", "", str(value))


@contextmanager
def _translate_errors(
    message: str = "Cannot compose the app's config", code: str = "invalid-config"
) -> Iterator[None]:
    """Raise any exception as a one-line `InputError` with `code`, after `message`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reasons = [
            re.split(r"\n\s*(?:full_key|Config search path)", str(cause))[0]
            for cause in filter(None, (error, error.__cause__))
        ]
        reason = " ".join(": ".join(filter(None, reasons)).split())
        raise InputError(f"{message}: {reason}", code=code) from None


def _format_user_traceback(error: BaseException) -> str:
    """Format `error` without the frames of harness."""
    exception = traceback.TracebackException.from_exception(error)
    package_prefix = str(Path(__file__).parents[2]) + os.sep
    exception.stack[:] = [
        frame for frame in exception.stack if not frame.filename.startswith(package_prefix)
    ]
    return "".join(exception.format()).rstrip()
