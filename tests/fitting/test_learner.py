"""An estimator's class indices and outputs map to the user's labels."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from xgboost import XGBClassifier

from tests.support.jobs import evaluate_job

pytestmark = pytest.mark.slow

HOLDOUT = ("split=holdout", "plots=none", "preprocess=raw", "artifacts=all")
STEP_TABLE = pd.DataFrame({"x": np.linspace(0, 1, 100), "y": ["ok"] * 70 + ["bad"] * 30})


def evaluate_estimator(estimator, table):
    return evaluate_job(*HOLDOUT, data=table, target="y", estimators={"m": estimator})


@pytest.mark.parametrize("labels", [("ok", "bad"), ("ok", "spam")])
@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (XGBClassifier(n_estimators=5, max_depth=2, scale_pos_weight=5, n_jobs=1),) * 2,
        (SVC(),) * 2,
        (LogisticRegression(class_weight={"ok": 0.2}), LogisticRegression(class_weight={0: 0.2})),
        (
            DummyClassifier(strategy="constant", constant="ok"),
            DummyClassifier(strategy="most_frequent"),
        ),
    ],
)
def test_positive_class_encoded_as_one(estimator, reference, labels):
    X, y = make_classification(300, 4, weights=[0.8], flip_y=0.1, random_state=0)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(labels)[y])
    train, test = train_test_split(np.arange(300), test_size=0.2, random_state=0, stratify=table.y)
    reference = clone(reference).fit(X[train], y[train])

    result = evaluate_estimator(estimator, table)

    for name in ("recall", "roc_auc"):
        expected = get_scorer(name)(reference, X[test], y[test])
        assert result.metrics[f"test_{name}"] == pytest.approx(expected)
    model = pickle.loads(result.model)
    assert list(model.classes_) == sorted(labels)
    assert list(model.predict(table)) == [labels[index] for index in reference.predict(X)]
    if hasattr(reference, "predict_proba"):
        probabilities = model.predict_proba(table)[:, sorted(labels).index(labels[1])]
        np.testing.assert_allclose(probabilities, reference.predict_proba(X)[:, 1], rtol=1e-6)
    else:
        indices = (model.decision_function(table) > 0).astype(int)
        assert list(model.classes_[indices]) == list(model.predict(table))


def test_priors_follow_sorted_labels():
    result = evaluate_estimator(GaussianNB(priors=[1 - 1e-300, 1e-300]), STEP_TABLE)

    assert set(pickle.loads(result.model).predict(STEP_TABLE)) == {"bad"}


def test_coefficients_refer_to_positive_class():
    result = evaluate_job(*HOLDOUT, "algorithm=logistic", data=STEP_TABLE, target="y")

    values = json.loads(result.files["fitted_values.json"])
    assert values["towards"] == "bad"
    assert values["coefficients"]["x"] > 0


@pytest.mark.parametrize("class_count", [3, 4])
@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_svm_ovo_score_matches_ovr(wrap, class_count):
    X, y = make_blobs(200, centers=class_count, cluster_std=2, random_state=0)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)

    ovo = evaluate_estimator(wrap(SVC(decision_function_shape="ovo")), table)
    ovr = evaluate_estimator(wrap(SVC(decision_function_shape="ovr")), table)

    assert ovo.metrics["test_roc_auc"] == ovr.metrics["test_roc_auc"]
    assert ovo.metrics["test_roc_auc"] > 0.6


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_stacking_supports_probability_metric(wrap):
    stack = wrap(StackingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], cv=2))
    overrides = ("dataset=moons", "metric=log_loss", "threshold=0.4")

    result = evaluate_job(*HOLDOUT, *overrides, estimators={"m": stack})

    assert result.metrics["test_log_loss"] < 0.6
