"""The invariants of a store after any fault."""

from collections import Counter
from pathlib import PurePosixPath

RUN_ARTIFACTS = {"config.yaml", "fitted_values.json", "plots", "model"}
MODEL_FILES = {"MLmodel", "model.pkl", "requirements.txt", "python_env.yaml", "conda.yaml"}


def find_store_faults(client, runs, job_count):
    """List how `runs` differ from one complete, finished run for each of `job_count` jobs."""
    faults = [
        f"{run.info.run_name} is {run.info.status}" for run in runs if run.info.status != "FINISHED"
    ]
    counts = Counter(run.data.tags["harness.identity"] for run in runs)
    faults += [f"{count} runs of one job" for count in counts.values() if count > 1]
    if len(counts) != job_count:
        faults.append(f"{len(counts)} jobs of {job_count}")
    for run in runs:
        entries = [
            entry
            for directory in (None, "model", "plots")
            for entry in client.list_artifacts(run.info.run_id, directory)
            if entry.is_dir or entry.file_size
        ]
        names = {PurePosixPath(entry.path).name for entry in entries}
        has_plot = any(name.endswith(".png") for name in names)
        if not (
            names >= RUN_ARTIFACTS | MODEL_FILES and has_plot and "fit_seconds" in run.data.metrics
        ):
            faults.append(f"{run.info.run_name} is incomplete")
    return faults
