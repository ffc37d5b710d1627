"""What twenty forests on a 1 MB table leave in a store, by default and after `harness gc`.

python -m benchmarks.store_size
"""

from pathlib import Path

import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks.timing import (
    HARNESS,
    create_work_directory,
    measure_process,
    print_header,
    print_row,
)

SWEEP = (
    "algorithm=random_forest",
    "algorithm.n_estimators=range(100,121,5)",
    "algorithm.max_features=0.2,0.3,0.4,0.5",
    "split.folds=2",
)


def format_store_size(directory: Path) -> str:
    files = (file for file in (directory / "mlruns").rglob("*") if file.is_file())
    return f"{sum(file.stat().st_size for file in files) / 1e6:.1f} MB"


def main() -> None:
    X, y = make_friedman1(12_000, noise=1, random_state=0)
    print_header("artifacts", "the store", "after gc")
    for artifacts in ("auto", "all"):
        with create_work_directory() as directory:
            table = pd.DataFrame(X).add_prefix("x").assign(y=y).round(4)
            table.to_csv(directory / "table.csv", index=False)
            data = ("--data", "table.csv", "--target", "y")
            measure_process(directory, *HARNESS, "run", *data, *SWEEP, f"artifacts={artifacts}")
            before = format_store_size(directory)
            measure_process(directory, *HARNESS, "gc", "--delete")
            print_row(artifacts, before, format_store_size(directory))


if __name__ == "__main__":
    main()
