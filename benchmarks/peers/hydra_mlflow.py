"""The best Hydra + MLflow script that we could write for the same jobs, metrics, plot and model.

It uses all cores, logs in batches, pins the model's requirements, and turns on SQLite's WAL.
"""

import argparse
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import logging
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import hydra
import mlflow
import sklearn
from matplotlib.figure import Figure
from omegaconf import DictConfig, OmegaConf
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ConfusionMatrixDisplay, check_scoring
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

DATABASE = Path("mlruns/mlflow.db").resolve()


def open_store() -> None:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    mlflow.set_tracking_uri(f"sqlite:///{DATABASE}")
    mlflow.set_experiment("default")


@hydra.main(".", "hydra_mlflow", version_base="1.3")
def main(config: DictConfig) -> None:
    warnings.simplefilter("ignore")
    X, y = getattr(datasets, f"load_{config.dataset}")(return_X_y=True)
    seed = config.split_seed
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
    if config.algorithm == "knn":
        estimator = KNeighborsClassifier(config.value)
    else:
        estimator = LogisticRegression(C=config.value, max_iter=1000)
    model = make_pipeline(StandardScaler(), estimator)

    scoring = {name: name for name in ("accuracy", "balanced_accuracy", "f1_macro")}
    scoring |= {"roc_auc": "roc_auc_ovr", "log_loss": "neg_log_loss"}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    scores = cross_validate(model, X, y, cv=folds, scoring=scoring, return_train_score=True)
    tests = check_scoring(model, scoring)(model.fit(X, y), X_test, y_test)
    metrics = {"fit_seconds": scores["fit_time"].mean()}
    for name in scoring:
        sign = -1 if name == "log_loss" else 1
        metrics[f"train_{name}"] = sign * scores[f"train_{name}"].mean()
        metrics[f"val_{name}"] = sign * scores[f"test_{name}"].mean()
        metrics[f"val_{name}_std"] = scores[f"test_{name}"].std()
        metrics[f"test_{name}"] = sign * tests[name]
    figure = Figure()
    ConfusionMatrixDisplay.from_estimator(model, X_test, y_test, ax=figure.subplots())

    open_store()
    with mlflow.start_run():
        mlflow.log_params(dict(config))
        mlflow.log_metrics(metrics)
        mlflow.log_text(OmegaConf.to_yaml(config), "config.yaml")
        mlflow.log_figure(figure, "confusion_matrix.png")
        mlflow.sklearn.log_model(
            model,
            name="model",
            serialization_format="cloudpickle",
            pip_requirements=[f"scikit-learn=={sklearn.__version__}"],
        )


if __name__ == "__main__":
    open_store()  # once, since two workers cannot create the database at the same time
    with closing(sqlite3.connect(DATABASE)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    argparse.ArgumentParser._check_help = lambda *_: None  # Hydra 1.3 on Python 3.14+
    main()
