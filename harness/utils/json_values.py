"""Converts values to types that strict JSON can represent."""

import math
from collections.abc import Mapping
from typing import Any


def to_json_value(value: Any) -> Any:
    """Convert `value` to built-in types. Missing and infinite become None, unknown types `str`.

    >>> to_json_value({1: (0.5, math.inf, 1j)})
    {'1': [0.5, None, '1j']}
    """
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]

    import pandas as pd  # It is slow to import, and few values need it.

    return None if pd.isna(value) else str(value)
