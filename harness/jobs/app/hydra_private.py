"""All uses of Hydra's private API for apps. This module supports Hydra 1.3 and 1.4.

Hydra composes every job's config twice. Here each choice of groups is composed once, and a job's
other overrides are applied to a copy by Hydra's own code.
"""

import argparse
import copy
import importlib
import inspect
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any

import hydra
from hydra._internal import config_loader_impl
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import (
    create_automatic_config_search_path,
    detect_calling_file_or_module_from_task_function,
    detect_task_name,
    get_args_parser,
)
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from harness.core.errors import InputError

IS_HYDRA_1_3 = hydra.__version__.startswith("1.3.")
SWEEPER_PLUGINS = ("optuna", "ax", "nevergrad")
SWEEPER_STUB = {"defaults": [{"optional sampler": None}, "_self_"]}
LAUNCHER_PLUGINS = ("joblib", "ray", "ray_aws", "rq", "submitit_local", "submitit_slurm")
PLUGIN_KEY_PATTERN = re.compile(r"^(?=hydra\.(sweeper|launcher)\.)")


@dataclass(frozen=True)
class MainCall:
    """A call of a `@hydra.main` function."""

    function: Callable[[Any], Any]
    config_path: str | None
    config_name: str | None
    config_dir: str | None
    overrides: Sequence[str]  # from `sys.argv`, which the script may extend


@contextmanager
def intercept_main(handler: Callable[[MainCall], None]) -> Iterator[None]:
    """Make each call of a `@hydra.main` function call `handler` instead of running Hydra."""
    module = sys.modules["hydra.main"]

    def run_hydra(
        args: Any, task_function: Any, config_path: Any, config_name: Any, **_: Any
    ) -> None:
        path = args.config_path or config_path
        name = args.config_name or config_name
        handler(MainCall(task_function, path, name, args.config_dir, args.overrides))

    with (
        _patch_attribute(module, "_run_hydra", run_hydra),
        _patch_attribute(module, "get_args_parser", _create_args_parser),
    ):
        yield


def _create_args_parser() -> argparse.ArgumentParser:
    """Build Hydra's parser. Hydra 1.3 passes a lazy object as `help`, which argparse rejects."""
    with _patch_attribute(argparse._ActionsContainer, "_check_help", lambda *_: None):
        return get_args_parser()


@contextmanager
def _patch_attribute(target: object, name: str, value: object) -> Iterator[None]:
    original = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, original)


def _register_plugin_stubs() -> None:
    """Let a config select one of Hydra's sweepers or launchers without its plugin.

    An installed sweeper's schema is replaced too, so that only the app's settings are read.
    """
    Plugins.instance()  # imports the installed plugins, which register their configs
    store = ConfigStore.instance()
    sweepers = store.repo["hydra"]["sweeper"]
    nodes: dict[str, Any] = dict.fromkeys(SWEEPER_PLUGINS, SWEEPER_STUB)
    nodes["basic"] = OmegaConf.to_container(sweepers["basic.yaml"].node)  # accepts any key
    for name, node in nodes.items():
        sweepers.pop(f"{name}.yaml", None)
        store.store(name, node, group="hydra/sweeper")
    for name in LAUNCHER_PLUGINS:
        if f"{name}.yaml" not in store.repo["hydra"]["launcher"]:
            store.store(name, {}, group="hydra/launcher")


def is_main(value: object) -> bool:
    """Return whether `value` is a `@hydra.main` function, possibly under other decorators."""

    def is_hydra_wrapper(function: Any) -> bool:
        return inspect.isfunction(function) and function.__code__.co_name == "decorated_main"

    return inspect.isfunction(value) and is_hydra_wrapper(
        inspect.unwrap(value, stop=is_hydra_wrapper)
    )


def wrap_as_main(function: Callable[[Any], Any]) -> Callable[[], Any]:
    """Apply `hydra.main` to `function`, with the config.yaml in --config-dir if there is one."""
    directory = dict(pairwise(sys.argv)).get("--config-dir")
    options: dict[str, Any] = {"version_base": None} if IS_HYDRA_1_3 else {}
    if directory and Path(directory, "config.yaml").exists():
        options["config_name"] = "config"
    return hydra.main(config_path=None, **options)(function)


def register_resolver(name: str, resolver: Callable[..., Any]) -> None:
    """Register `resolver` as `name`, replacing any existing one."""
    register: Any = OmegaConf.register_new_resolver if IS_HYDRA_1_3 else OmegaConf.register_resolver
    register(name, resolver, replace=True)


def warm_up_hydra() -> None:
    """Discover the plugins and build the grammars, so that forked jobs inherit them."""
    Plugins.instance()
    for override in ("+a.b=[1,2.0,c,'d']", "a=1e-3", "a=b", "a=0.1"):
        _parse_override(override)
    config = OmegaConf.create({"a": 1, "b": "x/${a}/${oc.select:c.d,%e-f}.g"})
    OmegaConf.to_yaml(config, resolve=True)


@cache
def _parse_override(override: str) -> Override:
    return OverridesParser.create().parse_override(override)


class ConfigLoader:
    """Composes the configs of an app, with the search path that Hydra would use for `main`."""

    def __init__(self, main: MainCall) -> None:
        self.main = main
        file, module = detect_calling_file_or_module_from_task_function(main.function)
        task_name = detect_task_name(file, module)
        # With a file, the config directory of an imported function needs no __init__.py.
        file = file or getattr(sys.modules.get(module or ""), "__file__", None)
        search_path = create_automatic_config_search_path(file, module, main.config_path)
        if main.config_dir is not None:
            if not Path(main.config_dir).is_dir():
                raise InputError(
                    f"--config-dir {main.config_dir} is not a directory.", code="not-a-directory"
                )
            uri = f"file://{Path(main.config_dir).absolute()}"
            search_path.prepend("command-line", uri, SearchPathQuery(provider="schema"))
        _register_plugin_stubs()
        GlobalHydra.instance().clear()
        self._loader: Any = Hydra.create_main_hydra2(task_name, search_path).config_loader

    def find_groups(self, overrides: Sequence[str]) -> dict[str, list[str]]:
        """Return the options of each config group that `overrides` set."""
        name = self.main.config_name
        _, repository = self._loader._parse_overrides_and_create_caching_repo(name, [*overrides])
        return {
            key: repository.get_group_options(key, ObjectType.CONFIG)
            for key in (_parse_override(override).key_or_group for override in overrides)
            if repository.group_exists(key)
        }

    def compose(self, overrides: Sequence[str], is_sweep: bool = False) -> DictConfig:
        """Compose the config with `overrides`. With `is_sweep`, mandatory groups may be unset."""
        setup_globals()
        mode = RunMode.MULTIRUN if is_sweep else RunMode.RUN
        overrides = [PLUGIN_KEY_PATTERN.sub("++", text) for text in overrides]  # stubs have no keys
        return self._loader.load_configuration(
            self.main.config_name, ["hydra.mode=MULTIRUN", *overrides], mode
        )

    def run_job(
        self,
        function: Callable[[Any], Any],
        config: DictConfig,
        overrides: Sequence[str],
        number: int,
    ) -> JobReturn:
        """Run `function` as job `number`, like Hydra's launcher. `config` includes `overrides`."""
        task_overrides = [
            override
            for override in map(_parse_override, overrides)
            if not override.is_hydra_override()
        ]
        job = config.hydra.job
        config.hydra.overrides.task = [override.input_line for override in task_overrides]
        with open_dict(config):
            job.id = number
            job.num = number
        if IS_HYDRA_1_3:  # later versions resolve it from the overrides
            rule = job.config.override_dirname
            job.override_dirname = config_loader_impl.get_overrides_dirname(
                task_overrides, rule.exclude_keys, rule.item_sep, rule.kv_sep
            )
        context: Any = HydraContext(self._loader, Callbacks(config))
        if not IS_HYDRA_1_3:
            policy = importlib.import_module("hydra._internal.execution_policy")
            context.execution_whitelist = policy._get_active_execution_whitelist()
        function = wraps(self.main.function)(function)  # callbacks receive it
        return run_job(function, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)


def apply_overrides(overrides: Sequence[str], config: DictConfig) -> None:
    """Apply `overrides`, none of which selects a group's option, to `config` in place."""
    ConfigLoaderImpl._apply_overrides_to_config(list(map(_parse_override, overrides)), config)


def copy_task_config(config: DictConfig) -> DictConfig:
    """Copy `config` without its `hydra` node, which is slow to copy."""
    node = config.__dict__["_content"].pop("hydra")
    try:
        return copy.deepcopy(config)
    finally:
        config.__dict__["_content"]["hydra"] = node


def pickle_config(config: DictConfig) -> bytes | None:
    """Pickle `config`, or return None if a class in it cannot be imported."""
    try:
        return pickle.dumps(config)
    except pickle.PicklingError, AttributeError, TypeError:
        return None


def create_callbacks(config: DictConfig) -> Any:
    return Callbacks(config)
