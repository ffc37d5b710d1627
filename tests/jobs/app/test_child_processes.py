"""Workers that an app starts itself."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# It has no __main__ guard.
SCRIPT = """
import dataclasses, multiprocessing, sys
import hydra, joblib, mlflow

@dataclasses.dataclass
class FoldResult:
    index: int

def score_fold(parent_run_id, index):
    mlflow.set_experiment("stray")
    with mlflow.start_run(run_name=f"fold_{index}", tags={"mlflow.parentRunId": parent_run_id}):
        mlflow.log_metric("val_acc", [0.25, 0.75][index])
    mlflow.MlflowClient().log_metric(parent_run_id, "fold_count", index + 1)
    return FoldResult(index)

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(cfg):
    with open("calls.txt", "a") as file:
        file.write("call")
    with mlflow.start_run() as run:
        arguments = [(run.info.run_id, index) for index in range(2)]
        if cfg.method == "joblib":
            results = joblib.Parallel(2)(joblib.delayed(score_fold)(*item) for item in arguments)
        else:
            with multiprocessing.get_context(cfg.method).Pool(1) as pool:
                results = pool.starmap(score_fold, arguments)
    assert results == [FoldResult(0), FoldResult(1)]

main()
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn", "joblib"])
def test_child_process_logs_to_job_run(project, cli, method):
    project.write_file("train.py", SCRIPT)
    project.write_file("config.yaml", f"method: {method}")

    cli("run", "--app", "train.py", "harness.executor.timeout=120")

    (run,) = project.list_runs("train")
    assert run.data.metrics["val_acc"] == 0.5
    assert "fold_count" in run.data.metrics
    assert Path("calls.txt").read_text() == "call"
    assert not Path("mlflow.db").exists()
    assert project.client.get_experiment_by_name("stray") is None
