"""Keras networks with scikit-learn's API. TensorFlow is not imported before a fit."""

import copy
import inspect
import math
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.estimators.inner_folds import InnerCV, InnerCVEstimator, RowStructure
from harness.estimators.keras_networks import ACTIVATIONS, Architecture, DenseNetwork, UserNetwork
from harness.estimators.keras_runtime import load_keras
from harness.estimators.keras_trainer import Arrays, TrainingPlan
from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.validation import (
    FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_REAL,
    Interval,
    InvalidParameterError,
    StrOptions,
    check_sample_weight,
    encode_classes,
)

PREDICTION_BATCH_SIZE = 8192


class _KerasMLP(InnerCVEstimator):
    """A multilayer perceptron, trained by Adam on shuffled batches.

    Args:
        layers: The number of units in each hidden layer.
        activation: The Keras name of the hidden layers' activation.
        dropout: The dropout rate after each hidden layer.
        learning_rate: Adam's learning rate.
        batch_size: The number of rows in a batch.
        epochs: The number of epochs. With `early_stopping`, only the maximum.
        early_stopping: Whether to stop by the validation loss, and restore the best weights.
        patience: Stop after this many epochs with no lower validation loss.
        validation_fraction: The fraction of the rows that `early_stopping` holds out.
        build: A function, or its dotted name, that replaces the network. It is called as
            `build(n_features, n_outputs)`, plus those of these parameters that it names, and
            returns a `keras.Model` with `n_outputs` outputs: a softmax over the classes, or one
            number. If it compiles the model, its optimizer and loss are used.
        random_state: The seed of the initial weights, dropout, shuffling and validation split.

    Attributes:
        history_: The value of each training metric after each epoch.
        n_iter_: The number of epochs that ran.
        coefs_: The kernel of each layer, if the network is a stack of dense layers.
        intercepts_: The bias of each such layer.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "layers": [POSITIVE_INTEGER, list, tuple],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "dropout": [FRACTION],
        "learning_rate": [POSITIVE_REAL],
        "batch_size": [POSITIVE_INTEGER],
        "epochs": [POSITIVE_INTEGER],
        "early_stopping": ["boolean"],
        "patience": [POSITIVE_INTEGER],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "build": [None, str, callable],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        layers: int | Sequence[int] = (64, 32),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
        learning_rate: float = 0.001,
        batch_size: int = 32,
        epochs: int = 100,
        early_stopping: bool = False,
        patience: int = 10,
        validation_fraction: float = 0.1,
        build: str | Callable[..., Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.layers = layers
        self.activation = activation
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.early_stopping = early_stopping
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.build = build
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cv: InnerCV | None = None) -> Self:
        """Fit on `X`, `y` and `sample_weight`. `cv` selects the rows for early stopping."""
        self.fit_stages(X, y, sample_weight, (), cv)
        return self

    def fit_stages(
        self, X: Any, y: Any, sample_weight: Any, epochs: Sequence[int], cv: InnerCV | None = None
    ) -> dict[int, Self]:
        """Fit, and return the model that each smaller count in `epochs` would have produced.

        `epochs` must be empty if `build` is set.
        """
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float32, y_numeric=not is_classifier(self))
        weight = check_sample_weight(sample_weight, X)
        checkpoints: dict[int, Any] = dict.fromkeys(epochs)
        if is_classifier(self):
            self.classes_, y = encode_classes(y)
            self._train_network(X, y, weight, checkpoints, cv)
        else:
            self.target_mean_ = np.average(y, weights=weight)
            centered = y - self.target_mean_
            self.target_scale_ = math.sqrt(np.average(centered**2, weights=weight))
            self._train_network(X, centered / (self.target_scale_ or 1), weight, checkpoints, cv)
            for name in self.history_.keys() & {"mae", "val_mae"}:
                self.history_[name] = [error * self.target_scale_ for error in self.history_[name]]
        stages = {}
        for epoch_count, weights in checkpoints.items():
            stage = copy.copy(self)
            stage.epochs = epoch_count
            stage.history_ = {name: curve[:epoch_count] for name, curve in self.history_.items()}
            # Without `weights`, early stopping ended the fit before that epoch.
            stage.network_ = replace(self.network_, weights=weights or self.network_.weights)
            stages[epoch_count] = stage
        return stages

    def get_keras_model(self) -> Any:
        """Return the fitted `keras.Model`. A regressor's predicts the standardized target."""
        check_is_fitted(self)
        return self.network_.get_model()

    @property
    def n_iter_(self) -> int:
        return len(self.history_["loss"])

    @property
    def coefs_(self) -> list[np.ndarray]:
        return self._get_dense_weights()[::2]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return self._get_dense_weights()[1::2]

    def _get_dense_weights(self) -> list[np.ndarray]:
        if not (self.network_.weights and self.network_.is_dense_stack()):
            raise AttributeError("Only a stack of dense layers has coefs_ and intercepts_.")
        return self.network_.weights

    def _get_layer_sizes(self) -> tuple[int, ...]:
        return tuple(self.layers) if isinstance(self.layers, Sequence) else (self.layers,)

    def _validate_params(self) -> None:
        super()._validate_params()
        if not all(map(POSITIVE_INTEGER.is_satisfied_by, self._get_layer_sizes())):
            raise InvalidParameterError(
                f"The 'layers' parameter of {type(self).__name__} must contain positive integers, "
                f"such as [32, 16]. Got {self.layers!r} instead."
            )
        if callable(self.build):
            self._bind_arguments(self.build, n_outputs=1, n_features=1)

    def _bind_arguments(
        self, build: Callable[..., Any], n_features: int, n_outputs: int
    ) -> partial[Any]:
        """Bind `build` to `n_features`, `n_outputs` and the estimator parameters that it names."""
        signature = inspect.signature(build)
        parameters = {**self.get_params(deep=False), "layers": self._get_layer_sizes()}
        keywords = {name: parameters[name] for name in parameters if name in signature.parameters}
        try:
            signature.bind(n_features, n_outputs, **keywords)
        except TypeError as error:
            raise InvalidParameterError(
                f"The 'build' parameter of {type(self).__name__} must take (n_features, n_outputs) "
                f"and then any of {', '.join(parameters)}. Got one that takes {signature}: {error}."
            ) from None
        return partial(build, n_features, n_outputs, **keywords)

    def _create_network(self, seed: int) -> DenseNetwork | UserNetwork:
        n_features = self.n_features_in_
        n_outputs = len(self.classes_) if is_classifier(self) else 1
        if self.build is None:
            architecture = Architecture(
                n_features,
                n_outputs,
                is_classifier(self),
                tuple(map(int, self._get_layer_sizes())),
                self.activation,
                float(self.dropout),
            )
            return DenseNetwork(architecture, seed)
        load_keras()  # before the user's module imports Keras
        build = pkgutil.resolve_name(self.build) if isinstance(self.build, str) else self.build
        build = self._bind_arguments(build, n_features, n_outputs)
        return UserNetwork(build, n_features, n_outputs, is_classifier(self), seed)

    def _train_network(
        self, X: Any, y: Any, weight: Any, checkpoints: dict[int, Any], cv: InnerCV | None
    ) -> None:
        """Train on `X` and the encoded targets `y`, without the rows whose `weight` is 0."""
        rng = check_random_state(self.random_state)
        network_seed, shuffle_seed, split_seed = rng.randint(2**30, size=3).tolist()
        structure = replace(cv.structure, strata=y) if cv else RowStructure(strata=y)
        if not weight.all():
            structure = structure.take(weight > 0)
            X, y, weight = (array[weight > 0] for array in (X, y, weight))
        # Keras divides a batch's loss by its size, so only weights of mean 1 yield the mean loss.
        data: Arrays = X, y.astype(np.float32)[:, None], (weight / weight.mean()).astype(np.float32)
        validation = None
        if self.early_stopping:
            if math.ceil(self.validation_fraction * len(y)) >= len(y):
                raise ValueError(
                    f"Early stopping would hold out all {len(y)} samples. "
                    "Lower validation_fraction, or set early_stopping=false."
                )
            cv = InnerCV(structure, split_seed)
            fold = cv.split_holdout(self.validation_fraction, is_classifier(self))
            data, validation = (tuple(array[indices] for array in data) for indices in fold)
        plan = TrainingPlan(
            data=data,
            validation=validation,
            learning_rate=float(self.learning_rate),
            batch_size=int(self.batch_size),
            epochs=self.epochs,
            patience=self.patience,
            shuffle_seed=shuffle_seed,
            checkpoints=checkpoints,
        )
        network = self._create_network(network_seed)
        self.history_ = network.train(plan)
        self.network_ = network

    def _compute_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        batches = gen_batches(len(X), PREDICTION_BATCH_SIZE)
        return np.concatenate([self.network_.compute_outputs(X[batch]) for batch in batches])


class KerasMLPClassifier(ArgmaxPredictMixin, _KerasMLP):
    """A softmax network. `history_` holds the cross-entropy `loss` and `accuracy` by epoch."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)


class KerasMLPRegressor(RegressorMixin, _KerasMLP):
    """A network that is trained on the standardized target, so its units do not matter.

    In `history_`, `loss` is the squared error on that scale. `mae`, the predictions, `coefs_` and
    `intercepts_` are in the target's units.
    """

    def predict(self, X: Any) -> np.ndarray:
        return self._compute_outputs(X)[:, 0] * self.target_scale_ + self.target_mean_

    def _get_dense_weights(self) -> list[np.ndarray]:
        *hidden, kernel, bias = super()._get_dense_weights()
        return [*hidden, kernel * self.target_scale_, bias * self.target_scale_ + self.target_mean_]
