"""The input of a sweep, and its conversion to axes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.config.catalog import GROUPS, JOB_GROUPS, Catalog
from harness.config.compose import Composer, escape_interpolations, read_yaml
from harness.config.instantiate import ObjectBuilder
from harness.config.overrides import (
    Axis,
    Layer,
    create_literal_axis,
    parse_override,
    parse_yaml_axis,
)
from harness.config.trees import Tree
from harness.core.errors import InputError, suggest_choice

IS_ARRAY = "harness.is_array"  # the key in `DataFrame.attrs` that marks a converted array
EXPERIMENT_KEYS = ("description", "params", "cases", "check")

Case = dict[str, Axis]  # by key: the axes of one Cartesian product


@dataclass(frozen=True)
class TableSource:
    """A dataset from `--data` or a suite. An in-memory table has no `path`."""

    name: str
    path: str | None
    target: Any
    task: str | None = None
    test: str | bool | None = None  # the path of the test set, or True if it is in memory
    metric: str | None = None  # applies unless the sweep sets `metric`


@dataclass(frozen=True, eq=False)
class InMemorySplit:
    """A table whose `test` set is a DataFrame. `train` is a DataFrame or a path."""

    train: Any
    test: Any


def get_test_frame_key(name: str) -> str:
    """Return the key of the test set of the table `name` among the in-memory frames."""
    return f"{name}\0test"


@dataclass(frozen=True)
class AppSource:
    """The user's Hydra app."""

    target: str  # a script or a module, with an optional ":function"
    flags: tuple[str, ...] = ()  # Hydra's flags, such as --config-name
    is_check: bool = False  # `check` may add seeds to the sweep


@dataclass(frozen=True)
class Request:
    """The arguments of one sweep."""

    overrides: Sequence[str] = ()
    config_dir: str | Path | None = None
    tables: Sequence[TableSource] = ()
    estimators: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # one value each, which is any object
    defaults: Mapping[str, Any] = field(default_factory=dict)  # have the lowest precedence
    stored_job: tuple[Tree, Mapping[str, Any]] | None = None  # the config and settings to repeat
    app: AppSource | None = None


def parse_request(
    request: Request, catalog: Catalog, composer: Composer, builder: ObjectBuilder
) -> tuple[list[Case], str | None]:
    """Return the cases of `request`, and the name of its experiment file if it has one.

    Tables and objects in `request` are converted by `builder`, and added to `composer` as options.
    """
    command_axes = [parse_override(text, Layer.COMMAND, catalog) for text in request.overrides]
    for key, value in request.settings.items():
        node = builder.to_config(value)
        if key == "split" and isinstance(node, dict) and "_target_" in node:  # a splitter object
            class_name = node["_target_"].rpartition(".")[2]
            composer.add_option(key, class_name, node)
            node = class_name
        command_axes.append(create_literal_axis(key, node, Layer.COMMAND))
    estimator_nodes = _convert_estimators(request.estimators, builder)
    command_axes = _add_options("algorithm", estimator_nodes, command_axes, composer)
    command_axes = _add_options("dataset", _convert_tables(request.tables), command_axes, composer)

    base_axes = [create_literal_axis(*item, Layer.PRESET) for item in request.defaults.items()]
    if request.stored_job:
        base_axes += _convert_stored_job(*request.stored_job, composer)

    experiments = _list_axis_values(command_axes, "experiment")
    if len(experiments) > 1:
        raise InputError(
            f"A sweep takes one experiment, got {len(experiments)}. Run them separately.",
            code="not-sweepable",
        )
    if not experiments:
        return [_merge_axes([*base_axes, *command_axes], composer)], None
    experiment = str(experiments[0])
    command_axes = [axis for axis in command_axes if axis.key != "experiment"]
    cases = [
        _merge_axes([*base_axes, *experiment_axes, *command_axes], composer)
        for experiment_axes in _read_experiment(experiment, catalog)
    ]
    return cases, experiment


def _list_axis_values(axes: Iterable[Axis], key: str) -> list[Any]:
    return [value for axis in axes if axis.key == key for value in axis.values]


def _merge_axes(axes: Iterable[Axis], composer: Composer) -> Case:
    """Return the last of `axes` for each key, in the order in which they apply."""
    case: Case = {}
    for axis in axes:
        if axis.key in ("algorithm", "algorithm._target_"):
            axis = _add_class_options(axis, composer)
        if axis.key in GROUPS and (axis.is_deletion or axis.interval):
            raise InputError(
                f"{axis.key} must be one of the options in `harness list {axis.key}`.",
                code="unknown-option",
            )
        case.pop(axis.key, None)
        case[axis.key] = axis
    return case


def _add_class_options(axis: Axis, composer: Composer) -> Axis:
    """Add an algorithm to `composer` for each class path in `axis`, as in `xgboost.XGBClassifier`.

    Return `axis` with the names of the options: the class name if it is unique, or else the path.
    """
    values = list(dict.fromkeys(map(str, axis.values)))
    class_names = [value.rpartition(".")[2] for value in values]
    options = []
    for value, class_name in zip(values, class_names, strict=True):
        option = value
        if re.fullmatch(r"\w+(\.\w+)+", value) and not composer.has_option("algorithm", value):
            is_available = composer.get_added_target(class_name) in (None, value)
            if is_available and class_names.count(class_name) == 1:
                option = class_name
            composer.add_option("algorithm", option, {"_target_": value})
        options.append(option)
    return Axis("algorithm", tuple(options), axis.layer, is_deletion=axis.is_deletion)


def _convert_tables(tables: Iterable[TableSource]) -> dict[str, Tree]:
    return {
        table.name: {
            key: escape_interpolations(value)
            for key, value in vars(table).items()
            if value is not None and key != "metric"
        }
        for table in tables
    }


def _convert_estimators(estimators: Mapping[str, Any], builder: ObjectBuilder) -> dict[str, Tree]:
    for name, estimator in estimators.items():
        if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
            raise InputError(
                f"'{name}' is not an estimator object, such as Ridge(alpha=1.0).",
                code="invalid-estimator",
            )
    return {str(name): builder.to_config(estimator) for name, estimator in estimators.items()}


def _add_options(
    group: str, nodes: Mapping[str, Tree], axes: list[Axis], composer: Composer
) -> list[Axis]:
    """Add `nodes` to `composer` as options of `group`, and return `axes` with them selected."""
    if not nodes:
        return axes
    for name, node in nodes.items():
        composer.add_option(group, name, node)
    options = [value for value in _list_axis_values(axes, group) if value != "file"]
    is_suite_subset = group == "dataset" and options and nodes.keys() >= set(options)
    if not is_suite_subset:
        options = [*nodes, *options]
    other_axes = [axis for axis in axes if axis.key != group]
    return [Axis(group, tuple(options), Layer.COMMAND), *other_axes]


def _convert_stored_job(
    config: Tree, settings: Mapping[str, Any], composer: Composer
) -> list[Axis]:
    """Return the axes that reproduce the job with `config` and `settings`."""
    axes = []
    for key, value in config.items():
        if key == "split" and not any(name.startswith("split.") for name in settings):
            continue  # unsupervised jobs have no split
        if key in JOB_GROUPS:
            composer.add_option(key, settings[key], value)
            value = settings[key]
        axes.append(Axis(key, (value,), Layer.EXPERIMENT, is_addition=key not in JOB_GROUPS))
    return axes


def _read_experiment(name: str, catalog: Catalog) -> list[list[Axis]]:
    """Return the axes of each case of the experiment `name` in `catalog`."""
    path = catalog.get_option_path("experiment", name)
    content = read_yaml(path)
    for key in content:
        if key not in EXPERIMENT_KEYS:
            raise InputError(
                f"{path.name} has an unknown key '{key}'; settings go under `params:`. "
                f"{suggest_choice(key, EXPERIMENT_KEYS)}",
                code="unknown-key",
            )
    params = content.get("params") or {}
    cases = content.get("cases") or [{}]
    if not isinstance(cases, list) or not all(isinstance(node, dict) for node in [params, *cases]):
        raise InputError(
            f"In {path.name}, `params` must be a mapping, and `cases` a list of mappings.",
            code="invalid-config",
        )
    check_axes = []
    if "check" in content:
        check_axes.append(create_literal_axis("check", content["check"], Layer.EXPERIMENT))
    return [
        check_axes
        + [
            parse_yaml_axis(str(key), value, Layer.EXPERIMENT, catalog)
            for key, value in [*params.items(), *case.items()]
        ]
        for case in cases
    ]
