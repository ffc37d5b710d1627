"""Runs Keras's training step in a compiled loop: `model.fit` without its overhead per epoch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.estimators.keras_runtime import disable_graph_optimizer, load_keras

type Arrays = tuple[np.ndarray, ...]  # features, targets and weights, all float32
type History = dict[str, list[float]]

VALIDATION_BATCH_SIZE = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingPlan:
    """The data and the schedule of one fit.

    Attributes:
        validation: The data for early stopping, or None to train for all `epochs`.
        checkpoints: Keyed by epoch count. The fit stores the weights for each one that it reaches.
    """

    data: Arrays
    validation: Arrays | None
    learning_rate: float
    batch_size: int
    epochs: int
    patience: int
    shuffle_seed: int
    checkpoints: dict[int, Any]


class Trainer:
    """Trains `model` any number of times. Its graph takes data as arguments, and is traced once."""

    def __init__(
        self, model: Any, n_features: int, is_classification: bool, learning_rate: float
    ) -> None:
        keras, tf = load_keras()
        loss = "sparse_categorical_crossentropy" if is_classification else "mean_squared_error"
        metric = "accuracy" if is_classification else "mae"
        if model.compiled:
            optimizer = model.optimizer
            loss = model.loss
        else:
            optimizer = keras.optimizers.Adam(learning_rate)
        # Summing over one replica changes nothing, but registers a gradient function that would
        # keep each traced graph alive. If Keras renames this private method, that leak returns.
        optimizer._all_reduce_sum_gradients = lambda pairs: pairs
        model.compile(optimizer, loss, weighted_metrics=[metric], jit_compile=False)
        model.optimizer.build(model.trainable_variables)
        # Metrics create their variables on first use; doing so in a graph would trace it twice.
        X = np.zeros((1, n_features), np.float32)
        model.compute_metrics(X, tf.zeros((1, 1)), model(X, training=False))
        model.reset_metrics()
        self.model = model
        self.n_features = n_features
        self._train_epoch = _compile_epoch(model, model.train_step, n_features)

    @cached_property
    def _validate_epoch(self) -> Callable[..., dict[str, Any]]:
        return _compile_epoch(self.model, self.model.test_step, self.n_features)

    def reset_state(self, initial_model: Any, learning_rate: float) -> None:
        """Copy the weights and dropout seeds of `initial_model`, and reset the optimizer."""
        for layer, initial_layer in zip(self.model.layers, initial_model.layers, strict=True):
            for variable, initial in zip(layer.variables, initial_layer.variables, strict=True):
                variable.assign(initial.value)
        for variable in self.model.optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self.model.optimizer.learning_rate = learning_rate

    @disable_graph_optimizer()
    def train(self, plan: TrainingPlan) -> History:
        """Fit the model. With `plan.validation`, stop as Keras's `EarlyStopping` does."""
        _, tf = load_keras()
        data = [tf.constant(array) for array in plan.data]
        validation = [tf.constant(array) for array in plan.validation or ()]
        row_count = len(plan.data[0])
        batch_size = tf.constant(min(plan.batch_size, row_count), tf.int32)
        rng = np.random.default_rng(plan.shuffle_seed)
        history: History = defaultdict(list)
        best_epoch = 0
        best_weights = None

        for epoch in range(plan.epochs):
            order = tf.constant(rng.permutation(row_count))
            _append_logs(history, "", self._train_epoch(*data, order, batch_size))
            if validation:
                order = tf.range(len(validation[0]), dtype=tf.int64)
                logs = self._validate_epoch(*validation, order, tf.constant(VALIDATION_BATCH_SIZE))
                _append_logs(history, "val_", logs)
                if epoch == 0 or history["val_loss"][epoch] < history["val_loss"][best_epoch]:
                    best_epoch = epoch
                    best_weights = self.model.get_weights()
                elif epoch - best_epoch >= plan.patience:
                    break
            if epoch + 1 in plan.checkpoints:
                plan.checkpoints[epoch + 1] = best_weights or self.model.get_weights()

        self.model.optimizer.finalize_variable_values(self.model.trainable_weights)
        if best_weights is not None:
            self.model.set_weights(best_weights)
        # An epoch's loss precedes its last update, so it cannot reveal that update's overflow.
        _check_finite(self.model.get_weights(), len(history["loss"]))
        return dict(history)


def _append_logs(history: History, prefix: str, logs: dict[str, Any]) -> None:
    for name, value in logs.items():
        history[prefix + name].append(float(value))
    _check_finite(history[prefix + "loss"][-1:], len(history["loss"]))


def _check_finite(values: list[Any], epoch: int) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(
            f"The network diverged in epoch {epoch}: its loss or weights are no longer finite. "
            "Lower learning_rate, or scale the features."
        )


def _compile_epoch(
    model: Any, step: Callable[[Any], Any], n_features: int
) -> Callable[..., dict[str, Any]]:
    """Return a graph that calls `step` on each batch, and returns the metrics of `model`."""
    _, tf = load_keras()

    def run_epoch(X: Any, y: Any, weight: Any, order: Any, batch_size: Any) -> dict[str, Any]:
        def run_batch(start: Any) -> list[Any]:
            indices = order[start : start + batch_size]
            step(tuple(tf.gather(tensor, indices) for tensor in (X, y, weight)))
            return [start + batch_size]

        row_count = tf.size(order)
        tf.while_loop(lambda start: start < row_count, run_batch, [0], parallel_iterations=1)
        logs = {}
        for metric in model.metrics:  # `get_metrics_result` does not accept graph tensors
            result = metric.result()
            logs.update(result if isinstance(result, dict) else {metric.name: result})
        model.reset_metrics()
        return logs

    signature = [
        tf.TensorSpec([None, n_features]),
        tf.TensorSpec([None, 1]),
        tf.TensorSpec([None]),
        tf.TensorSpec([None], tf.int64),
        tf.TensorSpec([], tf.int32),
    ]
    function = tf.function(run_epoch, input_signature=signature, autograph=False)
    return function.get_concrete_function()
