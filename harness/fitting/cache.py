"""The intermediate results that the fits in one process reuse. No result depends on a hit."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

from harness.core.dataset import Dataset

MAX_CACHE_BYTES = 64 * 2**20  # each, for the splits and the bins
MAX_TEXT_BYTES = 128 * 2**20  # per data set


class SizeLimitedCache:
    """A least-recently-used cache of tuples of arrays.

    Eviction precedes each insertion, so that a large value is freed before the next is built. A
    value above `max_entry_bytes` lasts until then.
    """

    def __init__(self, max_entry_count: int, max_entry_bytes: float = math.inf) -> None:
        self.max_entry_count = max_entry_count
        self.max_entry_bytes = max_entry_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get_or_build[T](self, key: Hashable, build: Callable[[], T]) -> T:
        if key not in self._entries:
            self._evict_entries()
            value = build()
            self._entries[key] = value, estimate_bytes(value)
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def _evict_entries(self) -> None:
        entries = self._entries
        for key in [key for key, (_, size) in entries.items() if size > self.max_entry_bytes]:
            del entries[key]
        while (
            len(entries) > self.max_entry_count
            or sum(size for _, size in entries.values()) > MAX_CACHE_BYTES
        ):
            entries.popitem(last=False)


class FitCache:
    def __init__(self) -> None:
        # Unless three folds fit, each would be evicted before its next use.
        self.preprocessed_splits = SizeLimitedCache(512, max_entry_bytes=MAX_CACHE_BYTES / 3)
        self.histogram_bins = SizeLimitedCache(32)
        self._text_memos: WeakKeyDictionary[Dataset, dict[Any, Any]] = WeakKeyDictionary()

    def get_text_memo(self, dataset: Dataset) -> dict[Any, Any]:
        """Return the memo of the text encoders for `dataset`, after evicting its oldest folds.

        The second item of a key identifies a fold's rows, or is None for the whole table.
        """
        memo = self._text_memos.setdefault(dataset, {})
        fold_keys = [key for key in memo if key[1] is not None]
        while sum(estimate_bytes(memo[key]) for key in fold_keys) > MAX_TEXT_BYTES:
            del memo[fold_keys.pop(0)]
        return memo


def estimate_bytes(value: Any) -> int:
    """Return the approximate size of the arrays in `value`, which may be a nested tuple."""
    if isinstance(value, tuple):
        return sum(map(estimate_bytes, value))
    if hasattr(value, "nnz"):
        return 12 * value.nnz  # a float64 and an int32 index
    if hasattr(value, "shape"):
        return getattr(value, "nbytes", 8 * int(value.size))
    return 0


FIT_CACHE = FitCache()
