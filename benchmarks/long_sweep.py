"""A sweep of 10,000 jobs, then each verb on its store.

python -m benchmarks.long_sweep [JOBS]
"""

import sys

from sklearn.datasets import load_wine

from benchmarks.timing import HARNESS, PYTHON, create_work_directory, measure_process, query_store

PAGED_SEARCH = """
import mlflow
client, token = mlflow.MlflowClient("sqlite:///mlruns/mlflow.db"), None
experiment = client.get_experiment_by_name("default").experiment_id
while token := client.search_runs([experiment], page_token=token).token:
    pass
"""


def main(jobs: int) -> None:
    sweep = (
        "dataset=wine",
        "algorithm=naive_bayes",
        f"algorithm.var_smoothing=logspace(-9,1,{jobs})",
    )
    with create_work_directory() as directory:
        measurement = measure_process(directory, *HARNESS, "run", *sweep, memory=True)
        ends, tenth = sorted(query_store(directory, "SELECT end_time FROM runs")), jobs // 10
        first, last = (ends[tenth] - ends[0]) / 1000, (ends[-1] - ends[-1 - tenth]) / 1000
        peak_megabytes = measurement.driver_bytes / 1e6
        print(f"{jobs:,} jobs: {measurement.seconds:.0f} s, driver's peak {peak_megabytes:.0f} MB")
        print(f"the first tenth {first:.1f} s, the last {last:.1f} s: {last / first:.2f} times")

        search = measure_process(directory, *PYTHON, "-c", PAGED_SEARCH).seconds
        print(f"MLflow's own paged search: {search:.1f} s")
        load_wine(as_frame=True).data.to_csv(directory / "new.csv", index=False)
        for command in (
            ("compare",),
            ("compare", "--html", "report.html"),
            ("run", *sweep),
            ("predict", "default", "new.csv"),
            ("show", "default"),
        ):
            seconds, verb = (
                measure_process(directory, *HARNESS, *command).seconds,
                " ".join(command[:2]),
            )
            print(
                f"harness {verb}: {seconds:.1f} s, {seconds / search:.2f} times that",
                flush=True,
            )
        print(f"the report: {(directory / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
