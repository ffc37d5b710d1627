"""The digest of a data set. It covers the parsed values, so it is independent of the format."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from harness.core.dataset import Dataset

PRECISION_BITS = 24  # relative to a column's spread; rounding errors start near bit 50


def is_generated(config: Mapping[str, Any]) -> bool:
    """Return whether `config` computes its rows, so that their last bits depend on the machine."""
    function = str(config.get("_target_") or "")
    return bool(function) and not function.startswith(
        ("sklearn.datasets.load_", "sklearn.datasets.fetch_")
    )


def compute_digest(
    dataset: Dataset, arrays: Iterable[np.ndarray | None], *, is_rounded: bool = False
) -> str:
    """Hash the features, roles and target of `dataset`, and further `arrays` such as weights.

    With `is_rounded`, floats are first rounded to `PRECISION_BITS`.
    """

    def to_bytes(values: np.ndarray) -> bytes:
        if is_rounded and values.dtype.kind == "f":
            values = _round_values(values)
        return values.tobytes()

    roles = [
        (column.name, column.role.value) for column in dataset.columns if column.role.is_feature
    ]
    digest = hashlib.sha256(
        repr((roles, dataset.task.value, dataset.classes, dataset.positive_index)).encode()
    )
    for _, cells in dataset.features.items():
        if cells.dtype == "category":
            digest.update(repr(cells.array.categories.tolist()).encode())
            digest.update(to_bytes(cells.array.codes))
        else:
            digest.update(to_bytes(cells.to_numpy()))
    for array in (dataset.y, *arrays):
        digest.update(b"-" if array is None else b"+" + to_bytes(array))
    return digest.hexdigest()[:32]


def _round_values(values: np.ndarray) -> np.ndarray:
    """Round `values` to a step that is far below their spread and far above rounding errors."""
    finite = values[np.isfinite(values)]
    if not len(finite) or finite.min() == finite.max():
        return values
    deviations = np.abs(finite - np.median(finite))
    # Dividing by 3 keeps integers and halves away from the powers of 2, where the step changes.
    step = 2.0 ** (np.frexp(np.median(deviations[deviations > 0]) / 3)[1] - PRECISION_BITS)
    return np.round(values / step) * step + 0.0  # adding 0 turns -0 into 0
