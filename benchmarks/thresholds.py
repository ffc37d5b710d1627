"""Measure the decisions of threshold=auto on the named tables, or else on generated ones.

python -m benchmarks.thresholds [FILE:TARGET ...]

The threshold should move if, at the default threshold, the recall of the rarer class is under 0.25
on the test set, which does not affect the decision.
"""

import argparse
import contextlib
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import harness
from harness.core.run import Run

LOW_RECALL = 0.25
SCORE_KEY = "test_balanced_accuracy"
POSITIVE_FRACTIONS = (0.01, 0.03, 0.1, 0.15, 0.4)
NOISE_LEVELS = (0.2, 0.5, 1.5, 3)


def _generate_tables() -> Iterator[tuple[bool, pd.DataFrame]]:
    """Yield tables of 3,000 training and 12,000 test rows, each with whether it has any signal."""
    rng = np.random.default_rng(0)
    for fraction, noise, _ in itertools.product(
        POSITIVE_FRACTIONS, (*NOISE_LEVELS, None), range(2)
    ):
        table = pd.DataFrame(rng.normal(size=(15_000, 5)), columns=list("abcde"))
        risk = rng.normal(table.a, noise) if noise else rng.normal(size=len(table))
        yield (
            bool(noise),
            table.assign(y=np.where(risk > np.quantile(risk, 1 - fraction), "x", "o")),
        )


def _run_thresholds(name: str, rules: str, *overrides: str, **data: Any) -> list[tuple[Run, ...]]:
    """Return for each algorithm its run with each of the space-separated `rules`."""
    runs_by_rule = []
    for rule in rules.split():
        arguments = [*overrides, f"threshold={rule}", f"name={name}-{rule}", "artifacts=none"]
        runs = harness.run(*arguments, quiet=True, **data).runs
        runs_by_rule.append(sorted(runs, key=lambda run: run.algorithm))
    return list(zip(*runs_by_rule, strict=True))


def _classify_outcome(automatic: Run, default: Run, has_signal: bool = True) -> str:
    recall = default.metrics["test_recall"]
    min_recall = min(recall, 2 * default.metrics["test_balanced_accuracy"] - recall)
    should_move = has_signal and min_recall < LOW_RECALL
    if automatic.metadata.threshold_effect:
        return "hit" if should_move else "false alarm"
    return "miss" if should_move else "rightly left"


def _measure_generated_tables() -> None:
    outcomes = Counter[str]()
    moved = []
    for index, (has_signal, table) in enumerate(_generate_tables()):
        settings = ("algorithm=logistic,naive_bayes", "split.test_size=0.8")
        for runs in _run_thresholds(
            str(index), "auto null tune", *settings, data=table, target="y"
        ):
            outcomes[_classify_outcome(*runs[:2], has_signal)] += 1
            if runs[0].metadata.threshold_effect:
                moved.append([run.metrics[SCORE_KEY] for run in runs])
    print(dict(outcomes))
    print(
        f"{SCORE_KEY} of those moved, with auto, null and tune: {np.mean(moved, axis=0).round(3)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="FILE:TARGET")
    tables = [str(Path(table).resolve()).rpartition(":") for table in parser.parse_args().tables]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        if not tables:
            _measure_generated_tables()
        for index, (path, _, target) in enumerate(tables):
            (runs,) = _run_thresholds(
                str(index), "auto null", "algorithm=logistic", data=path, target=target
            )
            scores = " ".join(f"{run.metrics[SCORE_KEY]:.3f}" for run in runs)
            print(f"{runs[0].name}: {_classify_outcome(*runs)}; {scores}", flush=True)


if __name__ == "__main__":
    main()
