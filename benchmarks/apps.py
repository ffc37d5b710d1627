"""`harness run --app` against the same script under Hydra's joblib launcher.

python -m benchmarks.apps [--quick 200] [--heavy 4] [--steps 400]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.timing import (
    HARNESS,
    PYTHON,
    create_work_directory,
    measure_process,
    print_header,
    print_row,
    read_metric_values,
)

APP = Path(__file__).parent / "peers" / "quick_app.py"
# Made beforehand for both, since joblib's workers would race to make it.
NEW_STORE = "import mlflow; mlflow.MlflowClient('sqlite:///mlruns/mlflow.db')"


def time_command(*command: object) -> tuple[float, list[float]]:
    with create_work_directory() as directory:
        measure_process(directory, *PYTHON, "-c", NEW_STORE)
        return measure_process(directory, *command).seconds, sorted(
            read_metric_values(directory, "loss")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", type=int, default=200, help="the number of quick jobs")
    parser.add_argument("--heavy", type=int, default=4, help="the number of heavy jobs")
    parser.add_argument("--steps", type=int, default=400, help="in each epoch of a heavy job")
    options = parser.parse_args()
    heavy = ["rows=4000", "width=128", f"steps={options.steps}"]
    print_header("jobs", "joblib launcher", "harness", "times as fast", "target")
    for kind, jobs, sizes, target in (
        ("quick", options.quick, [], 2),
        ("heavy", options.heavy, heavy, 1),
    ):
        if not jobs:
            continue
        overrides = [f"seed=range({jobs})", *sizes]
        peer_seconds, expected = time_command(
            *PYTHON, APP, "--multirun", "hydra/launcher=joblib", *overrides
        )
        seconds, actual = time_command(*HARNESS, "run", "--app", APP, *overrides)
        print_row(
            f"{jobs} {kind}",
            f"{peer_seconds:.1f} s",
            f"{seconds:.1f} s",
            f"{peer_seconds / seconds:.2f}",
            target,
        )
        if not (len(actual) == len(expected) == jobs and np.allclose(actual, expected, rtol=1e-9)):
            raise SystemExit("The two logged different losses.")


if __name__ == "__main__":
    main()
