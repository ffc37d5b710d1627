"""An estimator with its own transformers scores and predicts as it does in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from harness import InputError
from harness.jobs.tabular.model_builder import build_pipeline
from tests.support.jobs import evaluate_job, fit_job, make_plan

pytestmark = pytest.mark.slow

ROW_COUNT = 200
HOLDOUT = ("split=holdout", "plots=none", "metric=log_loss")
NORMALIZED_KNN = make_pipeline(Normalizer(), KNeighborsClassifier())


def make_table():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=ROW_COUNT)
    words = np.array(["late", "slow", "bill", "happy", "plan", "store"])
    table = pd.DataFrame(
        {
            "id": rng.permutation(ROW_COUNT),
            "version": 7.0,
            "colour": rng.choice(["red", "green", "blue"], ROW_COUNT),
            "size": rng.normal(size=ROW_COUNT) + y,
            "count": rng.integers(5, size=ROW_COUNT) + y,
            "is_new": rng.random(ROW_COUNT) < 0.3 + 0.3 * y,
            "grade": pd.Categorical(rng.choice([2, 10, 30], ROW_COUNT)),
            "note": [" ".join(rng.choice(words[label:], 6)) for label in y],
            "code": [f"{words[label]}-{index * 37}" for index, label in enumerate(y)],
        }
    )
    table.loc[::3, "colour"] = np.nan
    return table, y


def build_column_pipeline(*transformers):
    return make_pipeline(make_column_transformer(*transformers), LogisticRegression())


def compute_expected_loss(estimator, X, y):
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.2, random_state=0, stratify=y
    )
    return log_loss(y_test, clone(estimator).fit(X_train, y_train).predict_proba(X_test))


def compute_actual_loss(estimator, X, y):
    return evaluate_job(*HOLDOUT, data=(X, y), estimators={"m": estimator}).metrics["test_log_loss"]


def select_first_columns(X):
    return X[:, :3]


@pytest.mark.parametrize(
    "estimator",
    [
        NORMALIZED_KNN,
        GridSearchCV(NORMALIZED_KNN, {"kneighborsclassifier__n_neighbors": [3, 9]}, cv=2),
        VotingClassifier([("a", NORMALIZED_KNN), ("b", KNeighborsClassifier())], voting="soft"),
        BaggingClassifier(NORMALIZED_KNN, 3, random_state=0),
        make_pipeline(FunctionTransformer(select_first_columns), KNeighborsClassifier()),
    ],
)
def test_pipeline_on_array_matches_sklearn(estimator):
    X, y = load_wine(return_X_y=True)

    assert compute_actual_loss(estimator, X, y) == pytest.approx(
        compute_expected_loss(estimator, X, y)
    )


@pytest.mark.parametrize(
    "estimator",
    [
        build_column_pipeline((StandardScaler(), ["size", "count"]), (OneHotEncoder(), ["colour"])),
        build_column_pipeline((StandardScaler(), [3, 4]), (OneHotEncoder(), [2])),
        build_column_pipeline((Normalizer(), ["version", "size"]), ("drop", ["id"])),
        build_column_pipeline((OrdinalEncoder(), ["grade"]), ("passthrough", ["is_new"])),
        build_column_pipeline((TfidfVectorizer(), "note")),
        build_column_pipeline((TfidfVectorizer(), "code")),
        build_column_pipeline(
            (OneHotEncoder(), make_column_selector(dtype_include=["category", bool]))
        ),
        build_column_pipeline(
            (StandardScaler(), make_column_selector("count|size", dtype_include=int))
        ),
        build_column_pipeline(
            (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["colour"])
        ),
    ],
)
def test_column_transformer_matches_sklearn(estimator):
    X, y = make_table()

    assert compute_actual_loss(estimator, X, y) == pytest.approx(
        compute_expected_loss(estimator, X, y)
    )


def test_vectorizer_on_series_matches_sklearn():
    table, y = make_table()
    estimator = make_pipeline(TfidfVectorizer(), LogisticRegression())

    assert compute_actual_loss(estimator, table["note"], y) == pytest.approx(
        compute_expected_loss(estimator, table["note"], y)
    )


def test_served_pipeline_matches_sklearn():
    X, y = make_table()
    estimator = build_column_pipeline((StandardScaler(), [3, 4]), (TfidfVectorizer(), "note"))
    fit = fit_job("split=none", data=(X, y), estimators={"m": estimator})
    model = build_pipeline(fit.dataset, fit.prepared.steps, fit.estimator)
    new_rows = X.assign(count=X["count"] + 0.5)

    np.testing.assert_allclose(
        model.predict_proba(new_rows), clone(estimator).fit(X, y).predict_proba(new_rows)
    )


def test_yaml_pipeline_on_csv_matches_sklearn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_table()
    X.assign(y=y).to_csv("table.csv", index=False)
    (tmp_path / "conf/algorithm").mkdir(parents=True)
    (tmp_path / "conf/algorithm/own.yaml").write_text("""
_target_: sklearn.pipeline.Pipeline
steps:
  - - columns
    - _target_: sklearn.compose.ColumnTransformer
      transformers:
        - [numbers, {_target_: sklearn.preprocessing.Normalizer}, [3, 4, 5]]
        - [colours, {_target_: sklearn.preprocessing.OneHotEncoder}, [colour]]
  - [model, {_target_: sklearn.linear_model.LogisticRegression}]
""")
    estimator = build_column_pipeline((Normalizer(), [3, 4, 5]), (OneHotEncoder(), ["colour"]))

    metrics = evaluate_job(*HOLDOUT, "algorithm=own", data="table.csv", target="y").metrics

    assert metrics["test_log_loss"] == pytest.approx(compute_expected_loss(estimator, X, y))


def test_pipeline_keeps_explicit_preprocess():
    (job,) = make_plan("dataset=wine", "preprocess=standard", estimators=NORMALIZED_KNN).jobs

    assert job.spec.preprocessing.scale == "standard"


def test_numeric_pipeline_on_strings_uses_raw_preprocess():
    (job,) = make_plan(data=make_table(), estimators=NORMALIZED_KNN).jobs

    assert job.settings["preprocess"] == "raw"


@pytest.mark.parametrize(
    ("estimator", "expected_code"),
    [
        (build_column_pipeline((StandardScaler(), ["weight"])), "unknown-pipeline-column"),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), "vectorizer-needs-one-column"),
    ],
)
def test_pipeline_invalid_columns_raises(estimator, expected_code):
    with pytest.raises(InputError) as error:
        make_plan(data=make_table(), estimators=estimator)

    assert error.value.code == expected_code
