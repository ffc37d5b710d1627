"""Counts the hits and false alarms of the audit's rules. It fits no model.

    python -m benchmarks.traps [--tables N] [--first-seed N] [DIRECTORY ...]

A directory's tables are those of its `index.csv`, or else those of `PUBLIC_TARGETS`. Each is
audited as it is, and in variants: sorted, which must trigger no rule, and with a planted trap.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.trap_tables import HARD_KINDS, KINDS
from harness.core.dataset import Dataset
from harness.data import load_dataset

RULES = (
    "split-by-copies",
    "split-by-group",
    "split-by-time",
    "key-as-category",
    "missing-code",
    "leak",
)
PUBLIC_TARGETS = {
    "Advertising.csv": "Sales",
    "AirQualityUCI.csv": "CO(GT)",
    "MiamiIntlAirport2001_2020.csv": "TMIN",
    "Telco-Customer-Churn.csv": "Churn",
    "auto-mpg.data": "mpg",
    "credit.g.arff": "class",
    "day.csv": "cnt",
    "fish.csv": "Species",
    "penguins_raw.csv": "Species",
    "sonar.csv": "60",
    "winequality-red.csv": "quality",
}
MAX_VARIANT_ROWS = 3_000
SORT_KEY_COUNT = 4
JITTER = 0.01  # in standard deviations


def get_triggered_rules(dataset: Dataset) -> dict[str, object]:
    """Return the value of each finding of `dataset` whose code is in `RULES`."""
    return {finding.code: finding.value for finding in dataset.findings if finding.code in RULES}


def audit_frame(frame: pd.DataFrame, **config: Any) -> set[str]:
    """Return the rules that `frame` triggers under `config`. Its target is `y`."""
    return set(get_triggered_rules(load_dataset({"target": "y", **config}, frame)))


def print_counts(trials: Iterator[tuple[str, str | None, set[str]]]) -> None:
    """Print a table of `trials`: each has a kind, its expected rule, and the triggered rules."""
    results: dict[tuple[str, str | None], list[set[str]]] = {}
    for kind, expected_rule, rules in trials:
        results.setdefault((kind, expected_rule), []).append(rules)
    print(
        "\n| kind of table | tables | expected rule | hits | false alarms |\n|---|--:|---|--:|---|"
    )
    for (kind, expected_rule), rule_sets in results.items():
        counts = Counter(rule for rules in rule_sets for rule in rules)
        hit_count = counts.pop(expected_rule, 0) if expected_rule else "-"
        alarms = ", ".join(f"{count} {rule}" for rule, count in counts.items()) or "0"
        print(f"| {kind} | {len(rule_sets)} | {expected_rule or 'none'} | {hit_count} | {alarms} |")


def audit_generated_tables(seeds: range) -> Iterator[tuple[str, str | None, set[str]]]:
    """Yield a trial for each kind of generated table and each of `seeds`."""
    for kind, (make_table, expected_rule) in (KINDS | HARD_KINDS).items():
        for seed in seeds:
            yield kind, expected_rule, audit_frame(make_table(np.random.default_rng(seed)))


def load_tables(directory: Path) -> Iterator[Dataset]:
    """Load the public tables in `directory`."""
    if not (directory / "index.csv").exists():
        for name, target in PUBLIC_TARGETS.items():
            yield load_dataset({"name": name, "path": directory / name, "target": target})
        return
    for row in pd.read_csv(directory / "index.csv").itertuples():
        task = "regression" if row.task == "regression" else "classification"
        path = next(directory.glob(f"{row.name}.*"))
        yield load_dataset({"name": row.name, "path": path, "target": row.target, "task": task})


def make_variants(
    dataset: Dataset, frame: pd.DataFrame
) -> Iterator[tuple[str, str | None, pd.DataFrame]]:
    """Yield the kind, expected rule and rows of each variant of `frame`, a sample of `dataset`."""
    random = np.random.default_rng(0)
    yield "sorted by the target", None, frame.sort_values("y", kind="stable")
    for name in random.permutation(frame.columns.drop("y"))[:SORT_KEY_COUNT]:
        yield "sorted by a feature", None, frame.sort_values(name, kind="stable")
    numbers = frame.drop(columns="y").select_dtypes("number")
    continuous = numbers.loc[:, numbers.nunique() >= 20]
    if continuous.shape[1] >= 2:
        duplicates = frame.copy()
        duplicates[continuous.columns] = (
            continuous + JITTER * continuous.std().to_numpy() * random.normal(size=continuous.shape)
        )
        yield (
            "each row twice, with 1% noise",
            "split-by-copies",
            pd.concat([frame, duplicates]).sample(frac=1, random_state=0),
        )
    notes = [f"ticket {index} was closed as {label}" for index, label in enumerate(frame.y)]
    yield "the target quoted in a note", "leak", frame.assign(closing_note=notes)
    if dataset.classes:
        kinds = np.where(frame.y == frame.y.min(), 0, random.integers(1, 7, len(frame)))
        indicators = pd.get_dummies(kinds, prefix="kind", drop_first=True)
        yield "the target in a one-hot block", "leak", frame.join(indicators).assign(y=kinds == 0)
    else:
        walk = random.normal(0, frame.y.std() / 10, len(frame)).cumsum()
        yield "a random walk added in row order", "split-by-time", frame.assign(y=frame.y + walk)


def audit_variants(datasets: list[Dataset]) -> Iterator[tuple[str, str | None, set[str]]]:
    """Yield a trial for each variant of those `datasets` whose shuffled sample triggers no rule."""
    for dataset in datasets:
        frame = dataset.features.rename(columns={"y": "y_feature"}).assign(y=dataset.y)
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)[:MAX_VARIANT_ROWS]
        if audit_frame(frame, task=dataset.task):
            continue
        for kind, expected_rule, variant in make_variants(dataset, frame):
            yield kind, expected_rule, audit_frame(variant, task=dataset.task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path)
    parser.add_argument("--tables", type=int, default=40, help="generated tables of each kind")
    parser.add_argument("--first-seed", type=int, default=1_000)
    arguments = parser.parse_args()
    print_counts(
        audit_generated_tables(range(arguments.first_seed, arguments.first_seed + arguments.tables))
    )
    datasets = [dataset for path in arguments.directories for dataset in load_tables(path)]
    if datasets:
        print("\n| public table | triggered rules |\n|---|---|")
        for dataset in datasets:
            print(f"| {dataset.name} | {get_triggered_rules(dataset) or 'none'} |")
        print_counts(audit_variants(datasets))


if __name__ == "__main__":
    main()
