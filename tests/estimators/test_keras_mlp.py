import gc
import random
import weakref
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from harness.estimators import keras_networks
from harness.estimators.keras_mlp import KerasMLPClassifier, KerasMLPRegressor
from harness.estimators.keras_runtime import load_keras, use_random_seed
from harness.estimators.keras_trainer import Trainer

pytestmark = pytest.mark.slow

X, y = load_iris(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(y))


def build_batch_norm_model(n_features, n_outputs, layers, dropout):
    keras, _ = load_keras()
    return keras.Sequential(
        [
            keras.Input((n_features,)),
            keras.layers.Dense(layers[0], "tanh", use_bias=False, kernel_regularizer="l2"),
            keras.layers.BatchNormalization(),
            keras.layers.Dropout(dropout),
            keras.layers.Dense(n_outputs, "softmax"),
        ]
    )


def build_noisy_model(n_features, n_outputs):
    keras, tf = load_keras()
    noise = keras.layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)), output_shape=(4,))
    return keras.Sequential([noise, keras.layers.Dense(n_outputs, "softmax")])


def build_single_layer(units, activation=None):
    keras, _ = load_keras()
    return keras.Sequential([keras.layers.Dense(units, activation)])


def build_compiled_model(n_features, n_outputs):
    model = build_single_layer(n_outputs)
    model.compile("sgd", "huber")
    return model


def fit_reference_model(estimator, plan):
    """Run Keras's `model.fit` from the initial weights of `estimator`, on the batches of `plan`."""
    keras, tf = load_keras()
    rng = np.random.default_rng(plan.shuffle_seed)
    row_count = len(plan.data[0])
    boundaries = range(estimator.batch_size, row_count, estimator.batch_size)
    batches = [
        tuple(array[indices] for array in plan.data)
        for _ in range(estimator.epochs)
        for indices in np.split(rng.permutation(row_count), boundaries)
    ]
    specs = tuple(tf.TensorSpec((None, *array.shape[1:])) for array in plan.data)
    with use_random_seed(estimator.network_.seed):
        model = estimator.network_.build_model()
    optimizer = keras.optimizers.Adam(estimator.learning_rate)
    if estimator.build is build_compiled_model:
        model.compile("sgd", "huber", weighted_metrics=["mae"])
    elif is_classifier(estimator):
        model.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
    else:
        model.compile(optimizer, "mse", weighted_metrics=["mae"])
    callback = keras.callbacks.EarlyStopping(patience=estimator.patience, restore_best_weights=True)
    model.fit(
        tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=specs),
        epochs=estimator.epochs,
        steps_per_epoch=len(boundaries) + 1,
        validation_data=plan.validation,
        callbacks=[callback] if estimator.early_stopping else [],
        shuffle=False,
        verbose=0,
    )
    return model


@pytest.mark.parametrize(
    ("estimator", "weights"),
    [
        (KerasMLPClassifier([10, 10], epochs=8), None),
        (KerasMLPClassifier(8, dropout=0.3, epochs=4, batch_size=50), WEIGHTS),
        (KerasMLPClassifier(8, dropout=0.3, epochs=4, build=build_batch_norm_model), WEIGHTS),
        (KerasMLPRegressor(8, learning_rate=0.2, early_stopping=True, patience=2), WEIGHTS),
        (KerasMLPRegressor(epochs=4, build=build_compiled_model), None),
    ],
    ids=["partial batch", "dropout", "user network", "early stopping", "user optimizer"],
)
def test_training_equals_model_fit(estimator, weights):
    if estimator.build is None:  # puts a used trainer in the cache
        clone(estimator).set_params(random_state=1, learning_rate=0.05).fit(X[::2], y[::2])

    with patch.object(Trainer, "train", autospec=True, side_effect=Trainer.train) as train:
        estimator.set_params(random_state=0).fit(X, y, weights)

    reference = fit_reference_model(estimator, train.call_args.args[1])
    train.reset_mock()
    for actual, expected in zip(estimator.network_.weights, reference.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert estimator.history_.keys() == reference.history.history.keys()
    for name, curve in reference.history.history.items():
        unit = estimator.target_scale_ if name.endswith("mae") else 1
        np.testing.assert_allclose(estimator.history_[name], np.multiply(curve, unit), rtol=1e-4)
    assert (estimator.n_iter_ < estimator.epochs) == estimator.early_stopping


@pytest.mark.parametrize("activation", keras_networks.ACTIVATIONS)
def test_numpy_prediction_equals_keras(activation):
    architecture = keras_networks.Architecture(4, 3, True, (6, 5), activation, 0.5)
    network = keras_networks.DenseNetwork(architecture, seed=0)
    network.weights = [weights + 0.1 for weights in network.build_model().get_weights()]

    actual = network.compute_outputs(scale(X))

    np.testing.assert_allclose(actual, network.get_model()(scale(X)), atol=1e-5)


@pytest.mark.parametrize(
    "parameters", [{"layers": 7, "dropout": 0.2}, {"build": build_noisy_model}]
)
def test_fit_uses_only_random_state(parameters):
    python_state = random.getstate()
    numpy_state = np.random.get_state()

    first, other, repeated = (
        KerasMLPClassifier(epochs=3, random_state=seed, **parameters).fit(X, y).history_
        for seed in (0, 1, 0)
    )

    assert first == repeated
    assert first != other
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)


def get_cached_graphs():
    return [trainer._train_epoch.graph for trainer in keras_networks._idle_trainers.values()]


def test_trainer_is_reused_until_evicted(monkeypatch):
    monkeypatch.setattr(keras_networks, "MAX_IDLE_TRAINERS", 1)
    model = KerasMLPClassifier([], epochs=1).fit(X, y)
    (graph_reference,) = map(weakref.ref, get_cached_graphs())

    model.set_params(learning_rate=0.1, batch_size=7).fit(X[::2], y[::2])
    assert get_cached_graphs() == [graph_reference()]

    model.fit(X[:, :2], y)
    gc.collect()
    assert graph_reference() is None


def test_classifier_reproduces_iris_study():
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=42
    )
    models = [KerasMLPClassifier([10, 10], epochs=200, random_state=seed) for seed in range(5)]

    scores = [model.fit(X_train, y_train).score(X_test, y_test) for model in models]

    assert np.median(scores) >= 0.94


def test_regressor_reports_in_target_units():
    X, y = load_diabetes(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(scale(X), y, random_state=1)

    model = KerasMLPRegressor(16, learning_rate=0.003, epochs=40, random_state=0)
    model.fit(X_train, y_train)

    assert model.score(X_test, y_test) > 0.35
    expected_mae = np.abs(model.predict(X_train) - y_train).mean()
    assert model.history_["mae"][-1] == pytest.approx(expected_mae, rel=0.05)
    hidden = np.maximum(X_test @ model.coefs_[0] + model.intercepts_[0], 0)
    outputs = hidden @ model.coefs_[1] + model.intercepts_[1]
    np.testing.assert_allclose(outputs[:, 0], model.predict(X_test), rtol=1e-5)


def test_full_batch_weights_equal_repeated_rows():
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    model = KerasMLPClassifier([10, 10], batch_size=1000, epochs=20, random_state=0)

    weighted = model.fit(X, y, repeats).predict_proba(X)
    repeated = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_proba(X)

    np.testing.assert_allclose(weighted, repeated, atol=1e-5)


def test_early_stopping_accepts_singleton_class():
    model = KerasMLPClassifier([10, 10], epochs=2, early_stopping=True).fit(X[:101], y[:101])

    assert set(model.history_) == {"accuracy", "loss", "val_accuracy", "val_loss"}


def test_fit_raises_on_divergence():
    with pytest.raises(ValueError, match=r"diverged in epoch 1.*Lower learning_rate"):
        KerasMLPRegressor(8, learning_rate=1e30, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("layers", [8, 0]),
        ("layers", [[8]]),
        ("layers", "8"),
        ("activation", "rleu"),
        ("dropout", 1),
        ("learning_rate", 0),
        ("epochs", 2.5),
        ("build", lambda n_features, n_outputs, depth: None),
    ],
)
def test_validation_rejects_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of KerasMLPClassifier"):
        KerasMLPClassifier(**{name: value})._validate_params()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("operator.add", "must return a keras.Model, not int"),
        (lambda *_: build_single_layer(1, "sigmoid"), r"\(1,\) for a row, not \(3,\)"),
        (lambda *_: build_single_layer(3), "class probabilities"),
    ],
)
def test_fit_rejects_invalid_network(build, message):
    with pytest.raises(ValueError, match=message):
        KerasMLPClassifier(build=build, random_state=0).fit(X, y)
