"""An export loads in stock MLflow on Python 3.15, with only its `requirements.txt` installed."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from uv import find_uv_bin

import harness

pytestmark = pytest.mark.slow

PREDICT_SCRIPT = """
import importlib.util, json, sys
import mlflow, pandas

assert sys.version_info[:2] == (3, 15)
assert importlib.util.find_spec("harness") is None
predictions = mlflow.pyfunc.load_model("model").predict(pandas.read_csv("rows.csv"))
print(json.dumps(predictions.tolist()))
"""


def run_command(*arguments):
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def python_3_15():
    """The path of the interpreter, resolved through any shim of a version manager."""
    if not shutil.which("python3.15"):
        pytest.skip("python3.15 is not on PATH")
    command = ["python3.15", "-c", "import sys; print(sys.executable)"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        pytest.skip(f"python3.15 on PATH does not start: {process.stderr.strip()}")
    return process.stdout.strip()


def test_export_predicts_on_python_3_15(python_3_15, project):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"size": rng.normal(size=120), "color": rng.choice(["red", "blue"], 120)})
    rows.to_csv("rows.csv", index=False)
    table = rows.assign(y=rows["size"] ** 2 + (rows.color == "red"))
    overrides = ("algorithm=mlp_ensemble", "split=holdout", "plots=none")
    harness.run(*overrides, data=table, target="y", name="portable", quiet=True)
    harness.export("portable", out="model", quiet=True)
    expected = harness.predict("./model", "rows.csv", quiet=True).prediction

    run_command(find_uv_bin(), "venv", "--python", python_3_15, "venv")
    run_command(find_uv_bin(), "pip", "install", "--python", "venv", "-r", "model/requirements.txt")
    output = run_command(Path("venv/bin/python").absolute(), "-I", "-c", PREDICT_SCRIPT)

    np.testing.assert_allclose(json.loads(output), expected, rtol=1e-5, atol=1e-6)
