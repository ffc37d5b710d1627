"""The mixed grid as people call it: `mixed_search.py grid|halving FILE SCORING`.

One metric, no training scores, one refit, all cores, no tracking. It prints each candidate's
validation score and the winner's test score.
"""

import json
import sys

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    StratifiedKFold,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

GRID = {
    "knn": {"n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31, 45], "weights": ["uniform", "distance"]},
    "svm": {"C": [0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0], "gamma": [0.03, 0.1, 0.3, 1.0]},
    "gradient_boosting": {
        "learning_rate": [0.03, 0.1, 0.3],
        "max_leaf_nodes": [4, 8, 16, 31],
        "max_iter": [50, 100, 200, 400],
    },
}


def main(kind: str, file: str, scoring: str) -> None:
    X = pd.read_parquet(file)
    y = X.pop("y")
    classifies = scoring != "r2"
    models = (
        (KNeighborsClassifier(), SVC(), HistGradientBoostingClassifier(random_state=0))
        if classifies
        else (KNeighborsRegressor(), SVR(), HistGradientBoostingRegressor(random_state=0))
    )
    grids = [
        {"model": [model], **{f"model__{name}": values for name, values in axes.items()}}
        for model, axes in zip(models, GRID.values(), strict=True)
    ]
    prepare = StandardScaler()
    if len(X.select_dtypes("number").columns) < len(X.columns):
        prepare = make_column_transformer(
            (prepare, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
    pipeline = Pipeline([("prepare", prepare), ("model", models[0])])
    folds = (StratifiedKFold if classifies else KFold)(5, shuffle=True, random_state=0)
    options = {"scoring": scoring, "cv": folds, "n_jobs": -1, "return_train_score": False}
    if kind == "grid":
        search = GridSearchCV(pipeline, grids, **options)
    else:
        search = HalvingGridSearchCV(pipeline, grids, random_state=0, **options)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.2, stratify=y if classifies else None, random_state=0
    )
    test = search.fit(X, y).score(X_test, y_test)
    print(json.dumps({"val": search.cv_results_["mean_test_score"].tolist(), "test": test}))


if __name__ == "__main__":
    main(*sys.argv[1:])
