import numpy as np

from harness.fitting.cache import SizeLimitedCache


def test_cache_evicts_least_recently_used():
    cache = SizeLimitedCache(max_entry_count=1)
    for key in "abac":
        cache.get_or_build(key, lambda: "cached")

    assert cache.get_or_build("a", lambda: "rebuilt") == "cached"
    assert cache.get_or_build("b", lambda: "rebuilt") == "rebuilt"


def test_oversized_entry_lasts_until_next_miss():
    cache = SizeLimitedCache(max_entry_count=10, max_entry_bytes=100)
    value = cache.get_or_build("large", lambda: (np.zeros(100),))
    assert cache.get_or_build("large", tuple) is value

    cache.get_or_build("small", tuple)

    assert cache.get_or_build("large", tuple) == ()
