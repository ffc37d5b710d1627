"""Compose a sweep into job templates, which needs no data."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.config.catalog import GROUPS, JOB_GROUPS, Catalog
from harness.config.compose import (
    Composer,
    escape_interpolations,
    find_unreferenced_keys,
    find_url_secrets,
    get_environment_variables,
    resolve_config,
)
from harness.config.instantiate import ObjectBuilder
from harness.config.overrides import MAX_JOB_COUNT, Axis
from harness.config.request import Case, Request, parse_request
from harness.config.schema import SWEEP_KEYS, SweepOptions, parse_sweep_options
from harness.config.suite import get_file_stem
from harness.config.trees import (
    Tree,
    get_root_key,
    iter_leaves,
    remove_key,
    set_value,
    to_canonical_json,
)
from harness.core.dataset import OUTER_FOLD_KEY
from harness.core.errors import InputError, suggest_choice
from harness.core.redaction import Redactor, find_secrets
from harness.planning.algorithms import METADATA_KEY, Algorithm, read_algorithm
from harness.planning.grids import Grid, build_grids, is_parameter_key, validate_parameter_axes
from harness.planning.portfolio_config import PortfolioEntry, list_portfolio_entries

MEMBERS_KEY = f"algorithm.{METADATA_KEY}.members"  # the jobs that a stored job combined
MAX_OUTER_FOLDS = 100
STANDARD_PREPROCESS = {"encode": True, "scale": "standard", "steps": {}, "pca": None}


@dataclass(frozen=True, eq=False)
class JobTemplate:
    """One algorithm on one dataset, with one value for each axis other than its parameters."""

    config: Tree  # unresolved, and without `SWEEP_KEYS`
    choices: Mapping[str, str]  # the option of each group
    dataset: Tree  # resolved
    split: Tree  # resolved
    algorithm: Algorithm
    grids: list[Grid]
    axes: Mapping[str, Axis]
    unreferenced_keys: frozenset[str]  # added with +, and used in no interpolation
    portfolio_entry: PortfolioEntry | None = None  # set if the template comes from `auto`
    name_keys: tuple[str, ...] = ()  # keys that appear in job names although no axis sets them
    is_tuned: bool = False  # whether the user specified a grid, ranges or a parameter

    def has_default_preprocess(self, *ignored_keys: str) -> bool:
        """Return whether the user left `preprocess` unchanged, apart from its `ignored_keys`."""
        keys = {key for key in self.axes if get_root_key(key) == "preprocess"}
        node = remove_key(remove_key(self.config["preprocess"], "splines"), "log_target")
        return keys <= {f"preprocess.{key}" for key in ignored_keys} and node == STANDARD_PREPROCESS


@dataclass(frozen=True, eq=False)
class SweepConfig:
    options: SweepOptions
    templates: tuple[JobTemplate, ...]
    swept_keys: tuple[str, ...]  # the keys with several values, other than parameters
    builder: ObjectBuilder
    catalog: Catalog


def compose_sweep(request: Request, catalog: Catalog, redactor: Redactor) -> SweepConfig:
    """Compose `request` from `catalog`. Its secrets are added to `redactor`, even on failure."""
    composer = Composer(catalog)
    builder = ObjectBuilder()
    cases, experiment = parse_request(request, catalog, composer, builder)
    factory = _TemplateFactory(catalog, composer, builder, redactor)
    templates = [template for case in cases for template in factory.create_templates(case)]
    metric_by_table = {table.name: table.metric for table in request.tables}
    for template in templates:
        if not template.config["metric"]:
            template.config["metric"] = metric_by_table.get(template.choices["dataset"])
    templates = [
        fold_template
        for template in _disambiguate_dataset_names(templates)
        for fold_template in _expand_outer_folds(template)
    ]
    swept_keys = _find_swept_keys(cases, templates)

    file_names = {template.dataset["name"] for template in templates if "path" in template.dataset}
    default_name = file_names.pop() if len(file_names) == 1 else "default"
    options = parse_sweep_options(
        factory.last_config, templates[-1].choices, experiment or default_name, experiment
    )
    return SweepConfig(options, tuple(templates), swept_keys, builder, catalog)


def apply_settings(template: JobTemplate, settings: Mapping[str, Any]) -> JobTemplate:
    """Return `template` with the dotted keys in `settings` set, and included in job names."""
    config = template.config
    for key, value in settings.items():
        config = set_value(config, key, value)
    name_keys = tuple(dict.fromkeys((*template.name_keys, *settings)))
    return replace(template, config=config, name_keys=name_keys)


def validate_job_count(job_count: int) -> None:
    if job_count > MAX_JOB_COUNT:
        raise InputError(
            f"This sweep exceeds the limit of {MAX_JOB_COUNT:,} jobs. Sweep fewer values, "
            "or use search=optuna.",
            code="too-many-jobs",
        )


class _Composition(NamedTuple):
    """The config of one algorithm, before the axes other than groups are applied."""

    config: Tree
    choices: Mapping[str, str]
    portfolio_entry: PortfolioEntry | None = None
    name_keys: tuple[str, ...] = ()


class _TemplateFactory:
    last_config: Tree  # the resolved config of the latest template, including `SWEEP_KEYS`

    def __init__(
        self, catalog: Catalog, composer: Composer, builder: ObjectBuilder, redactor: Redactor
    ) -> None:
        self._catalog = catalog
        self._composer = composer
        self._builder = builder
        self._redactor = redactor
        self._algorithms: dict[str, Algorithm] = {}

    def create_templates(self, case: Case) -> list[JobTemplate]:
        """Return a template for each combination of the axes in `case`, except parameters."""
        axes = _validate_axes(case)
        self._redactor.add_environment(get_environment_variables(list(axes.values())))
        self._redactor.add_secrets(find_secrets({key: axis.values for key, axis in axes.items()}))
        groups = [key for key in axes if key in GROUPS]
        value_axes = [axes[key] for key in axes if key not in GROUPS and not is_parameter_key(key)]
        value_axes.sort(key=lambda axis: (axis.layer, axis.key != "metric"))  # before metric.KEY
        templates = []
        for options in itertools.product(*(axes[group].values for group in groups)):
            choices = dict(zip(groups, map(str, options), strict=True))
            for composition in self._compose_algorithms(choices, axes):
                grids = None  # they do not depend on `values`
                for values in itertools.product(*(axis.values for axis in value_axes)):
                    config = _apply_axes(composition.config, value_axes, values)
                    template = self._create_template(config, composition, axes, grids)
                    grids = template.grids
                    templates.append(template)
        validate_parameter_axes(case, (template.algorithm for template in templates))
        return templates

    def _compose_algorithms(self, choices: dict[str, str], axes: Case) -> Iterator[_Composition]:
        """Yield the algorithms that `choices` implies.

        `auto` expands to its entries. An algorithm that combines other jobs adds its stored
        `members`, or its `default_members` if it is the only algorithm.
        """
        config, all_choices = self._composer.compose(choices)
        node = config["algorithm"]
        if "_line_up_" in node:
            budgets = axes["budget"].values if "budget" in axes else [config.get("budget")]
            for entry in list_portfolio_entries(node, any(budgets)):
                entry_choices = choices | {"algorithm": entry.algorithm}
                yield _Composition(*self._composer.compose(entry_choices), entry)
            return
        metadata = node.get(METADATA_KEY)
        if not isinstance(metadata, dict):  # `read_algorithm` validates it
            metadata = {}
        for member in metadata.get("members", ()):
            yield _Composition(
                config | {group: member[group] for group in member["options"]},
                all_choices | member["options"],
                name_keys=tuple(member["named"]),
            )
        is_only_algorithm = "algorithm" in axes and not axes["algorithm"].is_swept
        if is_only_algorithm and "default_members" in metadata and not metadata.get("members"):
            member_choices = choices | {"algorithm": metadata["default_members"]}
            yield from self._compose_algorithms(member_choices, axes)
        yield _Composition(remove_key(config, MEMBERS_KEY), all_choices)

    def _create_template(
        self, config: Tree, composition: _Composition, axes: Case, grids: list[Grid] | None
    ) -> JobTemplate:
        choices = composition.choices
        entry = composition.portfolio_entry
        name = choices["algorithm"]
        is_search = "ranges" in config["search"]
        presets = config["search"].get("ranges", config["grid"])
        if not isinstance(presets, dict):
            raise InputError(
                f"search.ranges must map algorithms to their ranges, got {presets!r}.",
                code="invalid-value",
            )
        preset = presets.get(name, entry.grid if entry and not is_search else None)
        # Presets are large, and only the one in `preset` is used.
        config = config | {"grid": {}}
        if is_search:
            config["search"] = config["search"] | {"ranges": {}}

        self._redactor.add_environment(get_environment_variables([config, preset]))
        # An axis may still provide a missing parameter.
        node = {key: value for key, value in config["algorithm"].items() if value != "???"}
        resolved, redacted = resolve_config(config | {"algorithm": node})
        self._redactor.add_secrets(find_secrets([resolved, preset]))
        self._redactor.add_secrets(find_url_secrets(resolved["dataset"].get("url")))
        self.last_config = resolved
        if name not in self._algorithms:
            self._algorithms[name] = read_algorithm(name, resolved["algorithm"], self._builder)
        grids = grids or build_grids(self._algorithms[name], preset, axes, self._catalog)
        dataset_name = _get_dataset_name(redacted["dataset"], choices["dataset"])
        job_keys = [key for key in (*JOB_GROUPS, *config) if key not in (*SWEEP_KEYS, "grid")]
        template = JobTemplate(
            config={key: config[key] for key in job_keys},
            choices=choices,
            dataset=resolved["dataset"] | {"name": dataset_name},
            split=resolved["split"] | {"name": choices["split"]},
            algorithm=self._algorithms[name],
            grids=grids,
            axes=axes,
            unreferenced_keys=find_unreferenced_keys(config, grids),
            portfolio_entry=entry,
            name_keys=composition.name_keys,
            is_tuned=is_search or bool(presets) or any(map(is_parameter_key, axes)),
        )
        if entry is None:
            return template
        # The user's preset grid and preprocessing replace those of the entry.
        settings: Tree = {}
        if not presets.get(name):
            settings |= {f"algorithm.{key}": value for key, value in entry.parameters.items()}
        if template.has_default_preprocess():
            settings |= {f"preprocess.{key}": value for key, value in entry.preprocess.items()}
        return apply_settings(template, settings)


def _validate_axes(case: Case) -> Case:
    """Validate the axes of `case`, and return them with `plots=a,b` converted to one list."""
    axes = dict(case)
    if "plots" in axes and len(axes["plots"].values) > 1:
        axes["plots"] = replace(axes["plots"], values=(list(axes["plots"].values),))
    job_axes = [axis for key, axis in axes.items() if not is_parameter_key(key)]
    for axis in job_axes:
        if axis.interval:
            raise InputError(
                f"{axis.key} cannot be an interval: only an algorithm's parameters can.",
                code="not-sweepable",
            )
        if len(axis.values) > 1 and get_root_key(axis.key) in (*SWEEP_KEYS, "metric"):
            raise InputError(
                f"{axis.key} takes one value for the whole sweep. Quote any comma in it.",
                code="not-sweepable",
            )
    validate_job_count(math.prod(len(axis.values) for axis in job_axes))
    return axes


def _apply_axes(config: Tree, axes: Sequence[Axis], values: Sequence[Any]) -> Tree:
    """Return `config` with each of `axes` set to the corresponding item of `values`."""
    for axis, value in zip(axes, values, strict=True):
        root = get_root_key(axis.key)
        if root not in config and not axis.is_addition:
            hint = suggest_choice(root, [*config, "experiment"])
            raise InputError(f"Unknown key {root}. {hint}", code="unknown-key")
        if axis.key in ("executor.name", "split.name"):
            raise InputError(f"Unknown key {axis.key}. Write {root}={value}.", code="unknown-key")
        if axis.is_deletion and axis.key == root:
            raise InputError(
                f"~{root}: a top-level key can be changed, but not deleted.",
                code="invalid-override",
            )
        if axis.key.startswith("metric.") and isinstance(config["metric"], str):
            config = config | {"metric": {"function": config["metric"]}}
        if axis.is_deletion:
            config = remove_key(config, axis.key)
        else:
            config = set_value(config, axis.key, value)
    return config


def _find_swept_keys(cases: Sequence[Case], templates: Sequence[JobTemplate]) -> tuple[str, ...]:
    """Return the keys other than parameters that vary in `cases`, and reject any that must not."""
    swept_keys = set()
    for key in sorted({key for case in cases for key in case}):
        values = {to_canonical_json(v) for case in cases if key in case for v in case[key].values}
        is_partial = any(key not in case for case in cases)
        if len(values) + is_partial <= 1:
            continue
        if get_root_key(key) in SWEEP_KEYS:
            raise InputError(
                f"{key} takes one value for the whole sweep. Put it under `params:`.",
                code="not-sweepable",
            )
        if all(_is_unreferenced(key, template) for template in templates):
            raise InputError(
                f"{key} is unused, so each of its values would give the same model. Sweep a "
                f"parameter, as in algorithm.X=..., or pass it to one: 'algorithm.X=${{{key}}}'.",
                code="unused-key",
            )
        if not is_parameter_key(key) and key != OUTER_FOLD_KEY:
            swept_keys.add(key)
    if len({repr(template.split.get("outer_fold")) for template in templates}) > 1:
        swept_keys.add(OUTER_FOLD_KEY)
    return tuple(sorted(swept_keys))


def _is_unreferenced(key: str, template: JobTemplate) -> bool:
    leaves = [leaf for leaf, _ in iter_leaves(template.config) if f"{leaf}.".startswith(f"{key}.")]
    return bool(leaves) and template.unreferenced_keys.issuperset(leaves)


def _expand_outer_folds(template: JobTemplate) -> list[JobTemplate]:
    """For a nested split, copy `template` for all rows (the model) and each outer fold (scores)."""
    if template.split.get("method") != "nested" or "outer_fold" in template.split:
        return [template]
    count = template.split.get("outer_folds")
    if type(count) is not int or not 2 <= count <= MAX_OUTER_FOLDS:
        raise InputError(
            f"split.outer_folds must be an integer from 2 to {MAX_OUTER_FOLDS}, got {count!r}.",
            code="invalid-value",
        )
    return [
        replace(
            template,
            config=set_value(template.config, OUTER_FOLD_KEY, fold),
            split=template.split | {"outer_fold": fold},
        )
        for fold in ("all", *range(count))
    ]


def _get_dataset_name(node: Tree, option: str) -> str:
    """Return the name of the dataset `option`, whose redacted config is `node`."""
    if node.get("name"):
        return str(node["name"])
    if option == "file" and isinstance(node.get("path"), str):
        # Names are stored, so use the name of an environment variable and not its value.
        return get_file_stem(re.sub(r"\$\{oc\.env:\s*(\w+)[^}]*\}", r"\1", node["path"]))
    return option


def _disambiguate_dataset_names(templates: Sequence[JobTemplate]) -> Iterator[JobTemplate]:
    """Yield `templates`, where files with equal names are named by a unique path suffix."""
    paths = [Path(str(template.dataset.get("path") or "")).parts for template in templates]
    paths_by_name = defaultdict(set)
    for template, path in zip(templates, paths, strict=True):
        paths_by_name[template.dataset["name"]].add(path)
    for template, path in zip(templates, paths, strict=True):
        name = template.dataset["name"]
        duplicates = paths_by_name[name]
        if path and len(duplicates) > 1:
            depth = 2
            while len({duplicate[-depth:] for duplicate in duplicates}) < len(duplicates):
                depth += 1
            name = Path(*path[-depth:]).as_posix()
        config = set_value(template.config, "dataset.name", escape_interpolations(name))
        yield replace(template, config=config, dataset=template.dataset | {"name": name})
