"""An exported model needs neither this package nor the user's project.

By default the environment reuses the installed libraries, without this package. With
HARNESS_CLEAN_VENV=1, uv builds it from the model's own requirements, which needs a package index.
"""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager

import psutil
import pytest
import requests

import harness
from tests.support.server import find_free_port, wait_for_port

pytestmark = pytest.mark.slow


LOAD_SCRIPT = """
import importlib.util, json, mlflow, pandas
assert not any(map(importlib.util.find_spec, ["harness", "squashing", "squash_helper"]))
print(json.dumps(mlflow.pyfunc.load_model("model").predict(pandas.read_csv("new.csv")).tolist()))
"""


def make_environment(directory):
    venv_path = directory / "venv"
    venv.create(venv_path, symlinks=True)
    if os.environ.get("HARNESS_CLEAN_VENV"):
        install = [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "--python",
            venv_path / "bin/python",
        ]
        subprocess.run([*install, "-r", "model/requirements.txt"], cwd=directory, check=True)
    else:  # an editable package is found through a .pth file, and those are not read from there
        (site,) = venv_path.glob("lib/*/site-packages")
        (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        uvicorn = venv_path / "bin/uvicorn"
        uvicorn.write_text(f"#!{venv_path}/bin/python\nimport uvicorn\nuvicorn.main()\n")
        uvicorn.chmod(0o755)
    (venv_path / "bin/bash").symlink_to("/bin/bash")  # so that PATH need hold no docker
    settings = {
        name: value for name, value in os.environ.items() if name.startswith("MLFLOW_DISABLE")
    }
    return {"PATH": str(venv_path / "bin"), "HOME": str(directory), **settings}


@contextmanager
def serve_model(directory, env):
    port = find_free_port()
    command = "python -m mlflow models serve -m model --env-manager local --host 127.0.0.1 --port"
    server = psutil.Popen([*command.split(), str(port)], cwd=directory, env=env)
    try:
        wait_for_port(port, server)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in [*server.children(recursive=True), server] if server.poll() is None else ():
            process.kill()
        server.wait()


@pytest.mark.parametrize("name", ["forest", "keras", "custom"])
def test_stock_mlflow_serves_raw_rows(sample_project, tmp_path, name):
    run_id = sample_project.get_run_id(name)
    rows = sample_project.customers.drop(columns="churn")
    assert rows.age.isna().any()
    assert rows.plan.isna().any()
    expected = harness.predict(run_id, rows).prediction.tolist()
    assert set(expected) == {"Yes", "No"}
    harness.export(run_id, out=tmp_path / "model")
    rows.to_csv(tmp_path / "new.csv", index=False)
    env = make_environment(tmp_path)

    loader = subprocess.Popen(
        ["python", "-c", LOAD_SCRIPT], cwd=tmp_path, env=env, stdout=subprocess.PIPE
    )
    with loader, serve_model(tmp_path, env) as url:
        assert json.load(loader.stdout) == expected
        records = json.loads(rows.to_json(orient="records"))
        as_json = requests.post(url, json={"dataframe_records": records})
        as_csv = requests.post(url, rows.to_csv(index=False), headers={"Content-Type": "text/csv"})
    assert as_json.json() == as_csv.json() == {"predictions": expected}
