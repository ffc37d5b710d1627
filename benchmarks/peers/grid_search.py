"""GridSearchCV on all cores with no tracking: `grid_search.py churn FILE|digits`.

It prints each candidate's validation accuracy.
"""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(work: str, *files: str) -> None:
    if work == "churn":
        X = pd.read_csv(files[0], na_values=" ").drop(columns="customerID")
        y = X.pop("Churn") == "Yes"
        numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        prepare = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        estimator, grid = LogisticRegression(max_iter=1000), {"model__C": np.logspace(-3, 3, 60)}
    else:
        X, y = load_digits(return_X_y=True)
        prepare, estimator = StandardScaler(), RandomForestClassifier(random_state=0)
        grid = {"model__n_estimators": range(50, 401, 50), "model__max_depth": [6, 12]}

    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    area = "roc_auc" if work == "churn" else "roc_auc_ovr"
    search = GridSearchCV(
        Pipeline([("prepare", prepare), ("model", estimator)]),
        grid,
        scoring=["accuracy", "balanced_accuracy", "f1_macro", area, "neg_log_loss"],
        refit="roc_auc" if work == "churn" else "balanced_accuracy",
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
        return_train_score=True,
        n_jobs=-1,
    )
    search.fit(X, y).score(X_test, y_test)
    print(json.dumps(search.cv_results_["mean_test_accuracy"].tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
