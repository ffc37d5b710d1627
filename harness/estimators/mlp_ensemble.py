"""An ensemble of small multilayer perceptrons in NumPy, with defaults that need no tuning."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.inner_folds import Fold, InnerCV, InnerCVEstimator, resolve_cv
from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.validation import (
    FRACTION,
    POSITIVE_INTEGER,
    check_sample_weight,
    encode_classes,
    soft_clip,
)

type Layers = list[tuple[np.ndarray, np.ndarray]]  # the kernel and the bias of each layer

LARGE_TABLE_ROWS = 5_000  # from this size, a fold is a tenth of the rows instead of a fifth
STEPS_PER_EPOCH = 16  # unless that puts the batch size outside its bounds
BATCH_SIZE_BOUNDS = (32, 256)
MASK_POOL_BATCHES = 8  # dropout masks are random slices of a pool with this many batches
# A gate's learning rate and decay, as multiples of `learning_rate`.
GATE_RATE = 10.0
GATE_DECAY = 0.1


class MLPEnsemble(InnerCVEstimator):
    """The mean of ReLU networks, each trained by AdamW and stopped early on its own inner fold.

    Together the networks train on all rows. Each stores a moving average of its weights. Each
    feature has a gate: a factor with a high learning rate and decay, which suppresses irrelevant
    features.

    Args:
        n_networks: The number of networks.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        learning_rate: AdamW's learning rate.
        weight_decay: AdamW's weight decay.
        dropout: The dropout rate after each hidden layer.
        max_epochs: The maximum number of epochs.
        patience: Stop after this many epochs with no lower validation loss.
        random_state: The seed of the training, and of the default inner folds.

    Attributes:
        networks_: The parameters of each network, as a flat array.
        layer_sizes_: The number of units in each layer, from the input to the output.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_networks": [POSITIVE_INTEGER],
        "width": [POSITIVE_INTEGER],
        "depth": [POSITIVE_INTEGER],
        "learning_rate": [FRACTION],
        "weight_decay": [FRACTION],
        "dropout": [FRACTION],
        "max_epochs": [POSITIVE_INTEGER],
        "patience": [POSITIVE_INTEGER],
    }

    def __init__(
        self,
        n_networks: int = 2,
        width: int = 64,
        depth: int = 2,
        learning_rate: float = 0.006,
        weight_decay: float = 0.05,
        dropout: float = 0.1,
        max_epochs: int = 100,
        patience: int = 5,
        random_state: int | None = None,
    ) -> None:
        self.n_networks = n_networks
        self.width = width
        self.depth = depth
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.max_epochs = max_epochs
        self.patience = patience
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cv: InnerCV | None = None) -> Self:
        """Fit on `X`, `y` and `sample_weight`. `cv` selects the rows for early stopping."""
        self._validate_params()
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=float, y_numeric=not is_classifier(self)
        )
        X = soft_clip(X)
        if is_classifier(self):
            self.classes_, y = encode_classes(y)
            targets = np.eye(len(self.classes_), dtype=np.float32)[y]
        else:
            self.target_mean_ = y.mean()
            self.target_scale_ = y.std() or 1.0
            targets = ((y - self.target_mean_) / self.target_scale_).astype(np.float32)[:, None]
        weights = check_sample_weight(sample_weight, X)
        weights = (weights / weights.mean()).astype(np.float32)[:, None]
        cv = resolve_cv(cv, y, self.random_state)
        n_splits = 10 if len(y) >= LARGE_TABLE_ROWS else 5
        folds = replace(cv, n_splits=n_splits).split() or [(np.arange(len(y)),) * 2]
        if cv.structure.time is not None:
            folds = folds[:1]  # the other folds omit the latest rows
        rng = np.random.default_rng(self.random_state)
        self.layer_sizes_ = [X.shape[1], *[self.width] * self.depth, targets.shape[1]]
        self.networks_ = [
            self._train_network(X, targets, weights, folds[index], rng)
            for index in np.resize(rng.permutation(len(folds)), self.n_networks)
        ]
        return self

    def _train_network(
        self, X: Any, targets: np.ndarray, weights: np.ndarray, fold: Fold, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the flat parameters of one network with the lowest validation loss on `fold`."""
        train, validation = fold
        # Each flat array holds `size` values for the layers, and then one for each gate.
        size = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.layer_sizes_))
        parameters, gradient, momentum, variance = np.zeros((4, size + X.shape[1]), np.float32)
        layers = self._unpack_layers(parameters)
        layer_gradients = self._unpack_layers(gradient)
        input_kernel, input_bias = layers[0]
        input_kernel_gradient, _ = layer_gradients[0]
        gates = parameters[size:, None]
        for kernel, _ in layers[:-1]:
            kernel[:] = rng.normal(0, len(kernel) ** -0.5, kernel.shape)
        if is_classifier(self):  # the output bias starts at the log class priors
            layers[-1][1][:] = np.log(targets.mean(axis=0))
        batch_size = int(np.clip(len(train) // STEPS_PER_EPOCH, *BATCH_SIZE_BOUNDS))
        batch_count = math.ceil(len(train) / batch_size)
        is_active = rng.random((MASK_POOL_BATCHES * batch_size, self.width)) >= self.dropout
        mask_pool = (is_active / (1 - self.dropout)).astype(np.float32)

        average = parameters.copy()
        best_network = parameters[:size].copy()
        best_loss = np.inf
        best_epoch = -1
        for epoch in range(self.max_epochs):
            batches = np.array_split(rng.permutation(train), batch_count)
            for step, batch in enumerate(batches, start=epoch * batch_count + 1):
                starts = rng.integers(len(mask_pool) - len(batch), size=self.depth)
                masks = [mask_pool[start : start + len(batch)] for start in starts]
                gate_factors = 1 + GATE_RATE * gates
                gated_layers = [(input_kernel * gate_factors, input_bias), *layers[1:]]
                *inputs, outputs = _compute_activations(gated_layers, X[batch], masks)
                if is_classifier(self):
                    outputs = softmax(outputs, axis=1)
                errors = (outputs - targets[batch]) * (weights[batch] / len(batch))
                _write_gradients(layer_gradients, layers, inputs, masks, errors)
                gradient[size:] = np.einsum("ij,ij->i", input_kernel_gradient, input_kernel)
                input_kernel_gradient *= gate_factors
                gates -= self.learning_rate * GATE_DECAY * gate_factors
                self._apply_adamw_step(parameters, gradient, momentum, variance, step)
                average += max(1 / step, 0.5 / batch_count) * (parameters - average)
            network = average[:size].copy()
            # Fold the gates into the input kernel.
            self._unpack_layers(network)[0][0][:] *= 1 + GATE_RATE * average[size:, None]
            losses = self._compute_losses(network, X[validation], targets[validation])
            loss = (losses * weights[validation]).sum()
            if loss < best_loss:
                best_network = network
                best_loss = loss
                best_epoch = epoch
            if epoch - best_epoch >= self.patience:
                break
        return best_network

    def _apply_adamw_step(
        self, parameters: Any, gradient: Any, momentum: Any, variance: Any, step: int
    ) -> None:
        """Update `parameters`, `momentum` and `variance` in place, with betas 0.9 and 0.99."""
        gradient += 1e-12  # keeps the moments of idle weights from becoming slow denormals
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (gradient * gradient - variance)
        step_size = self.learning_rate * (1 - 0.99**step) ** 0.5
        parameters *= 1 - self.learning_rate * self.weight_decay
        parameters -= step_size * momentum / (np.sqrt(variance) + 1e-8)

    def _compute_losses(self, network: np.ndarray, X: Any, targets: np.ndarray) -> np.ndarray:
        outputs = _compute_activations(self._unpack_layers(network), X)[-1]
        if is_classifier(self):
            return -targets * log_softmax(outputs, axis=1)
        return (outputs - targets) ** 2

    def _unpack_layers(self, parameters: np.ndarray) -> Layers:
        """Return views of the flat `parameters`."""
        layers = []
        for fan_in, fan_out in pairwise(self.layer_sizes_):
            block, parameters = np.split(parameters, [(fan_in + 1) * fan_out])
            layers.append((block[:-fan_out].reshape(fan_in, fan_out), block[-fan_out:]))
        return layers

    def _compute_outputs(self, X: Any) -> np.ndarray:
        """Return the outputs for `X`, indexed by network, row and output."""
        check_is_fitted(self)
        X = soft_clip(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))
        networks = map(self._unpack_layers, self.networks_)
        return np.array([_compute_activations(layers, X)[-1] for layers in networks], float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _compute_activations(layers: Layers, X: Any, masks: list[Any] | None = None) -> list[Any]:
    """Return the input of each of `layers`, then the output. `masks` apply dropout."""
    activations = [X]
    for index, (kernel, bias) in enumerate(layers):
        outputs = activations[-1] @ kernel + bias
        if index < len(layers) - 1:
            np.maximum(outputs, 0, out=outputs)
            if masks:
                outputs *= masks[index]
        activations.append(outputs)
    return activations


def _write_gradients(
    gradients: Layers, layers: Layers, inputs: list[Any], masks: list[Any], errors: np.ndarray
) -> None:
    """Backpropagate the output `errors` through `layers`, and overwrite `gradients`."""
    for index, (kernel_gradient, bias_gradient) in reversed(list(enumerate(gradients))):
        kernel_gradient[:] = inputs[index].T @ errors
        bias_gradient[:] = errors.sum(axis=0)
        if index > 0:
            errors = (errors @ layers[index][0].T) * (inputs[index] > 0) * masks[index - 1]


class MLPEnsembleClassifier(ArgmaxPredictMixin, MLPEnsemble):
    """An `MLPEnsemble` that averages the probabilities of its networks."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._compute_outputs(X), axis=2).mean(axis=0)


class MLPEnsembleRegressor(RegressorMixin, MLPEnsemble):
    """An `MLPEnsemble` on the standardized target."""

    def predict(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X).mean(axis=0)[:, 0] * self.target_scale_ + self.target_mean_
