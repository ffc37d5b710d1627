from pathlib import Path

import pytest
from sklearn.datasets import load_iris

import harness
from harness.cli import main

pytestmark = pytest.mark.slow

SECRETS = ("env3token7value", "literal4key8value", "pass5word9")
DATABASE_URL = "postgresql://reader:pass5word9@db.invalid/sales"
QUICK = ("split.folds=2", "plots=none", "name=t")
APP = """
    import pickle

    import hydra
    import mlflow
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import OmegaConf

    @hydra.main(version_base=None, config_path=".", config_name="config")
    def main(cfg):
        values = OmegaConf.to_container(cfg, resolve=True)
        assert values["api_key"].startswith("literal")
        output_directory = HydraConfig.get().runtime.output_dir
        OmegaConf.save(cfg, output_directory + "/hparams.yaml", resolve=True)
        with open(output_directory + "/checkpoint.pkl", "wb") as file:
            pickle.dump(values, file)
        mlflow.log_dict(values, "values.json")
        mlflow.log_params({f"own_{key}": value for key, value in values.items()})
        mlflow.set_tags(values)
        print(values)
        return 1.0

    if __name__ == "__main__":
        main()
"""
MODULE = f"""
    from sklearn.datasets import load_iris
    from sklearn.dummy import DummyClassifier

    class Remote(DummyClassifier):
        def __init__(self, api_key=None, max_tokens=5):
            super().__init__()
            self.api_key = api_key
            self.max_tokens = max_tokens

    def load(url):
        assert len(url) == {len(DATABASE_URL)}
        return load_iris(return_X_y=True, as_frame=True)
"""


def find_leaks(capsys):
    """Return the stored files, and the terminal output, that contain one of `SECRETS`."""
    paths = [*Path("mlruns").rglob("*"), *Path().rglob("baselines/*"), *Path().glob("report.*")]
    contents = {str(path): path.read_bytes() for path in paths if path.is_file()}
    contents["terminal"] = "".join(capsys.readouterr()).encode()
    return [name for name in contents for secret in SECRETS if secret.encode() in contents[name]]


@pytest.fixture
def app(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRETS[0])
    project.write_file("train.py", APP)
    config = f"token: ${{oc.env:MY_TOKEN}}\napi_key: {SECRETS[1]}\ndatabase: {DATABASE_URL}\n"
    project.write_file("config.yaml", config + "max_tokens: 4096\n")


@pytest.fixture
def remote_overrides(project):
    project.write_file("remote_service.py", MODULE)
    return (*QUICK, "algorithm=remote_service.Remote")


def test_app_check_stores_no_secret(app, capsys):
    arguments = ["--app", "train.py", f"+replica='{DATABASE_URL}'", "--update"]

    assert main(["check", *arguments, "--markdown", "report.md"]) == 0
    assert main(["compare", "--html", "report.html"]) == 0
    assert find_leaks(capsys) == []


def test_app_swept_secrets_stay_distinct(app, capsys):
    result = harness.run(f"api_key={SECRETS[1]},literal2", app="train.py")

    assert len({run.name for run in result.runs if not run.error}) == 2
    assert result.runs[0].settings["max_tokens"] == 4096
    assert find_leaks(capsys) == []


def test_table_check_stores_no_secret(project, remote_overrides, capsys):
    project.write_file(
        "conf/dataset/sales.yaml", f"_target_: remote_service.load\nurl: {DATABASE_URL}"
    )
    arguments = [*remote_overrides, "dataset=sales", f"algorithm.api_key={SECRETS[1]}"]

    assert main(["check", *arguments, "--update", "--markdown", "report.md"]) == 0
    assert main(["compare", "--html", "report.html"]) == 0
    assert main(["run", *arguments, "--cfg", "job"]) == 0
    assert find_leaks(capsys) == []


def test_table_swept_secrets_stay_distinct(remote_overrides):
    plan = harness.run(*remote_overrides, "algorithm.api_key=first,second", dry_run=True)

    assert len({job.name for job in plan.jobs}) == 2


def test_run_from_masked_config_is_refused(remote_overrides):
    (run,) = harness.run(*remote_overrides, f"algorithm.api_key={SECRETS[1]}").runs

    with pytest.raises(harness.InputError) as raised:
        harness.run(from_run=run.run_id)

    assert raised.value.code == "masked-secret"
    rerun = harness.run(*QUICK, f"algorithm.api_key={SECRETS[1]}", from_run=run.run_id)
    assert rerun.reused == 1


def test_data_directory_variable_keeps_model(project, monkeypatch):
    monkeypatch.setenv("DATA_DIR", "data")
    project.write_file("data/iris.csv", load_iris(as_frame=True).frame.to_csv(index=False))
    project.write_file(
        "conf/dataset/local.yaml", "path: ${oc.env:DATA_DIR}/iris.csv\ntarget: target"
    )

    (run,) = harness.run(*QUICK, "dataset=local", "algorithm=logistic").runs

    assert run.has_model
