"""The LightGBM, XGBoost and CatBoost estimators, against the libraries' classes."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from harness.estimators.catboost import CatBoostClassifier, CatBoostRegressor
from harness.estimators.inner_folds import InnerCV, RowStructure, resolve_cv
from harness.estimators.lightgbm import LightGBMClassifier, LightGBMRegressor
from harness.estimators.xgboost import XGBoostClassifier, XGBoostRegressor
from harness.fitting.shared_fits import start_shared_fit
from harness.fitting.training_data import TrainingSet

pytestmark = pytest.mark.slow

CLASSIFIERS = [LightGBMClassifier, XGBoostClassifier, CatBoostClassifier]
REGRESSORS = [LightGBMRegressor, XGBoostRegressor, CatBoostRegressor]
PARAMETERS = {"learning_rate": 0.3, "max_depth": 3, "early_stopping_rounds": 5, "random_state": 0}

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
Y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=400) / 2


@pytest.mark.parametrize(
    ("booster_class", "reference"),
    [
        (LightGBMRegressor, lightgbm.LGBMRegressor(verbosity=-1, n_jobs=1)),
        (XGBoostRegressor, xgboost.XGBRegressor(n_jobs=1)),
        (
            CatBoostRegressor,
            catboost.CatBoostRegressor(silent=True, allow_writing_files=False, thread_count=1),
        ),
    ],
)
def test_refit_equals_library_on_all_rows(booster_class, reference):
    weights = np.linspace(0.5, 2, len(Y))

    model = booster_class(**PARAMETERS).fit(X, Y, weights)

    assert 3 < model.n_trees_ < 200
    reference.set_params(
        learning_rate=0.3, max_depth=3, random_state=0, n_estimators=model.n_trees_
    )
    reference.fit(X, Y, sample_weight=weights)
    np.testing.assert_allclose(model.predict(X), reference.predict(X))


@pytest.mark.parametrize("booster_class", REGRESSORS)
def test_feature_importances_rank_noise_last(booster_class):
    model = booster_class(**PARAMETERS).fit(X, Y, np.linspace(0.5, 2, len(Y)))

    assert model.feature_importances_.argmin() == 3
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("booster_class", CLASSIFIERS)
def test_fit_accepts_categories_nan_and_singleton_class(booster_class):
    codes = np.arange(400) % 8
    table = pd.DataFrame({"kind": pd.Categorical(codes.astype(str)), "size": X[:, 0]})
    table.loc[X[:, 1] > 1, "size"] = np.nan
    y = np.where(table["size"].isna(), "nan", np.where(codes % 2, "odd", "even"))
    y[0] = "one"
    new_rows = pd.DataFrame({"kind": ["3", "new", None], "size": [0.0, np.nan, np.nan]})

    model = booster_class(**PARAMETERS, n_estimators=30).fit(table, y)

    assert model.score(table, y) > 0.98
    assert model.predict(new_rows).tolist() == ["odd", "nan", "nan"]


@pytest.mark.parametrize("booster_class", CLASSIFIERS)
def test_booster_writes_no_output_or_files(booster_class, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"kind": pd.Categorical(np.arange(400) % 8), "size": X[:, 0]})

    booster_class(**PARAMETERS, n_estimators=30).fit(table, np.digitize(Y, [-1, 1])).predict(table)

    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("booster_class", [*CLASSIFIERS, *REGRESSORS])
def test_shared_fit_equals_separate_fits(booster_class, refit):
    is_classification = booster_class in CLASSIFIERS
    y = (Y > 0).astype(int) if is_classification else Y
    class_indices = np.arange(2) if is_classification else None
    method = "predict_proba" if is_classification else "predict"
    models = [booster_class(**PARAMETERS, n_estimators=size, refit=refit) for size in (2, 12, 300)]
    training_set = TrainingSet(None, X, y, None, class_indices, 0, resolve_cv(None, y, 0))

    shared_fit = start_shared_fit([clone(model) for model in models], training_set)

    assert type(shared_fit).__name__ == "BoosterFit"
    for model in models:
        actual = shared_fit.fit(clone(model))
        expected = model.fit(X, y)
        assert actual.n_trees_ == expected.n_trees_
        assert actual.get_params() == expected.get_params()
        np.testing.assert_array_equal(getattr(actual, method)(X), getattr(expected, method)(X))


@pytest.mark.parametrize(
    ("booster_class", "alias"),
    [
        (LightGBMClassifier, "num_iterations"),
        (XGBoostClassifier, "num_boost_round"),
        (CatBoostClassifier, "iterations"),
    ],
)
def test_aliases_equal_canonical_names(booster_class, alias):
    actual = booster_class(**PARAMETERS, eta=0.2, **{alias: 7}).fit(X, Y > 0)
    expected = booster_class(**PARAMETERS | {"learning_rate": 0.2}, n_estimators=7).fit(X, Y > 0)

    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("booster_class", "metric"),
    [
        (LightGBMClassifier, {"metric": "auc"}),
        (XGBoostClassifier, {"eval_metric": "auc"}),
        (CatBoostClassifier, {"eval_metric": "AUC"}),
    ],
)
def test_losses_negate_maximized_metric(booster_class, metric):
    model = booster_class(**PARAMETERS, **metric).fit(X, Y > 0)

    assert all(-1 <= losses.min() < -0.7 for losses in model.losses_)


@pytest.mark.parametrize("booster_class", CLASSIFIERS)
@pytest.mark.parametrize(
    ("name", "value"), [("leafs", 3), ("n_estimators", 0), ("early_stopping_rounds", True)]
)
def test_fit_rejects_invalid_parameter(booster_class, name, value):
    with pytest.raises(ValueError, match=f"'{name}'"):
        booster_class(**{name: value}).fit(X, Y > 0)


@pytest.mark.parametrize("booster_class", CLASSIFIERS)
def test_early_stopping_respects_groups(booster_class):
    groups = np.arange(600) // 6
    y = np.random.default_rng(1).integers(2, size=100)[groups]
    new_y = np.random.default_rng(2).integers(2, size=300)
    cv = InnerCV(RowStructure(groups=groups, strata=y))

    grouped = booster_class(**PARAMETERS, n_estimators=60).fit(X[groups], y, cv=cv)
    ungrouped = booster_class(**PARAMETERS, n_estimators=60).fit(X[groups], y)

    assert grouped.n_trees_ < 15
    assert ungrouped.n_trees_ > 45
    assert roc_auc_score(new_y, grouped.predict_proba(X[100:])[:, 1]) == pytest.approx(0.5, abs=0.1)
