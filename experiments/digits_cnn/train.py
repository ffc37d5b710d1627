"""A small convolutional network on scikit-learn's digits: an ordinary Hydra + MLflow script.

python experiments/digits_cnn/train.py model=large
harness run --app experiments/digits_cnn/train.py model=small,large seed=0,1,2
"""

import argparse
import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import hydra
import keras
import mlflow
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def build_model(cfg: DictConfig) -> keras.Model:
    convolutions = [
        keras.layers.Conv2D(filters, 3, padding="same", activation="relu")
        for filters in cfg.model.filters
    ]
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            *convolutions,
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dropout(cfg.model.dropout),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    optimizer = keras.optimizers.Adam(cfg.optim.lr)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg: DictConfig) -> dict[str, float]:
    keras.utils.set_random_seed(cfg.seed)
    digits = load_digits()
    x_train, x_val, y_train, y_val = train_test_split(
        digits.images[..., None] / 16, digits.target, stratify=digits.target, random_state=0
    )
    mlflow.set_experiment("digits_cnn")
    with mlflow.start_run():
        mlflow.log_params({"filters": cfg.model.filters, "lr": cfg.optim.lr, "seed": cfg.seed})
        log_callback = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, scores: mlflow.log_metrics(scores, step=epoch)
        )
        model = build_model(cfg)
        history = model.fit(
            x_train,
            y_train,
            batch_size=cfg.batch_size,
            epochs=cfg.epochs,
            validation_data=(x_val, y_val),
            callbacks=[log_callback],
            verbose=2,
        )
        model.save(f"{hydra.core.hydra_config.HydraConfig.get().runtime.output_dir}/model.keras")
    return {"val_accuracy": history.history["val_accuracy"][-1]}


if __name__ == "__main__":
    # Hydra 1.3 passes a lazy object as a help string, which argparse rejects since Python 3.14.
    argparse.ArgumentParser._check_help = lambda *_: None
    main()
