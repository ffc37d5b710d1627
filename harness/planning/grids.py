"""Merge the parameter axes of an algorithm from presets, the experiment and the command line."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from harness.config.catalog import Catalog
from harness.config.overrides import Axis, Layer, parse_yaml_axis
from harness.core.errors import InputError, suggest_choice
from harness.planning.algorithms import Algorithm

Grid = dict[str, Axis]  # by parameter


def is_parameter_key(key: str) -> bool:
    """Return whether the config `key` sets a parameter of an algorithm."""
    return key.startswith(("algorithm.", "grid."))


def build_grids(
    algorithm: Algorithm, preset: Any, axes: Mapping[str, Axis], catalog: Catalog
) -> list[Grid]:
    """Return each grid in `preset`, overridden by those `axes` that apply to `algorithm`."""
    overrides: Grid = {}
    for axis in sorted(axes.values(), key=_get_precedence):
        for prefix in ("algorithm.", f"grid.{algorithm.name}."):
            parameter = axis.key.removeprefix(prefix)
            if axis.key.startswith(prefix) and algorithm.accepts_parameter(parameter):
                overrides[parameter] = axis
    if not isinstance(preset, list):
        preset = [preset or {}]
    return [
        _remove_alternatives(algorithm, _parse_preset(algorithm, node, catalog) | overrides)
        for node in preset
    ]


def _parse_preset(algorithm: Algorithm, node: Any, catalog: Catalog) -> Grid:
    if not isinstance(node, dict):
        raise InputError(
            f"The grid for {algorithm.name} must map parameters to values, got {node!r}.",
            code="invalid-value",
        )
    grid = {}
    for parameter, values in node.items():
        key = f"grid.{algorithm.name}.{parameter}"
        _require_parameter(key, parameter, [algorithm])
        if values == []:
            raise InputError(f"{key} has no values, so the sweep is empty.", code="empty-sweep")
        if isinstance(values, list):
            grid[parameter] = Axis(key, tuple(values), Layer.PRESET)
        else:  # an algorithm's name need not be a valid Hydra key
            axis = parse_yaml_axis("value", values, Layer.PRESET, catalog)
            grid[parameter] = replace(axis, key=key)
    return grid


def _remove_alternatives(algorithm: Algorithm, grid: Grid) -> Grid:
    """Return `grid` in which each axis deletes the parameter of `algorithm` that it replaces."""
    result = dict(grid)
    for parameter, axis in grid.items():
        alternative = algorithm.get_alternative(parameter)
        if alternative is None or axis.is_deletion:
            continue
        other = grid.get(alternative)
        if other is None or other.is_deletion or _get_precedence(other) < _get_precedence(axis):
            result[alternative] = Axis(axis.key, (None,), axis.layer, is_deletion=True)
        elif _get_precedence(other) == _get_precedence(axis):
            raise InputError(
                f"{algorithm.name} takes either {parameter} or {alternative}, but {axis.key} and "
                f"{other.key} set both. Set one of them, as grid.{algorithm.name}.{parameter}.",
                code="conflicting-parameters",
            )
    return result


def _get_precedence(axis: Axis) -> tuple[Layer, bool]:
    """Return the sort key of `axis`. An axis overrides those with a lower key."""
    return axis.layer, axis.key.startswith("grid.")


def validate_parameter_axes(axes: Mapping[str, Axis], algorithms: Iterable[Algorithm]) -> None:
    """Reject any of `axes` that applies to none of `algorithms`."""
    algorithm_by_name = {algorithm.name: algorithm for algorithm in algorithms}
    for key, axis in axes.items():
        # The command line may deselect the algorithm that an experiment's axis refers to.
        if "algorithm" in axes and axis.layer < axes["algorithm"].layer:
            continue
        group, _, path = key.partition(".")
        if key.startswith("algorithm."):
            _require_parameter(key, path, list(algorithm_by_name.values()))
        elif group == "grid" and path:
            # The name of an algorithm may contain dots.
            names = [name for name in algorithm_by_name if f"{path}.".startswith(f"{name}.")]
            name = max(names, key=len, default=path.partition(".")[0])
            if not names:
                hint = suggest_choice(name, algorithm_by_name)
                raise InputError(
                    f"{key}: '{name}' is not in this sweep. {hint}", code="unknown-algorithm"
                )
            if path == name:
                raise InputError(
                    f"{key} needs a parameter, as in grid.knn.n_neighbors=1,3,5.",
                    code="missing-parameter",
                )
            _require_parameter(key, path.removeprefix(f"{name}."), [algorithm_by_name[name]])


def _require_parameter(key: str, parameter: str, algorithms: list[Algorithm]) -> None:
    """Reject the config `key` unless one of `algorithms` accepts `parameter`."""
    if any(algorithm.accepts_parameter(parameter) for algorithm in algorithms):
        return
    parameters: set[str] = set()
    for algorithm in algorithms:
        parameters.update(*algorithm.parameters.values(), algorithm.list_library_parameters())
    names = " or ".join(algorithm.name for algorithm in algorithms)
    hint = suggest_choice(parameter, sorted(parameters))
    raise InputError(
        f"{key}: '{parameter}' is not a parameter of {names}. {hint}", code="unknown-parameter"
    )
