"""Twelve plain `model.fit` calls on iris, on all cores. Prints their test accuracies as JSON."""

import json
import os
from itertools import product

from joblib import Parallel, delayed
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

LAYERS = ([10, 10], [16], [32, 16])
LEARNING_RATES = (0.001, 0.003, 0.01, 0.03)


def measure_accuracy(layers: list[int], learning_rate: float) -> float:
    import keras  # in the workers only: the parent has no use for it

    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.2, stratify=y, random_state=0
    )
    scaler = StandardScaler().fit(X_train)
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(units, activation="relu") for units in layers]
    model = keras.Sequential(
        [keras.Input((X.shape[1],)), *hidden, keras.layers.Dense(3, activation="softmax")]
    )
    model.compile(
        keras.optimizers.Adam(learning_rate),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    model.fit(scaler.transform(X_train), y_train, epochs=200, batch_size=32, verbose=0)
    predicted = model(scaler.transform(X_test)).numpy().argmax(axis=1)
    return float((predicted == y_test).mean())


def main() -> None:
    os.environ.update(
        KERAS_BACKEND="tensorflow",
        TF_CPP_MIN_LOG_LEVEL="3",
        TF_NUM_INTRAOP_THREADS="1",
        TF_NUM_INTEROP_THREADS="1",
    )
    jobs = (delayed(measure_accuracy)(*setting) for setting in product(LAYERS, LEARNING_RATES))
    print(json.dumps(Parallel(n_jobs=-1)(jobs)))


if __name__ == "__main__":
    main()
