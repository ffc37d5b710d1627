"""Fitted estimators must load and predict where this package is not installed."""

import os
import subprocess
import sys

import pytest

FIT_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from sklearn.datasets import load_iris
from harness.estimators.keras_mlp import KerasMLPClassifier, KerasMLPRegressor
from harness.estimators.keras_runtime import load_keras
from harness.estimators.logistic_gd import LogisticGD
from harness.estimators.polynomial import PolynomialRegressor
from harness.models.serialization import Manifest, serialize_model, wrap_state
from harness.models.source_package import collect_sources

KerasMLPClassifier()._validate_params()
assert not {"keras", "tensorflow"} & set(sys.modules)
keras, _ = load_keras()

class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[1:], initializer="ones")
    def call(self, x):
        return x * self.gain

def build(n_features, n_outputs):
    layers = Gain(), keras.layers.BatchNormalization(), keras.layers.Dense(n_outputs)
    return keras.Sequential([keras.Input((n_features,)), *layers])

np.random.seed(0)
X, y = load_iris(return_X_y=True)
with open("models.pkl", "wb") as file:
    for model in (
        LogisticGD(),
        PolynomialRegressor(),
        KerasMLPClassifier(4, activation="gelu", epochs=2),
        KerasMLPRegressor(build="__main__.build", epochs=2),
    ):
        state = serialize_model((model.fit(X, y), X, model.predict(X)))
        manifest = Manifest.from_state(state)
        assert manifest.bytecode_functions == []
        package, _ = collect_sources(manifest.module_names, {})
        Path(f"{package.name}.zip").write_bytes(package.archive)
        file.write(wrap_state(state, package.name, None, compress=False))
assert not hasattr(model, "coefs_")
"""
LOAD_SCRIPT = """
import glob, pickle, sys
import numpy as np
sys.modules["harness"] = None
sys.path += glob.glob("*.zip")
with open("models.pkl", "rb") as file:
    for needs_keras in (False, False, False, True):
        model, X, expected = pickle.load(file)
        # Float32 sums differ in their last digits between TensorFlow's CPU kernels.
        np.testing.assert_allclose(model.predict(X), expected, rtol=1e-5, atol=1e-5)
        assert ("tensorflow" in sys.modules) == needs_keras
"""


def run_script(source, directory, **variables):
    (directory / "script.py").write_text(source)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    process = subprocess.run(
        [sys.executable, "script.py"],
        cwd=directory,
        env=inherited | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stderr


@pytest.mark.slow
def test_estimators_predict_without_harness(tmp_path):
    # The backend variable is overridden, and TensorFlow prints nothing.
    assert run_script(FIT_SCRIPT, tmp_path, KERAS_BACKEND="jax") == ""
    run_script(LOAD_SCRIPT, tmp_path)
