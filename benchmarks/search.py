"""How many Optuna trials reach the best validation score of `grid=wide`.

python -m benchmarks.search
"""

import statistics
from contextlib import chdir

import harness
from benchmarks.timing import create_work_directory, print_header, print_row

DATASETS = ("wine", "breast_cancer", "diabetes")
ALGORITHMS = ("svm", "knn")
SEEDS = 5


def run_sweep(*overrides: str) -> list[float]:
    """The jobs' validation scores, in the order that they ended."""
    runs = harness.run(*overrides, "artifacts=none", quiet=True).runs
    return [run.metrics[f"val_{run.metric}"] for run in runs]


def main() -> None:
    print_header(
        "dataset",
        "algorithm",
        "grid's jobs",
        "its best",
        "trials, by seed",
        "median",
        "behind after a third",
    )
    with create_work_directory() as directory, chdir(directory):
        for dataset in DATASETS:
            for algorithm in ALGORITHMS:
                pair = (
                    f"dataset={dataset}",
                    f"algorithm={algorithm}",
                    f"name={dataset} {algorithm}",
                )
                grid = run_sweep(*pair, "grid=wide")
                search = ("search=optuna", f"search.trials={len(grid)}")
                searches = [run_sweep(*pair, *search, f"seed={seed}") for seed in range(SEEDS)]
                regrets = [
                    max(0, max(grid) - max(trial_scores[: len(grid) // 3]))
                    for trial_scores in searches
                ]
                trial_counts = [
                    next(
                        (n for n, s in enumerate(trial_scores, 1) if s >= max(grid) - 1e-12),
                        float("inf"),
                    )
                    for trial_scores in searches
                ]
                trial_text = ", ".join(f"{n:g}" for n in sorted(trial_counts)).replace(
                    "inf", "never"
                )
                fraction = statistics.median(trial_counts) / len(grid)
                median = f"{fraction:.0%} of the grid" if fraction <= 1 else "more than the grid"
                print_row(
                    dataset,
                    algorithm,
                    len(grid),
                    f"{max(grid):.4f}",
                    trial_text,
                    median,
                    f"{statistics.median(regrets):.4f}",
                )


if __name__ == "__main__":
    main()
