"""Imports Keras with the TensorFlow backend on first use, since the import takes seconds."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

DEFAULT_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # oneDNN prints a notice at any log level, and its rounding depends on the processor.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # otherwise the first worker allocates all GPU memory
}


def load_keras() -> tuple[Any, Any]:
    """Return the `keras` and `tensorflow` modules. Call it before other code imports them."""
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    previous_backend = os.environ.get("KERAS_BACKEND")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Keras reads it once, on import
    try:
        import keras
        import tensorflow
    finally:
        os.environ.pop("KERAS_BACKEND", None)
        if previous_backend:
            os.environ["KERAS_BACKEND"] = previous_backend
    if keras.backend.backend() != "tensorflow":
        raise RuntimeError(
            f"Keras is already running on {keras.backend.backend()}, and this estimator needs "
            "TensorFlow. Set KERAS_BACKEND=tensorflow before importing Keras."
        )
    return keras, tensorflow


@contextmanager
def use_random_seed(seed: int) -> Iterator[None]:
    """Set every global generator to `seed`, and restore those of Python and NumPy on exit."""
    keras, _ = load_keras()
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def disable_graph_optimizer() -> Iterator[None]:
    """Skip TensorFlow's graph optimization, which takes longer than a fit on a small table."""
    _, tf = load_keras()
    option = "disable_meta_optimizer"
    previous_value = tf.config.optimizer.get_experimental_options().get(option, False)
    tf.config.optimizer.set_experimental_options({option: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: previous_value})
