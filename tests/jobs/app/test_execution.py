from pathlib import Path

import pytest

import harness

pytestmark = pytest.mark.slow

APP = """
    import os
    import signal

    import hydra
    import mlflow
    from hydra.core.hydra_config import HydraConfig

    @hydra.main(version_base=None, config_path=".", config_name="config")
    def main(cfg):
        mlflow.log_text("x" * 200_000, "large.txt")
        with open(HydraConfig.get().runtime.output_dir + "/small.txt", "w") as file:
            file.write("small")
        os.kill(os.getpid(), signal.SIGKILL)

    if __name__ == "__main__":
        main()
"""


def test_killed_job_keeps_large_files(project):
    project.write_file("train.py", APP)
    project.write_file("config.yaml", "rate: 1")

    (run,) = harness.run("harness.max_files_mb=0.1", app="train.py").failed

    (large_file,) = Path.cwd().glob("multirun/*/*/0/artifacts/large.txt")
    assert str(large_file.parents[1]) in run.warnings[-1]
    assert list(Path("mlruns").rglob("outputs/small.txt"))
