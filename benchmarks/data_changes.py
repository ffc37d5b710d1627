"""Measures the gate on changed data, for `benchmarks.gate --changes`.

Each trial generates a table, builds its baseline, changes the table and checks it. The jobs are
planned, fitted and compared by harness itself, in this process and without a store.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from harness.api.sweep_request import build_request
from harness.core.work_item import WorkItem
from harness.gate.baseline import Baseline, build_baseline
from harness.gate.limits import Limits
from harness.gate.rules import evaluate_gate, get_exit_code
from harness.jobs.tabular.evaluation import evaluate_item
from harness.jobs.tabular.fold_results import aggregate_fold_results
from harness.planning.fingerprint_changes import describe_changes
from harness.runner.provenance import Provenance
from harness.runner.sweep import plan_sweep

ROW_COUNT = 500
# Takes the table, a function that generates a number of new rows, and a random generator.
Change = Callable[[pd.DataFrame, Callable[[int], pd.DataFrame], Generator], pd.DataFrame]


def generate_table(rng: Generator, is_classification: bool, row_count: int) -> pd.DataFrame:
    table = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=[*"abcd"])
    y = table @ [2.5, 1.5, 0.7, 0] + rng.normal(size=row_count)
    return table.assign(y=np.where(y > 0.5, "yes", "no") if is_classification else y)


def shuffle_targets(table: pd.DataFrame, rng: Generator, fraction: float) -> pd.DataFrame:
    rows = rng.permutation(len(table))[: round(fraction * len(table))]
    y = table["y"].to_numpy(copy=True)
    y[rows] = y[rng.permutation(rows)]
    return table.assign(y=y)


def mask_half(table: pd.DataFrame, rng: Generator, column: str) -> pd.DataFrame:
    return table.assign(**{column: table[column].mask(rng.random(len(table)) < 0.5)})


HARMLESS_CHANGES: dict[str, Change] = {
    "20 more rows": lambda table, generate, rng: pd.concat([table, generate(20)]),
    "10% of the rows dropped": lambda table, generate, rng: table.sample(
        frac=0.9, random_state=rng
    ),
    "all rows resampled": lambda table, generate, rng: generate(ROW_COUNT),
    "a noise column added": lambda table, generate, rng: table.assign(
        e=rng.normal(size=len(table))
    ),
    "a noise column 50% missing": lambda table, generate, rng: mask_half(table, rng, "d"),
}
HARMFUL_CHANGES: dict[str, Change] = {
    "150 more rows with shuffled targets": lambda table, generate, rng: pd.concat(
        [table, shuffle_targets(generate(150), rng, 1)]
    ),
    "25% of the targets shuffled": lambda table, generate, rng: shuffle_targets(table, rng, 0.25),
    "the best column dropped": lambda table, generate, rng: table.drop(columns="a"),
    "the best column 50% missing": lambda table, generate, rng: mask_half(table, rng, "a"),
    "the best column times 100 in 50% of the rows": lambda table, generate, rng: table.assign(
        a=table["a"] * rng.choice([1, 100], len(table))
    ),
}


def score_table(table: pd.DataFrame) -> Baseline:
    overrides = ("algorithm=logistic,ridge,knn", "artifacts=none")
    request, frames, _ = build_request(overrides, table.reset_index(drop=True), "y")
    runs = []
    with plan_sweep(request, frames) as plan:
        for job in plan.jobs:
            data = plan.split_data[job.data_key]
            item = WorkItem((job,), tuple(range(len(data.splits.parts))))
            (fold_results,) = evaluate_item(item, (data.dataset, data.splits))
            result = aggregate_fold_results(job, data.dataset, fold_results)
            runs.append(Provenance((), None).build_run(job, data, result))
    return build_baseline(runs)


def measure_data_changes(trial_count: int) -> None:
    """Print the false alarms and detections in `trial_count` harmless and harmful changes each."""
    alarm_counts = Counter[str]()
    trial_counts = Counter[str]()
    for seed in range(trial_count):
        rng = np.random.default_rng(seed)
        generate = partial(generate_table, rng, bool(seed % 2))
        table = generate(ROW_COUNT)
        baseline = score_table(table)
        # Exit code 3, "cannot compare", counts as a false alarm but not as a detection.
        for changes, alarm_codes in ((HARMLESS_CHANGES, (1, 3)), (HARMFUL_CHANGES, (1,))):
            name, apply_change = list(changes.items())[seed % len(changes)]
            current = score_table(apply_change(table, generate, rng))
            outcomes = evaluate_gate(baseline, current, Limits(), describe_changes)
            alarm_counts[name] += get_exit_code(outcomes) in alarm_codes
            trial_counts[name] += 1
    for title, changes in (("False alarms", HARMLESS_CHANGES), ("Detected", HARMFUL_CHANGES)):
        total = sum(alarm_counts[name] for name in changes)
        print(f"{title}: {total} of {trial_count} data changes.")
        for name in changes:
            print(f"  {name}: {alarm_counts[name]} of {trial_counts[name]}")
