"""Classifies the keys of settings, and formats and orders their values."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

# scikit-learn reads an int as a count and a float as a fraction, so 1 and 1.0 are unrelated.
COUNT_OR_FRACTION_PARAMETERS = frozenset(
    ("max_features", "max_samples", "min_samples_leaf", "min_samples_split", "n_components", "pca")
)
_APP_SEED_KEY = re.compile(r"(^|[._/])(seed|seed_everything|random_state)$")
_APP_FOLD_KEY = re.compile(r"(^|[./])((cv|val|test)_)?fold(_(id|idx|index|number))?$")


class Unset(Enum):
    """The value of a setting that a run does not specify."""

    DEFAULT = "default"


UNSET = Unset.DEFAULT


def group_by[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group `items` by `key`, preserving their order."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def is_seed(setting: str) -> bool:
    """Return whether `setting` seeds the model, as opposed to the data or the split."""
    return setting == "seed" or (setting.endswith("random_state") and not is_data_setting(setting))


def is_app_seed(setting: str) -> bool:
    """Return whether an app's `setting` is a seed, such as `trainer.seed` or `random_seed`."""
    return bool(_APP_SEED_KEY.search(setting))


def is_app_replicate(setting: str) -> bool:
    """Return whether `setting` is a seed or a fold index, over which scores are averaged."""
    return is_app_seed(setting) or bool(_APP_FOLD_KEY.search(setting))


def is_data_setting(setting: str) -> bool:
    return setting.partition(".")[0] in ("dataset", "split")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def shorten_key(setting: str) -> str:
    return setting.removeprefix("algorithm.").removeprefix("dataset.")


def format_setting(value: Any) -> str:
    """Format `value` in the override grammar, with floats rounded to six digits.

    >>> [format_setting(value) for value in (1, 1.0, None, [10, 5], 0.31622776601)]
    ['1', '1.0', 'null', '[10,5]', '0.316228']
    """
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_setting, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if value is UNSET:
        return "default"
    return "null" if value is None else str(value)


def format_name(prefix: str, values: Mapping[str, Any]) -> str:
    """Join `prefix` and the `values` that are set, as in `knn n_neighbors=7`."""
    assignments = [
        f"{shorten_key(key)}={format_setting(value)}"
        for key, value in values.items()
        if value is not UNSET
    ]
    return " ".join([prefix, *assignments])


def get_magnitude(value: Any) -> float | None:
    """Return `value` as a number, if possible. None is infinite, and layer sizes are summed."""
    if is_number(value):
        return value
    if value is None:
        return math.inf
    if isinstance(value, list | tuple) and all(map(is_number, value)):
        return sum(value)
    return None


def list_magnitudes(setting: str, values: Sequence[Any]) -> list[float | None]:
    """Return the magnitude of each of the `values` of `setting`, or None where it has none."""
    has_mixed_types = {int, float} <= set(map(type, values))
    if has_mixed_types and setting.rpartition(".")[2] in COUNT_OR_FRACTION_PARAMETERS:
        return [None] * len(values)
    return list(map(get_magnitude, values))


def get_sort_key(value: Any) -> tuple[bool, float, str]:
    """Return a key that orders any `value`: by magnitude if it has one, and then by `repr`."""
    magnitude = get_magnitude(value)
    return magnitude is None, magnitude or 0, repr(value)
