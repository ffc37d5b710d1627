"""Compose and resolve configs. For table sweeps, only this module uses Hydra's internal loader.

A private loader gives the user's files precedence, registers no plugin, and works inside another
Hydra app.
"""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from harness.config.catalog import GROUPS, Catalog
from harness.config.trees import Tree, compute_digest, iter_leaves, set_value
from harness.core.errors import InputError
from harness.core.redaction import MASK, Redactor, find_secrets

ROOT_CONFIG_NAME = "harness_root"
URL_PATTERN = re.compile(r"\w+://(?:(?P<user>[^/?]*)@)?[^?]*(?:\?(?P<query>.*))?")
PUBLIC_QUERY_KEYS = ("", "dl", "download", "export", "format", "output", "raw", "ref", "version")
ENVIRONMENT_NAME_PATTERN = re.compile(r"oc\.env:[\s\\'\"]*(\w+)")
INTERPOLATION_PATTERN = re.compile(r"(?:\$\{[^{}]*)+(?:\}[^{}'\"]*)*\}")
DOTTED_KEY_PATTERN = re.compile(r"[\w-]+(?:\.[\w-]+)*")
SECRET_LABEL_LENGTH = 4  # hex digits: enough to distinguish swept secrets, too few to identify one


class Composer:
    """Composes the root config for any choice of options in `catalog`, reading each file once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        Plugins.instance()  # registers the file and package config sources
        setup_globals()  # registers Hydra's resolvers, such as ${now:%Y-%m-%d}
        search_path = ConfigSearchPathImpl()
        search_path.append("hydra", "pkg://hydra.conf")
        for directory in catalog.config_directories:
            search_path.append("harness", f"file://{directory}")
        search_path.append("schema", "structured://")
        self._loader = ConfigLoaderImpl(search_path)
        self._added_nodes: dict[tuple[str, str], Tree] = {}
        self._get_file_node = cache(self._read_self_contained_node)
        self._get_hydra_config = cache(self._compose_with_hydra)

    def has_option(self, group: str, option: str) -> bool:
        return (group, option) in self._added_nodes or option in self._catalog.list_options(group)

    def add_option(self, group: str, option: str, node: Tree) -> None:
        """Define `option` of `group` as `node`, without a file."""
        self._added_nodes[group, option] = node

    def get_added_target(self, algorithm: str) -> Any:
        """Return the `_target_` that `add_option` defined for `algorithm`, or None."""
        return self._added_nodes.get(("algorithm", algorithm), {}).get("_target_")

    def compose(self, choices: Mapping[str, str]) -> tuple[Tree, dict[str, str]]:
        """Return the unresolved config for `choices`, and the resulting option of every group."""
        nodes: Tree = {}
        file_nodes = {}
        for group, option in choices.items():
            if (group, option) in self._added_nodes:
                nodes[group] = self._added_nodes[group, option]
            else:
                file_nodes[group] = self._get_file_node(group, option)
        # A composition takes 40 ms, so self-contained options bypass Hydra.
        if None not in file_nodes.values():
            nodes |= file_nodes
        overrides = [f"{key}='{option}'" for key, option in choices.items() if key not in nodes]
        config, hydra_choices = self._get_hydra_config(tuple(sorted(overrides)))
        return config | nodes, {**hydra_choices, **choices}

    def _read_self_contained_node(self, group: str, option: str) -> Tree | None:
        """Return the node of `option`, or None if it can affect keys outside `group`."""
        path = self._catalog.get_option_path(group, option)
        node = read_yaml(path)
        if "defaults" in node or b"@package" in path.read_bytes():
            return None
        return node

    def _compose_with_hydra(self, overrides: tuple[str, ...]) -> tuple[Tree, dict[str, str]]:
        with _translate_errors("Cannot compose the config"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about _self_, for each file that extends another
            composed = self._loader.load_configuration(ROOT_CONFIG_NAME, [*overrides], RunMode.RUN)
        config = cast(Tree, OmegaConf.to_container(composed))
        choices = config.pop("hydra")["runtime"]["choices"]
        return config, {group: choices[group] for group in GROUPS}


def read_yaml(path: Path) -> Tree:
    """Return the unresolved mapping in the file `path`."""
    with _translate_errors(f"Cannot read {os.path.relpath(path)}"):
        content = OmegaConf.to_container(OmegaConf.load(path))
    if not isinstance(content, dict):
        raise InputError(
            f"{os.path.relpath(path)} must contain a mapping, not a list.", code="invalid-config"
        )
    return cast(Tree, content)


@contextmanager
def _translate_errors(message: str) -> Iterator[None]:
    """Raise Hydra's and OmegaConf's errors as a one-line `InputError` after `message`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as error:
        reason = str(error) or str(error.__cause__)
        reason = re.split(r"\n\s*(?:object_type|Config search path)", reason)[0]
        raise InputError(f"{message}: {' '.join(reason.split())}", code="invalid-config") from None


def resolve_config(config: Tree) -> tuple[Tree, Tree]:
    """Return the resolved `config`, and a redacted copy that is safe to display and store.

    In the copy, credentials are masked and references to the environment remain unresolved. If
    there is nothing to resolve or mask, both results are `config` itself.
    """
    resolved = config
    redacted = config
    text = repr(config)
    if "${" in text or "???" in text:
        with _translate_errors("Cannot resolve the config"):
            node = OmegaConf.create(config)
            resolved = cast(Tree, OmegaConf.to_container(node, resolve=True, throw_on_missing=True))
        redacted = restore_environment_references(resolved, config)
    url = redacted.get("dataset", {}).get("url")
    if "${" not in str(url):
        for secret in find_url_secrets(url):
            url = url.replace(f"?{secret}", f"?{MASK}").replace(f"//{secret}@", f"//{MASK}@")
            redacted = set_value(redacted, "dataset.url", url)
    return resolved, mask_secrets(redacted, resolved)


def unresolve_config(redacted: Tree) -> Tree:
    """Return a config that resolves to `redacted`, and reads the environment again."""
    return restore_environment_references(escape_interpolations(redacted), redacted)


def escape_interpolations(value: Any) -> Any:
    """Escape each `${` in `value`, so that resolving the result gives `value`."""
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def restore_environment_references(config: Tree, unresolved: Tree) -> Tree:
    """Copy to `config` the leaves of `unresolved` that may read the environment.

    A leaf may do so indirectly, by naming any component of the key of another such leaf.
    """
    pending = {key: value for key, value in iter_leaves(unresolved) if "${" in repr(value)}
    markers = {"oc.env"}
    while True:
        keys = [key for key in pending if any(marker in repr(pending[key]) for marker in markers)]
        if not keys:
            return config
        for key in keys:
            config = set_value(config, key, pending.pop(key))
            markers.update(key.split("."))


def get_environment_variables(config: object) -> dict[str, str]:
    """Return the environment variables that `config` reads."""
    names = ENVIRONMENT_NAME_PATTERN.findall(repr(config))
    return {name: os.environ[name] for name in names if name in os.environ}


def find_unreferenced_keys(config: Tree, grids: object) -> frozenset[str]:
    """Return the user-added keys of `config` that no built-in key and none of `grids` refers to."""
    builtin_keys = _get_builtin_keys()
    added = {key: value for key, value in config.items() if key not in builtin_keys}
    unreferenced = dict(iter_leaves(added))
    referrers = [grids, *(value for key, value in config.items() if key in builtin_keys)]
    while unreferenced and referrers:
        interpolations = " ".join(INTERPOLATION_PATTERN.findall(repr(referrers)))
        names = [f".{name}." for name in DOTTED_KEY_PATTERN.findall(interpolations)]
        referrers = [
            unreferenced.pop(key)
            for key in list(unreferenced)
            if any(name in f".{key}." or f".{key}." in name for name in names)
        ]
    return frozenset(unreferenced)


@cache
def _get_builtin_keys() -> frozenset[str]:
    packaged_directory = Catalog.discover().config_directories[-1]
    return frozenset((*GROUPS, *read_yaml(packaged_directory / f"{ROOT_CONFIG_NAME}.yaml")))


def mask_secrets(config: Tree, resolved: Tree) -> Tree:
    """Mask the credentials of `resolved` in `config`, which is returned itself if it has none."""
    secrets = set(find_secrets(resolved))
    if not secrets:
        return config
    # A value from the environment is not in `config`, so an equal setting is a coincidence.
    environment_text = "\n".join(get_environment_variables(config).values())
    literals = [secret for secret in secrets if secret not in environment_text]
    return Redactor(literals).redact_config(config)


def label_masked_settings(settings: Tree, resolved: Tree, swept_keys: Iterable[str]) -> Tree:
    """Return `settings`, where masked values of `swept_keys` differ if they do in `resolved`."""
    masked_keys = [key for key in swept_keys if settings.get(key) == MASK]
    if not masked_keys:
        return settings
    values = dict(iter_leaves(resolved))
    return settings | {
        key: MASK + compute_digest(values[key])[:SECRET_LABEL_LENGTH] for key in masked_keys
    }


def require_unmasked(resolved: Tree) -> None:
    """Reject the config `resolved` if it has a mask, from a stored run, instead of a secret."""
    if MASK not in repr(resolved):
        return
    for key, value in iter_leaves(resolved):
        if MASK in str(value) and MASK in find_secrets(value, key):
            raise InputError(
                f"{key} contains a credential, which is stored as {MASK}. Pass {key} again, or "
                "read it from an environment variable with ${oc.env:NAME}.",
                code="masked-secret",
            )


def find_url_secrets(url: object) -> list[str]:
    """Return the credentials of `url`, and its query unless all keys are in `PUBLIC_QUERY_KEYS`."""
    match = URL_PATTERN.fullmatch(str(url))
    if match is None:
        return []
    secrets = [match["user"]]
    query_keys = {pair.partition("=")[0] for pair in (match["query"] or "").split("&")}
    if not query_keys.issubset(PUBLIC_QUERY_KEYS):
        secrets.insert(0, match["query"])
    return [secret for secret in secrets if secret]
