"""Measures the false alarm rate and the detection rate of the drift test.

    python -m benchmarks.drift --trials 200

Each trial summarizes a new training table as a sweep does, including the round trip through JSON.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from harness.data.loader import load_dataset
from harness.monitoring.drift import find_shifts
from harness.monitoring.training_summary import TrainingSummary

# Description: (column, function that shifts its values).
SHIFTS: dict[str, tuple[str, Callable[[pd.Series, Generator], pd.Series]]] = {
    "times 100": ("skewed", lambda x, rng: x * 100),
    "times 100, mostly zeros": ("sparse", lambda x, rng: x * 100),
    "10% times 100": ("normal", lambda x, rng: x * rng.choice([1] * 9 + [100], len(x))),
    "mean up by 0.7 standard deviations": ("normal", lambda x, rng: x + 7),
    "standard deviation tripled": ("normal", lambda x, rng: 3 * x - 100),
    "constant": ("count", lambda x, rng: x * 0 + 3),
    "50% missing": ("incomplete", lambda x, rng: x.mask(rng.random(len(x)) < 0.5)),
    "10% missing": ("normal", lambda x, rng: x.mask(rng.random(len(x)) < 0.1)),
    "new category in 20%": ("plan", lambda x, rng: x.mask(rng.random(len(x)) < 0.2, "e")),
    "category removed": ("plan", lambda x, rng: x.replace("b", "a")),
}


def generate_table(rng: Generator, row_count: int, group_size: int = 1) -> pd.DataFrame:
    """Generate `row_count` rows, in groups of `group_size` with equal `normal` and `plan`."""
    groups = np.arange(row_count) // group_size
    return pd.DataFrame(
        {
            "normal": rng.normal(50, 10, row_count)[groups],
            "skewed": rng.lognormal(size=row_count),
            "sparse": rng.lognormal(size=row_count) * (rng.random(row_count) < 0.15),
            "count": rng.poisson(3, row_count).astype(float),
            "incomplete": np.where(rng.random(row_count) < 0.1, np.nan, rng.random(row_count)),
            "plan": rng.choice([*"abcd"], row_count, p=[0.5, 0.3, 0.17, 0.03])[groups],
            "town": np.char.add("t", (rng.zipf(1.5, row_count) % 200).astype(str)),
        }
    )


def generate_uniform_levels(rng: Generator, row_count: int, level_count: int = 120) -> pd.DataFrame:
    """Generate `row_count` rows of one category with `level_count` equally likely levels."""
    levels = rng.integers(level_count, size=row_count).astype(str)
    return pd.DataFrame({"town": np.char.add("town", levels)})


def summarize_table(table: pd.DataFrame, group_size: int = 1) -> TrainingSummary:
    dataset = load_dataset({"missing_codes": False}, table)
    rows = np.arange(len(table))
    dataset = replace(dataset, groups=rows // group_size if group_size > 1 else None)
    return TrainingSummary.from_json(TrainingSummary.from_dataset(dataset, rows).to_json())


def run_trial(rng: Generator, false_alarms: Counter[str], detections: Counter[str]) -> None:
    """Add the results of one trial to `false_alarms` and `detections`, by scenario."""
    summaries = summarize_table(generate_table(rng, rng.choice([400, 2_000]))).columns
    for row_count in (20, 300, 5_000):
        shifts = find_shifts(summaries, generate_table(rng, row_count))
        false_alarms[f"{row_count:,} rows"] += bool(shifts)

    grouped_summaries = summarize_table(generate_table(rng, 600, 10), 10).columns
    shifts = find_shifts(grouped_summaries, generate_table(rng, 300, 10))
    false_alarms["300 rows in groups of 10"] += bool(shifts)

    uniform_summaries = summarize_table(generate_uniform_levels(rng, 600)).columns
    shifts = find_shifts(uniform_summaries, generate_uniform_levels(rng, 1_000))
    false_alarms["1,000 rows of 120 equally likely levels"] += bool(shifts)

    for name, (column, apply_shift) in SHIFTS.items():
        table = generate_table(rng, 300)
        table[column] = apply_shift(table[column], rng)
        detections[name] += column in [shift.column for shift in find_shifts(summaries, table)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    trial_count = parser.parse_args().trials
    false_alarms = Counter[str]()
    detections = Counter[str]()
    for seed in range(trial_count):
        run_trial(np.random.default_rng(seed), false_alarms, detections)
    for title, counts in (("False alarms", false_alarms), ("Detected shifts", detections)):
        print(f"{title}: {counts.total()} of {trial_count * len(counts):,}.")
        for name, count in counts.items():
            print(f"  {name}: {count} of {trial_count}")


if __name__ == "__main__":
    main()
