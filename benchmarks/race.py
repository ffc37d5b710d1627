"""What a race gives up: its winner against the full grid's, over a suite of tables.

    python -m benchmarks.race SUITE/index.csv [--only NAME ...] [--rows 15000]

The index has `name`, `task` and `target`, and each table is `NAME.csv.gz` beside it.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import pandas as pd

import harness

GRID = (
    "algorithm=logistic,ridge,knn,tree,gradient_boosting",
    "grid.logistic.C=0.01,0.1,1,10",
    "grid.ridge.alpha=0.1,1,10,100",
    "grid.knn.n_neighbors=3,7,15,31,63",
    "grid.knn.weights=uniform,distance",
    "grid.tree.min_samples_leaf=5,20,80",
    "grid.gradient_boosting.learning_rate=0.03,0.1,0.3",
    "grid.gradient_boosting.max_leaf_nodes=4,12,31",
    "grid.gradient_boosting.max_iter=25,50,100,200",
    "grid.gradient_boosting.early_stopping=false",
    "dataset.groups=null",
    "dataset.time=null",
    "artifacts=none",
)
METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


def compare_searches(table: pd.DataFrame, name: str, task: str, target: str) -> dict[str, float]:
    """The full grid and the race, each in an experiment of its own."""
    kind = "regression" if task == "regression" else "classification"
    errors, seconds, results = {}, {}, {}
    for search in ("grid", "race"):
        start_time = time.perf_counter()
        results[search] = result = harness.run(
            *GRID,
            f"search={search}",
            f"name={name}-{search}",
            f"metric={METRICS[task]}",
            f"dataset.task={kind}",
            data={name: table},
            target=target,
            quiet=True,
        )
        seconds[search] = time.perf_counter() - start_time
        score = result.leaderboard["score"].iloc[0]
        errors[search] = 1 - score if task == "binary" else score
    full, raced = (results[search].leaderboard for search in ("grid", "race"))
    winner = full.set_index("score").loc[[raced["score"].iloc[0]]].iloc[0]
    return {
        "rows": len(table),
        "jobs": len(full),
        "finished": raced["score"].count(),
        "extra error %": 100 * (errors["race"] / errors["grid"] - 1),
        "tied with the best": "best" in winner["verdict"] or "tied" in winner["verdict"],
        "speed-up": seconds["grid"] / seconds["race"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--rows", type=int, default=16_000, help="sample larger tables to this")
    options = parser.parse_args()
    index, rows = options.index.resolve(), {}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for entry in pd.read_csv(index).itertuples():
            if options.only and entry.name not in options.only:
                continue
            table = pd.read_csv(index.with_name(f"{entry.name}.csv.gz"))
            table = table.sample(min(len(table), options.rows), random_state=0)
            rows[entry.name] = compare_searches(table, entry.name, entry.task, entry.target)
            print(entry.name, rows[entry.name], flush=True)
    results = pd.DataFrame.from_dict(rows, orient="index")
    print(results.round(3).to_string())
    print(f"Mean extra error: {results['extra error %'].mean():.3f}%")


if __name__ == "__main__":
    main()
