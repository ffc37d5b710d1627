"""Fits one tool on `train.csv` and predicts `test.csv`, in that tool's own environment.

python automl.py TOOL TASK TARGET SECONDS. For harness, it only loads the folder `model`.
"""

import json
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
TIMED_ROWS = 10_000

Fitted = tuple[Any, Any, str]  # the model, its classes, and what it is made of


def fit_autogluon(train: Any, task: str, target: str, seconds: float) -> Fitted:
    from autogluon.tabular import TabularPredictor, __version__

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[task]
    model = TabularPredictor(target, task, metric, path="autogluon", verbosity=0)
    # A minute is too short for stacking, and its trial of stacking fails without Ray.
    unstacked = {"dynamic_stacking": False, "num_stack_levels": 0}
    model.fit(train, presets="best_quality", time_limit=seconds, num_gpus=0, **unstacked)
    model.persist(max_memory=None)  # or each prediction would read its models from disk
    kinds = sorted({name.partition("_")[0] for name in model.model_names()})
    return model, getattr(model, "class_labels", None), f"{__version__}: {', '.join(kinds)}"


def fit_flaml(train: Any, task: str, target: str, seconds: float) -> Fitted:
    from flaml import AutoML, __version__

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[task]
    model = AutoML()
    model.fit(
        train.drop(columns=target),
        train[target],
        task="regression" if task == "regression" else "classification",
        metric=metric,
        time_budget=seconds,
        seed=0,
        verbose=0,
        mlflow_logging=False,
    )
    classes = None if task == "regression" else model.classes_
    return model, classes, f"{__version__}: {model.best_estimator}"


def load_harness_model(train: Any, task: str, target: str, seconds: float) -> Fitted:
    sys.path.append("model/code")
    model = pickle.loads(Path("model/model.pkl").read_bytes())
    return model, getattr(model, "classes_", None), ""


def main(tool: str, task: str, target: str, seconds: str) -> None:
    import numpy as np
    import pandas as pd

    fit = {"autogluon": fit_autogluon, "flaml": fit_flaml, "harness": load_harness_model}[tool]
    model, classes, about = fit(pd.read_csv("train.csv"), task, target, float(seconds))
    fit_seconds = time.perf_counter() - STARTED
    predict = model.predict if task == "regression" else model.predict_proba
    test = pd.read_csv("test.csv")
    predictions = pd.DataFrame(np.asarray(predict(test.copy())))
    if task != "regression":
        predictions.columns = list(classes)
    predictions.to_csv("predictions.csv", index=False)
    rows = test.sample(TIMED_ROWS, replace=len(test) < TIMED_ROWS, random_state=0)
    rows, started = rows.reset_index(drop=True), time.perf_counter()
    predict(rows)
    timings = {"seconds": fit_seconds, "predict_seconds": time.perf_counter() - started}
    Path("timings.json").write_text(json.dumps({**timings, "about": about}))


if __name__ == "__main__":
    main(*sys.argv[1:])
