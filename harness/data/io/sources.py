"""Table sources: a DataFrame, a file, a URL, inline rows or a function."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import InputError
from harness.data.io.files import read_cached_table
from harness.data.io.raw import RawTable
from harness.data.options import OPTION_KEYS, DatasetOptions, check_keys
from harness.utils.imports import import_object, inspect_parameters

SOURCE_KEYS = ("path", "url", "sha256", "data", "columns", "_target_")


def read_source(config: Mapping[str, Any], options: DatasetOptions, frame: Any) -> RawTable:
    """Read `frame` unless it is None, or else the source that `config` specifies."""
    source = {key: value for key, value in config.items() if key not in OPTION_KEYS}
    if frame is None and source.get("_target_"):
        return _call_loader(source.pop("_target_"), source)
    check_keys("dataset", source, (*OPTION_KEYS, *SOURCE_KEYS))
    if isinstance(frame, pd.DataFrame):
        return RawTable.from_frame(frame, "the DataFrame")
    if frame is not None:
        raise InputError(
            f"The data must be a DataFrame, not {type(frame).__name__}.", code="invalid-data-type"
        )
    if source.get("path"):
        return read_cached_table(Path(str(source["path"])).expanduser(), options)
    if source.get("url"):
        return read_cached_table(_download_file(str(source["url"]), source.get("sha256")), options)
    if source.get("data"):
        return _read_inline_table(source["data"], source.get("columns"))
    raise InputError(
        f"Data set '{options.name}' has no source. Pass --data FILE, or set one of dataset.path, "
        "dataset.url, dataset.data and dataset._target_.",
        code="missing-source",
    )


def _read_inline_table(data: Any, columns: Any) -> RawTable:
    try:
        if isinstance(data, list) and len({len(row) for row in data if isinstance(row, list)}) > 1:
            raise ValueError("its rows differ in length")
        frame = pd.DataFrame(data, columns=columns)
    except (ValueError, TypeError) as error:
        raise InputError(f"dataset.data is not a table: {error}.", code="invalid-value") from error
    return RawTable.from_frame(frame, "the inline table", is_curated=True)


def _download_file(url: str, sha256: Any) -> Path:
    """Return a local copy of `url` with the hash `sha256`, from HARNESS_DATA if it has one."""
    import pooch  # deferred: slow to import, and only downloads need it

    if not sha256:
        raise InputError(
            "dataset.url needs dataset.sha256, the hash of the file.", code="missing-key"
        )
    name = url.partition("?")[0].rpartition("/")[2]
    expected_hash = str(sha256).lower()
    data_directory = os.environ.get("HARNESS_DATA")
    if data_directory and (path := Path(data_directory, name)).is_file():
        if pooch.file_hash(str(path)) != expected_hash:
            raise InputError(
                f"{path} does not have the SHA-256 {expected_hash}. Replace or remove it.",
                code="hash-mismatch",
            )
        return path
    pooch.get_logger().setLevel("WARNING")
    cache_directory = pooch.os_cache("harness") / expected_hash[:16]
    try:
        return Path(pooch.retrieve(url, f"sha256:{expected_hash}", name, cache_directory))
    except ValueError as error:
        raise InputError(f"Cannot use {url}: {error}", code="invalid-download") from error
    except OSError as error:
        raise InputError(
            f"Cannot download {url} ({type(error).__name__}). If this machine is offline, put "
            f"{name} in a directory and set HARNESS_DATA to that directory.",
            code="download-failed",
        ) from error


def _call_loader(import_path: str, arguments: dict[str, Any]) -> RawTable:
    """Call the function at `import_path` with `arguments`, and convert its result to a table."""
    function = import_object(import_path)
    parameters, accepts_any_keyword = inspect_parameters(function)
    if not accepts_any_keyword:
        check_keys("dataset", arguments, (*parameters, *OPTION_KEYS))
    if "random_state" in parameters and arguments.get("random_state") is None:
        arguments["random_state"] = 0
    for key in ("center_box", "n_samples"):  # scikit-learn requires tuples, which YAML lacks
        if import_path.startswith("sklearn.") and isinstance(arguments.get(key), list):
            arguments[key] = tuple(arguments[key])
    try:
        result = function(**arguments)
    except Exception as error:  # the function may be user code
        raise InputError(
            f"{import_path} failed: {type(error).__name__}: {error}", code="loader-failed"
        ) from error
    if isinstance(result, pd.DataFrame):
        return RawTable.from_frame(result, import_path)
    if isinstance(result, Mapping) and "data" in result:
        y, notes = _decode_classes(result.get("target"), result.get("target_names"))
        return _from_arrays(import_path, result["data"], y, result.get("feature_names"), notes)
    if isinstance(result, tuple) and len(result) >= 2:
        return _from_arrays(import_path, result[0], result[1])
    if isinstance(result, np.ndarray):
        return _from_arrays(import_path, result)
    raise InputError(
        f"{import_path} returned {type(result).__name__}, not a DataFrame, (X, y) or a Bunch.",
        code="invalid-loader-result",
    )


def _decode_classes(y: Any, names: Any) -> tuple[Any, tuple[str, ...]]:
    """Replace the codes in `y` by `names`. If that would reorder the classes, return a note."""
    codes = np.asarray(y)
    if names is None or codes.dtype.kind not in "iu" or set(codes.flat) != set(range(len(names))):
        return y, ()
    if list(names) == sorted(names):
        return np.asarray(names)[codes], ()
    legend = ", ".join(f"{code} is {name}" for code, name in enumerate(names))
    return y, (f"Classes: {legend}.",)


def _from_arrays(
    source: str, X: Any, y: Any = None, names: Any = None, notes: tuple[str, ...] = ()
) -> RawTable:
    is_curated = not isinstance(X, pd.DataFrame) or source.startswith("sklearn.")
    if not isinstance(X, pd.DataFrame):
        array = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        if array.ndim != 2:
            raise InputError(
                f"{source} returned features of shape {array.shape}, not a table.",
                code="invalid-loader-result",
            )
        if names is None:
            names = [f"x{index}" for index in range(array.shape[1])]
        X = pd.DataFrame(array, columns=list(names), copy=False)
    if y is None:
        return RawTable.from_frame(X, source, notes, is_curated=is_curated)
    if np.shape(y) not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"{source} returned {len(X)} rows but a target of shape {np.shape(y)}.",
            code="invalid-loader-result",
        )
    target = str(getattr(y, "name", None) or "target")
    while target in X.columns:
        target += "_"
    frame = X.assign(**{target: np.ravel(y)})
    return RawTable.from_frame(frame, source, notes, target=target, is_curated=is_curated)
