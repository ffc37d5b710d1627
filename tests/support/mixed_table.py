"""A random table with a column of each kind that has its own encoding."""

import numpy as np
import pandas as pd

ROW_COUNT = 900
INDEPENDENT = ("dataset.groups=null", "dataset.time=null", "plots=none", "threshold=null")


def make_mixed_table():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(60)])
    return pd.DataFrame(
        {
            "note": [" ".join(rng.choice(words, 6)) for _ in range(ROW_COUNT)],
            "town": rng.choice([" ".join(pair) for pair in rng.choice(words, (120, 2))], ROW_COUNT),
            "unit": rng.choice(rng.integers(10**5, size=90), ROW_COUNT),
            "colour": rng.choice(["red", "blue", None], ROW_COUNT),
            "when": pd.Timestamp(2020, 1, 1)
            + pd.to_timedelta(rng.integers(9999, size=ROW_COUNT), "h"),
            "size": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(size=ROW_COUNT)),
        }
    )


MIXED_TABLE = make_mixed_table()
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)
