"""Measures the false positive rate and the power of the comparison across datasets.

The runs are simulated. Each score is its algorithm's true score plus independent noise, which is
the case in which a large grid has the most selection bias.

    python -m benchmarks.across
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.analysis.benchmark.comparison import compare_algorithms
from harness.analysis.results import Entry, Ranking, RankingMetric
from harness.core.dataset import RanksOn, SplitInfo, Task
from harness.core.run import Run, RunMetadata, Status

FOLD_COUNT = 5
DATASET_COUNT = 15
STANDARD_ERROR = 0.01  # of a job's mean score
_WITH_TEST_SET = SplitInfo(RanksOn.VAL, "cv", 400, 100, FOLD_COUNT, 320, 80, is_exchangeable=True)
SPLITS = {
    "test rows": _WITH_TEST_SET,
    "no test rows": replace(_WITH_TEST_SET, test_row_count=0),
    "holdout": SplitInfo(RanksOn.TEST, "holdout", 400, 100),
}


def simulate_rankings(
    split_info: SplitInfo, grid_sizes: list[int], effect: float, rng: np.random.Generator
) -> Iterator[Ranking]:
    """Yield a ranking for each dataset. The first algorithm is better by `effect` errors."""
    metric = RankingMetric("accuracy", 1, split_info)
    for dataset in map(str, range(DATASET_COUNT)):
        base_score = rng.uniform(0.6, 0.85)
        entries = []
        for index, size in enumerate(grid_sizes):
            mean = base_score + effect * STANDARD_ERROR if index == 0 else base_score
            folds = rng.normal(mean, STANDARD_ERROR * FOLD_COUNT**0.5, (size, FOLD_COUNT)).tolist()
            halves = rng.normal(mean, STANDARD_ERROR * 2**0.5, (size, 2)).tolist()
            for job in range(size):
                run = _build_run(dataset, f"a{index}", job, split_info, folds[job], halves[job])
                entries.append(Entry((run,), run.name, {"job": job}, run.metrics[metric.key]))
        entries.sort(key=lambda entry: -entry.score)
        yield Ranking(dataset, {}, metric, tuple(entries), best=entries[0])


def _build_run(
    dataset: str,
    algorithm: str,
    job: int,
    split_info: SplitInfo,
    folds: list[float],
    halves: list[float],
) -> Run:
    name = f"{dataset} {algorithm} {job}"
    return Run(
        run_id=name,
        name=name,
        status=Status.FINISHED,
        timestamp_ms=0,
        identity=name,
        dataset=dataset,
        algorithm=algorithm,
        task=Task.CLASSIFICATION,
        settings={"algorithm.job": job},
        swept_keys=(),
        data_digest=dataset,
        target="y",
        split_info=split_info,
        metric="accuracy",
        metrics={"val_accuracy": sum(folds) / FOLD_COUNT, "test_accuracy": sum(halves) / 2},
        fold_scores={"val_accuracy": tuple(folds)},
        metadata=RunMetadata(half_test_scores={"accuracy": halves}),
    )


def measure_rejection_rate(
    split_info: SplitInfo, algorithm_count: int, effect: float, repeat_count: int
) -> float:
    """Return the fraction of `repeat_count` benchmarks with a significant pair.

    With an `effect`, only a win of the first algorithm counts. That algorithm has 1 configuration,
    the last has 50, and the others have a random number between.
    """
    rng = np.random.default_rng(0)
    rejection_count = 0
    for _ in range(repeat_count):
        grid_sizes = [1, *rng.integers(1, 51, algorithm_count - 2), 50]
        pairs = compare_algorithms(
            list(simulate_rankings(split_info, grid_sizes, effect, rng))
        ).pairs
        rejection_count += any(pair.winner == "a0" if effect else pair.winner for pair in pairs)
    return rejection_count / repeat_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", type=int, default=200)
    repeat_count = parser.parse_args().benchmarks
    print("| split | algorithms | false positive rate | power |\n|---|--:|--:|--:|")
    for name, split_info in SPLITS.items():
        for algorithm_count in (2, 4):
            false_positive_rate = measure_rejection_rate(
                split_info, algorithm_count, 0, repeat_count
            )
            power = measure_rejection_rate(split_info, algorithm_count, 1, repeat_count)
            print(f"| {name} | {algorithm_count} | {false_positive_rate:.1%} | {power:.1%} |")


if __name__ == "__main__":
    main()
