"""The stored format of held-out predictions, and of the targets that they are scored against.

Both are NumPy archives without pickles. They hold no features and no IDs.
"""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, Splits, Task
from harness.core.migrations import PREDICTIONS_FORMAT
from harness.core.predictions import Predictions, concatenate_predictions

PREDICTIONS_FILE = "predictions.npz"
# The limit on rows times classes for one run. Above it, each part is subsampled proportionally.
MAX_STORED_VALUES = 500_000
_OUTPUT_NAMES = ("values", "probabilities", "decisions")


@dataclass(frozen=True, eq=False)
class StoredTargets:
    """The data that is needed to score stored predictions without the original table."""

    dataset: Dataset  # only the held-out rows, without features
    parts: tuple[np.ndarray, ...]  # the row indices of each fold, then those of the test set
    is_sample: bool
    # The best constant on the training rows of each part. Version 0.2 did not store it.
    constant_predictions: np.ndarray | None = None


def get_stored_index(dataset: Dataset, splits: Splits, part: int) -> Any:
    """Return an index of the held-out rows of `part` that every job on `splits` stores."""
    value_count = sum(len(split.held_out) for split in splits.parts) * max(len(dataset.classes), 1)
    if value_count <= MAX_STORED_VALUES:
        return slice(None)
    row_count = len(splits.parts[part].held_out)
    sample_size = math.ceil(row_count * MAX_STORED_VALUES / value_count)
    return np.sort(np.random.RandomState(0).permutation(row_count)[:sample_size])


def list_stored_rows(dataset: Dataset, splits: Splits) -> list[np.ndarray]:
    """Return, for each part of `splits`, the rows of `dataset` whose predictions are stored."""
    return [
        split.held_out[get_stored_index(dataset, splits, part)]
        for part, split in enumerate(splits.parts)
    ]


def pack_predictions(by_part: Mapping[int, Predictions]) -> bytes:
    arrays = {"parts": np.array([(part, len(chunk.rows)) for part, chunk in by_part.items()])}
    _, *outputs = concatenate_predictions(list(by_part.values())).arrays
    arrays |= {name: x for name, x in zip(_OUTPUT_NAMES, outputs, strict=True) if x is not None}
    return _pack_arrays(arrays)


def unpack_predictions(content: bytes, rows: Any) -> dict[int, Predictions]:
    """Return the predictions in `content` by part. `rows` holds the row indices of each part."""
    arrays = _unpack_arrays(content)
    parts, sizes = arrays["parts"].T
    outputs: list[Any] = [arrays.get(name) for name in _OUTPUT_NAMES]
    predictions = Predictions(np.concatenate([rows[part] for part in parts]), *outputs)
    indices = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    return dict(zip(parts.tolist(), map(predictions.take, indices), strict=True))


def compute_constant_prediction(dataset: Dataset, train_rows: np.ndarray) -> float:
    """Return the weighted mean target of `train_rows`, or the index of their majority class."""
    assert dataset.y is not None
    weights = dataset.get_weights(train_rows)
    if dataset.classes:
        return float(np.bincount(dataset.y[train_rows], weights).argmax())
    return float(weights @ dataset.y[train_rows] / (weights.sum() or 1))


def pack_targets(dataset: Dataset, splits: Splits) -> bytes:
    parts = list_stored_rows(dataset, splits)
    rows, positions = np.unique(np.concatenate(parts), return_inverse=True)
    columns = {
        "y": dataset.y,
        "weight": dataset.weight,
        "groups": dataset.groups,
        "source_rows": dataset.source_rows,
    }
    arrays = {name: column[rows] for name, column in columns.items() if column is not None}
    if dataset.time is not None:  # only the order is needed
        arrays["time"] = np.unique(dataset.time[rows], return_inverse=True)[1]
    arrays |= {
        "positions": positions,
        "constant_predictions": np.array(
            [compute_constant_prediction(dataset, part.train) for part in splits.parts]
        ),
        "sizes": np.array([len(part) for part in parts]),
        "is_sample": np.array(len(positions) < sum(len(part.held_out) for part in splits.parts)),
        "classes": np.asarray(dataset.classes),
        "positive": np.array(-1 if dataset.positive_index is None else dataset.positive_index),
    }
    return _pack_arrays(arrays)


def unpack_targets(content: bytes, name: str, target: str | None) -> StoredTargets:
    arrays = _unpack_arrays(content)
    empty_frame = pd.DataFrame(index=range(len(arrays["y"])))
    dataset = Dataset(
        name=name,
        task=Task.CLASSIFICATION if len(arrays["classes"]) else Task.REGRESSION,
        columns=(),
        features=empty_frame,
        non_features=empty_frame,
        digest="",
        target=target,
        classes=tuple(arrays["classes"].tolist()),
        positive_index=None if arrays["positive"] < 0 else int(arrays["positive"]),
        source_rows=arrays["source_rows"],
        y=arrays["y"],
        weight=arrays.get("weight"),
        groups=arrays.get("groups"),
        time=arrays.get("time"),
    )
    parts = np.split(arrays["positions"], np.cumsum(arrays["sizes"])[:-1])
    return StoredTargets(
        dataset, tuple(parts), bool(arrays["is_sample"]), arrays.get("constant_predictions")
    )


def _pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, allow_pickle=False, format=PREDICTIONS_FORMAT.version, **arrays)
    return stream.getvalue()


def _unpack_arrays(content: bytes) -> dict[str, Any]:
    arrays = dict(np.load(io.BytesIO(content)))
    PREDICTIONS_FORMAT.check_version(int(arrays["format"]), "The predictions file")
    return arrays
