"""The built-in dense network, and the network that a user's function builds.

Both pickle as arrays and constructor arguments, since Keras's format cannot store the user's
layer classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, softmax

from harness.estimators.keras_runtime import load_keras, use_random_seed
from harness.estimators.keras_trainer import History, Trainer, TrainingPlan

# Keras's activations in NumPy, so that a dense network predicts without importing TensorFlow.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "selu": lambda x: 1.05070098 * np.where(x > 0, x, 1.67326324 * np.expm1(np.minimum(x, 0))),
    "gelu": lambda x: x * ndtr(x),
    "silu": lambda x: x * expit(x),
    "swish": lambda x: x * expit(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
    "linear": lambda x: x,
}
MAX_IDLE_TRAINERS = 8

_idle_trainers: dict[Architecture, Trainer] = {}  # already traced; least recently used first


@dataclass(frozen=True)
class Architecture:
    """The parameters that determine a dense network's graph. Seeds and learning rate do not."""

    n_features: int
    n_outputs: int
    is_classification: bool
    layers: tuple[int, ...]
    activation: str
    dropout: float


@dataclass(eq=False, repr=False)
class DenseNetwork:
    """A stack of dense layers, which Keras trains and NumPy evaluates."""

    architecture: Architecture
    seed: int
    weights: list[np.ndarray] = field(default_factory=list)

    def build_model(self) -> Any:
        """Return the untrained model. Layers are seeded singly: a global seed drops the graphs."""
        keras, _ = load_keras()
        architecture = self.architecture
        rng = np.random.RandomState(self.seed)

        # Names are fixed, since TensorFlow caches a kernel for each distinct variable name.
        def create_dense_layer(name: str, units: int, activation: str) -> Any:
            initializer = keras.initializers.GlorotUniform(rng.randint(2**30))
            return keras.layers.Dense(units, activation, kernel_initializer=initializer, name=name)

        layers = [keras.Input((architecture.n_features,), name="features")]
        for depth, units in enumerate(architecture.layers):
            layers.append(create_dense_layer(f"hidden_{depth}", units, architecture.activation))
            seed = rng.randint(2**30)  # always drawn, so initial weights do not depend on dropout
            if architecture.dropout:
                layers.append(
                    keras.layers.Dropout(architecture.dropout, seed=seed, name=f"drop_{depth}")
                )
        activation = "softmax" if architecture.is_classification else "linear"
        layers.append(create_dense_layer("output", architecture.n_outputs, activation))
        return keras.Sequential(layers, name="mlp")

    def train(self, plan: TrainingPlan) -> History:
        architecture = self.architecture
        model = self.build_model()
        # Removed while in use, so that no other thread gets it and a failed one is discarded.
        trainer = _idle_trainers.pop(architecture, None)
        if trainer is None:
            trainer = Trainer(
                model, architecture.n_features, architecture.is_classification, plan.learning_rate
            )
        else:
            trainer.reset_state(model, plan.learning_rate)
        history = trainer.train(plan)
        self.weights = trainer.model.get_weights()
        _idle_trainers[architecture] = trainer
        for evicted_key in list(_idle_trainers)[:-MAX_IDLE_TRAINERS]:
            _idle_trainers.pop(evicted_key, None)
        return history

    def get_model(self) -> Any:
        model = self.build_model()
        model.set_weights(self.weights)
        return model

    def is_dense_stack(self) -> bool:
        return True

    def compute_outputs(self, X: np.ndarray) -> np.ndarray:
        *hidden_weights, output_kernel, output_bias = self.weights
        for kernel, bias in zip(hidden_weights[::2], hidden_weights[1::2], strict=True):
            X = ACTIVATIONS[self.architecture.activation](X @ kernel + bias)
        scores = X @ output_kernel + output_bias
        return softmax(scores, axis=1) if self.architecture.is_classification else scores


@dataclass(eq=False, repr=False)
class UserNetwork:
    """The network that `build` returns. Each fit traces it, since its graph may differ."""

    build: Callable[[], Any]
    n_features: int
    n_outputs: int
    is_classification: bool
    seed: int
    weights: list[np.ndarray] = field(default_factory=list)
    _model: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}

    def build_model(self) -> Any:
        """Return the untrained model, after checking its outputs."""
        keras, _ = load_keras()
        model = self.build()
        if not isinstance(model, keras.Model):
            raise ValueError(f"build must return a keras.Model, not {type(model).__name__}.")
        X = np.random.default_rng(0).random((2, self.n_features), np.float32)
        outputs = np.asarray(model(X, training=False))  # also creates any deferred weights
        if outputs.shape != (2, self.n_outputs):
            raise ValueError(
                f"The network from build returns shape {outputs.shape[1:]} for a row, "
                f"not ({self.n_outputs},). End it with a layer of n_outputs units."
            )
        if self.is_classification and not np.allclose(outputs.sum(axis=1), 1, atol=1e-2):
            raise ValueError(
                "The network from build does not return class probabilities. "
                "End it with Dense(n_outputs, activation='softmax')."
            )
        return model

    def train(self, plan: TrainingPlan) -> History:
        with use_random_seed(self.seed):
            model = self.build_model()
            trainer = Trainer(model, self.n_features, self.is_classification, plan.learning_rate)
            history = trainer.train(plan)
        self._model = model
        self.weights = model.get_weights()
        return history

    def get_model(self) -> Any:
        if self._model is None:
            with use_random_seed(self.seed):
                model = self.build_model()
            model.set_weights(self.weights)
            self._model = model
        return self._model

    def is_dense_stack(self) -> bool:
        """Return whether `weights` are the alternating kernels and biases of dense layers."""
        keras, _ = load_keras()
        model = self.get_model()
        return isinstance(model, keras.Sequential) and all(
            type(layer) is keras.layers.Dense and layer.use_bias
            for layer in model.layers
            if layer.weights
        )

    def compute_outputs(self, X: np.ndarray) -> np.ndarray:
        # An eager call needs no tracing, for any number of rows.
        outputs = np.asarray(self.get_model()(X.astype(np.float32), training=False), np.float64)
        return outputs / outputs.sum(axis=1, keepdims=True) if self.is_classification else outputs
