"""Builds a `Request` from the arguments of `run` and `check`.

It imports NumPy and pandas, so the verbs import it after they have started the workers.
"""

import inspect
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from harness.api.arguments import Overrides
from harness.config.array_inputs import convert_to_table, is_xy_pair
from harness.config.catalog import LISTABLE_GROUPS
from harness.config.compose import escape_interpolations
from harness.config.overrides import format_override_value
from harness.config.request import AppSource, Request, TableSource, get_test_frame_key
from harness.config.suite import get_file_stem, get_suite_name, read_suite
from harness.core.errors import InputError
from harness.jobs.app import KEY_PREFIX

# For these keys a string is a literal, not override grammar, and a list is one value, not an axis.
LITERAL_KEY_PATTERN = re.compile(r"name|plots|check|(dataset|check|executor)\..*")
AXIS_TYPES = (list, range, np.ndarray)
# Double underscores beyond this count are the estimator's, as in `algorithm__estimator__C`.
MAX_DOTS_BY_GROUP = {"algorithm": 1, "grid": 2}

# The request, its in-memory tables by name, and the equivalent command-line arguments, if any.
type ParsedArguments = tuple[Request, dict[str, Any], tuple[str, ...]]


def build_sweep_request(
    app: Any,
    overrides: Sequence[Overrides],
    keywords: Mapping[str, Any],
    config_dir: str | Path | None,
    config_name: str | None,
    tabular_options: Mapping[str, Any] | None = None,
    **inputs: Any,
) -> ParsedArguments:
    """Build the request for `app` or, if that is None, pass `inputs` to `build_request`.

    With `app`, every value of `inputs` and `tabular_options` must be unset.
    """
    if app is None and config_name is not None:
        raise InputError("--config-name requires --app.", code="config-name-without-app")
    if app is None:
        return build_request(overrides, config_dir=config_dir, keywords=keywords, **inputs)
    for name, value in {**inputs, **(tabular_options or {})}.items():
        if value is not None and value is not False:
            raise InputError(
                f"An app reads its own data and config, so it takes no {name}. "
                "Use overrides of the form KEY=VALUE.",
                code="app-argument-unsupported",
            )
    flags = _format_flags({"--config-dir": config_dir or None, "--config-name": config_name})
    target = _format_app_target(app)
    texts = (
        *_flatten_overrides(overrides),
        *starmap(_format_app_override, keywords.items()),
    )
    return Request(texts, app=AppSource(target, flags)), {}, ("--app", target, *flags, *texts)


def build_request(
    overrides: Sequence[Overrides],
    data: Any = None,
    target: Any = None,
    estimators: Any = None,
    settings: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    keywords: Mapping[str, Any] | None = None,
    test: Any = None,
    suite: str | Path | None = None,
) -> ParsedArguments:
    """Build a tabular request. `keywords` is the `**keys` of `harness.run`, which has the rest."""
    keyword_overrides, keyword_settings, keyword_estimators = parse_keywords(keywords or {})
    texts = (*_flatten_overrides(overrides), *keyword_overrides)
    settings = {**(settings or {}), **keyword_settings}
    estimators = _name_estimators(estimators, keyword_estimators)
    targets = _convert_to_list(target)
    if suite is not None:
        _check_suite_arguments(_list_tables(data) or targets, test)
    tables, frames = _build_table_sources(data, targets)
    test_sets = _list_test_sets(test, [table.name for table in tables])
    command = _format_flags({"--config-dir": config_dir or None, "--suite": suite})

    if not tables:  # `target` and `test` then apply to the dataset that the overrides select
        for key, values in (("target", targets), ("test", test_sets)):
            if values:
                settings[f"dataset.{key}"] = values[0]
                command += (f"--{key}", str(values[0]))
    for index, test_set in enumerate(test_sets[: len(tables)]):
        table = tables[index]
        tables[index] = replace(table, test=test_set if isinstance(test_set, str) else True)
        if not isinstance(test_set, str):
            frames[get_test_frame_key(table.name)], _ = convert_to_table(test_set, table.target)
    for table in tables:
        flags = {"--data": table.path, "--target": table.target, "--test": table.test}
        command += _format_flags(flags)

    defaults = {}
    if suite is not None:
        index_path = Path(suite).expanduser()
        tables = read_suite(index_path)
        if not any(text.startswith("experiment=") for text in texts):
            defaults["name"] = escape_interpolations(get_suite_name(index_path))
    request = Request(texts, config_dir, tables, estimators, settings, defaults)
    has_objects = frames or estimators or settings.keys() - {"dataset.target", "dataset.test"}
    return request, frames, () if has_objects else (*command, *texts)


def parse_keywords(keywords: Mapping[str, Any]) -> tuple[list[str], dict[str, Any], list[Any]]:
    """Split `keywords` into overrides, settings whose values are objects, and estimators."""
    overrides = []
    settings = {}
    estimators = []
    for keyword, value in keywords.items():
        key = keyword
        if "." not in keyword:
            key = keyword.replace("__", ".", MAX_DOTS_BY_GROUP.get(keyword.partition("__")[0], -1))
        is_literal = LITERAL_KEY_PATTERN.fullmatch(key)
        is_axis = isinstance(value, AXIS_TYPES) and not is_literal
        values = list(value) if is_axis else [value]
        if not values:
            raise InputError(f"{keyword} has no values, so the sweep is empty.", code="empty-axis")
        if key == "algorithm":
            estimators += [item for item in values if not isinstance(item, str)]
            values = [item for item in values if isinstance(item, str)]
        is_grammar = key in LISTABLE_GROUPS or not (is_axis or is_literal)
        texts = [
            item if is_grammar and isinstance(item, str) else format_override_value(item)
            for item in values
        ]
        if None in texts and len(values) > 1:
            raise InputError(
                f"{keyword} can sweep plain values, but takes only one object.",
                code="invalid-keyword-value",
            )
        if None in texts:
            settings[key] = values[0]
        elif texts:
            overrides.append(f"{key}={','.join(map(str, texts))}")
    return overrides, settings, estimators


def _flatten_overrides(overrides: Sequence[Overrides]) -> list[str]:
    """Flatten `overrides`, so that `run("a=1", "b=2")` equals `run(["a=1", "b=2"])`."""
    items = [item for override in overrides for item in _convert_to_list(override)]
    for item in items:
        if not isinstance(item, str):
            raise InputError(
                f"An override is text, such as 'dataset=wine', not a {type(item).__name__}. "
                "Pass a table as data= and estimators as estimators=.",
                code="invalid-override-type",
            )
    return items


def _check_suite_arguments(tables_or_targets: Sequence[Any], test: Any) -> None:
    if _list_tables(test):
        raise InputError(
            "A suite's test rows go in a column of its index that is called test.",
            code="suite-argument-conflict",
        )
    if tables_or_targets:
        raise InputError(
            "--suite names the tables and their targets: drop --data and --target.",
            code="suite-argument-conflict",
        )


def _build_table_sources(data: Any, targets: list[Any]) -> tuple[list[TableSource], dict[str, Any]]:
    """Pair the tables in `data` with `targets`. Return them, and the in-memory ones by name."""
    sources = _list_tables(data)
    if len(targets) > 1 and len(sources) == 1:
        sources *= len(targets)
    if len(targets) > 1 and len(targets) != len(sources):
        raise InputError(
            "Give one --target for all the tables, or one for each --data.",
            code="target-count-mismatch",
        )
    if len(targets) <= 1:
        targets = (targets or [None]) * len(sources)
    paths = [source if isinstance(source, str) else None for source in sources]
    for index, path in enumerate(paths):
        if path is None:
            sources[index], targets[index] = convert_to_table(sources[index], targets[index])

    names = [get_file_stem(path) if path else "data" for path in paths]
    if isinstance(data, dict) and len(data) == len(sources):
        names = [str(name) for name in data]
    long_names = ["/".join(Path(path or "data").parts[-2:]) for path in paths]
    names = _deduplicate_names(names, long_names)
    names = _deduplicate_names(names, list(map("{} {}".format, names, targets, strict=True)))
    names = _deduplicate_names(names, [f"{name} {number}" for number, name in enumerate(names, 1)])
    frames = {names[index]: sources[index] for index, path in enumerate(paths) if path is None}
    return list(map(TableSource, names, paths, targets, strict=True)), frames


def _list_test_sets(test: Any, table_names: Sequence[str]) -> list[Any]:
    """Return the test set in `test` for each of `table_names`, as a path or in memory."""
    if isinstance(test, dict):
        if test.keys() != set(table_names):
            raise InputError(
                f"test= needs rows for each of the tables: {', '.join(table_names)}.",
                code="test-count-mismatch",
            )
        test = [test[name] for name in table_names]
    test_sets = _list_tables(test)
    if test_sets and len(test_sets) != max(len(table_names), 1):
        raise InputError(
            "Give one --test for each --data, in the same order.", code="test-count-mismatch"
        )
    if test_sets and not table_names and not isinstance(test_sets[0], str):
        raise InputError(
            "Test rows that are not in a file need their training rows as data=.",
            code="test-without-data",
        )
    return test_sets


def _list_tables(data: Any) -> list[Any]:
    """Return the tables in `data` as a list, with paths as strings."""
    if isinstance(data, dict):
        data = list(data.values())
    tables = [data] if is_xy_pair(data) else _convert_to_list(data)
    return [os.fspath(table) if isinstance(table, os.PathLike) else table for table in tables]


def _name_estimators(estimators: Any, extra_estimators: list[Any]) -> dict[str, Any]:
    """Return `estimators` and `extra_estimators` by name, which defaults to the class name."""
    named = {}
    if isinstance(estimators, dict):
        named = estimators
        estimators = []
    elif hasattr(estimators, "fit"):
        estimators = [estimators]
    unnamed = [*_convert_to_list(estimators), *extra_estimators]
    names = [type(estimator).__name__ for estimator in unnamed]
    names = _deduplicate_names(names, [f"{name}_{number}" for number, name in enumerate(names, 1)])
    return named | dict(zip(names, unnamed, strict=True))


def _format_app_target(app: Any) -> str:
    if isinstance(app, str | os.PathLike):
        return os.fspath(app)
    function = inspect.unwrap(app) if callable(app) else None
    if not (
        inspect.isfunction(function)
        and function.__globals__.get("__file__")
        and function.__qualname__.isidentifier()
    ):
        raise InputError(
            "app must be a script's path, a module's name, or a function at the top of a file, "
            "since each job imports it.",
            code="invalid-app",
        )
    if function.__module__ == "__main__":
        return f"{os.path.relpath(function.__globals__['__file__'])}:{function.__name__}"
    return f"{function.__module__}:{function.__name__}"


def _format_app_override(keyword: str, value: Any) -> str:
    """Format `keyword=value`. A list is a sweep axis, and a string is override grammar."""
    key = keyword.replace("__", ".")
    if isinstance(value, str):
        return f"{key}={value}"
    is_axis = isinstance(value, AXIS_TYPES) and not key.startswith(KEY_PREFIX)
    texts = [format_override_value(item) for item in (value if is_axis else [value])]
    if None in texts or not texts:
        raise InputError(
            f"{keyword} takes numbers, text, or a list of them to sweep.",
            code="invalid-keyword-value",
        )
    return f"{key}={','.join(map(str, texts))}"


def _format_flags(values: Mapping[str, Any]) -> tuple[str, ...]:
    """Return command-line arguments for the flags in `values` that are not None."""
    return tuple(str(part) for item in values.items() if item[1] is not None for part in item)


def _convert_to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _deduplicate_names(names: list[str], alternatives: list[str]) -> list[str]:
    """Replace each repeated element of `names` with the corresponding one of `alternatives`."""
    counts = Counter(names)
    return [alternatives[index] if counts[name] > 1 else name for index, name in enumerate(names)]
