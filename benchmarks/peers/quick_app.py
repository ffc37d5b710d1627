"""An ordinary Hydra + MLflow script: a small network, trained by plain gradient descent."""

import argparse
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import hydra
import mlflow
import numpy as np
from omegaconf import DictConfig


@hydra.main(version_base=None, config_path=".", config_name="quick_app")
def main(cfg: DictConfig) -> float:
    random = np.random.default_rng(cfg.seed)
    x = random.normal(size=(cfg.rows, 20))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    inner, outer = random.normal(0, 0.2, (20, cfg.width)), np.zeros(cfg.width)
    mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
    with mlflow.start_run():
        mlflow.log_params(dict(cfg))
        for epoch in range(10):
            for _ in range(cfg.steps):
                hidden = np.tanh(x @ inner)
                errors = (hidden @ outer - y) / len(y)
                inner -= cfg.lr * x.T @ (np.outer(errors, outer) * (1 - hidden**2))
                outer -= cfg.lr * hidden.T @ errors
            loss = float(np.mean((hidden @ outer - y) ** 2))
            mlflow.log_metric("loss", loss, step=epoch)
    return loss


if __name__ == "__main__":
    argparse.ArgumentParser._check_help = lambda *_: None  # Hydra 1.3 on Python 3.14+
    main()
