"""Tests of feature effects on tables whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from harness.data.loader import load_dataset
from harness.data.splitting.splits import make_splits
from harness.estimators.blend import BlendRegressor
from harness.inspection.associations import AssociationTests
from harness.inspection.context import EffectInputs
from harness.inspection.effects import compute_effects
from harness.inspection.explanation import FeatureEffect
from harness.inspection.prediction_cost import estimate_prediction_work, estimate_row_seconds
from harness.jobs.tabular.explanation import explain_model
from harness.models.serialization import serialize_model, wrap_state


def make_normal_table(columns, row_count=400, seed=0):
    values = np.random.default_rng(seed).normal(size=(row_count, len(columns)))
    return pd.DataFrame(values, columns=list(columns))


def split_table(table, **split_config):
    dataset = load_dataset({"target": "y"}, table)
    return dataset, make_splits(dataset, {"method": "holdout", **split_config})


def explain_estimator(estimator, table, **split_config):
    dataset, splits = split_table(table, **split_config)
    rows = splits.final.train
    model = make_pipeline(StandardScaler(), estimator)
    model.fit(dataset.features.take(rows), dataset.y[rows])
    content = wrap_state(serialize_model(model), "model_code", None, compress=False)
    explanation, error = explain_model(dataset.task, content, None, 0.5, (dataset, splits))
    assert error is None
    return explanation


@pytest.fixture(scope="module")
def cancer_explanations():
    features, y = load_breast_cancer(return_X_y=True, as_frame=True)
    table = features.assign(y=y)
    return [explain_estimator(LogisticRegression(), table, seed=seed) for seed in range(3)]


@pytest.mark.slow
def test_top_features_stable_across_splits(cancer_explanations):
    assert len({frozenset(e.top_features.items()) for e in cancer_explanations}) == 1


@pytest.mark.slow
def test_effects_group_correlated_features(cancer_explanations):
    explanation = cancer_explanations[0]

    effect = next(effect for effect in explanation.effects if effect.column == "worst perimeter")

    assert {"worst radius", "mean area"} < set(effect.correlated_features)
    assert effect.name in explanation.top_features
    assert effect.direction == "higher values lower the probability of '1'"  # benign


@pytest.mark.parametrize(
    ("correlated", "expected"),
    [
        ("", "carat"),
        ("x", "carat and its correlated feature x"),
        ("xyz", "carat and its correlated features x, y and z"),
        ("vwxyz", "carat and its correlated features v, w, x and 2 more"),
    ],
)
def test_effect_name_lists_correlated_features(correlated, expected):
    assert FeatureEffect("carat", 1, 0, 1, correlated_features=list(correlated)).name == expected


@pytest.mark.parametrize(
    "estimator", [DecisionTreeRegressor(random_state=0), KNeighborsRegressor()]
)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("coefficient", "expected"), [(0, []), (1, ["a"])])
def test_top_features_exclude_overfitted_noise(estimator, seed, coefficient, expected):
    table = make_normal_table("abcdey", seed=seed)
    table["y"] += coefficient * table.a

    assert list(explain_estimator(estimator, table, method="none").top_features) == expected


def test_top_features_include_pure_interaction():
    table = make_normal_table("abcy")
    table["y"] = table.y / 2 + np.sign(table.a * table.b)

    explanation = explain_estimator(KNeighborsRegressor(), table, method="none")

    assert set(explanation.top_features) == {"a", "b"}


@pytest.fixture
def anticorrelated_table():
    table = make_normal_table("aby")
    return table.assign(b=table.b / 4 - table.a)


def test_redundant_features_form_one_effect(anticorrelated_table):
    table = anticorrelated_table.eval("y = y + a - b")

    assert explain_estimator(Ridge(), table).top_features in [
        {"a and its correlated feature b": "higher values raise y"},
        {"b and its correlated feature a": "higher values lower y"},
    ]


def test_predictive_difference_keeps_features_separate(anticorrelated_table):
    table = anticorrelated_table.eval("y = y / 10 + a + b")

    explanation = explain_estimator(Ridge(), table)

    assert explanation.top_features == dict.fromkeys("ab", "higher values raise y")


def test_importance_large_test_set_uses_error():
    table = make_normal_table("aby", row_count=2_000).eval("y = y + 2 * a")

    explanation = explain_estimator(Ridge(), table, test_size=0.5)

    assert explanation.rows_description == "1,000 test rows"
    assert explanation.is_error_based
    assert list(explanation.top_features) == ["a"]
    assert explanation.effects[0].importance == pytest.approx(2 * 2**2, rel=0.1)


def test_compute_effects_respects_prediction_budget():
    dataset, splits = split_table(make_normal_table("abcdefghy", row_count=1_000))
    batch_sizes = []

    def predict(table):
        batch_sizes.append(len(table))
        return table.to_numpy() @ np.arange(1, 9)[:, None] ** 2

    effects, _, _ = compute_effects(EffectInputs(dataset, splits, predict, None, ["y"]), 3_000)

    assert effects[0].column == "h"
    assert len(batch_sizes) == 3
    assert sum(batch_sizes) == pytest.approx(3_000, rel=0.1)


def test_direction_ignores_single_row_category():
    rng = np.random.default_rng(0)
    base = rng.choice(["a", "b", "c"], 600)
    base[:2] = ["rare_high", "rare_low"]
    effect_by_base = {"a": 1, "b": 0, "c": -1, "rare_high": 9, "rare_low": -9}
    table = pd.DataFrame({"base": base, "y": pd.Series(base).map(effect_by_base)})
    dataset, splits = split_table(table.assign(y=table.y + rng.normal(0, 0.1, 600)))

    def predict(table):
        return table["base"].astype(str).map(effect_by_base).to_numpy(float)[:, None]

    inputs = EffectInputs(dataset, splits, predict, lambda rows: dataset.y[rows, None], ["y"])
    (effect,), _, _ = compute_effects(inputs, 30_000)

    assert effect.direction == "'a' raises y, 'c' lowers it"


@pytest.mark.slow
def test_is_related_text_requires_predictive_word():
    table = make_normal_table("y")
    rng = np.random.default_rng(1)
    words = [f"word{index}" for index in range(60)]
    table["noise"] = [" ".join(rng.choice(words, 8)) for _ in table.y]
    table["signal"] = table.noise.str[::-1] + np.where(table.y > 1, " splendid", "")
    names = ["noise", "signal"]

    tests = AssociationTests(load_dataset({"target": "y", "text": names}, table), names)

    assert not tests.is_related("noise", [])
    assert tests.is_related("signal", [])


@pytest.mark.slow
def test_is_related_rare_class_rejects_noise():
    for seed in range(10):
        table = make_normal_table("abcdefy", row_count=300, seed=seed).eval("y = y + a > 2.3")
        tests = AssociationTests(load_dataset({"target": "y"}, table), list("abcdef"))

        assert not any(tests.is_related(name, ["a"]) for name in "bcdef")
    assert tests.is_related("a", [])


def test_row_seconds_counts_support_vectors():
    dataset, _ = split_table(make_normal_table("abcdefghy", row_count=1_000))

    ridge_seconds, svr_seconds = (
        estimate_row_seconds(make_pipeline(model).fit(dataset.features, dataset.y), 10**4, dataset)
        for model in (Ridge(), SVR())
    )

    assert svr_seconds > 5 * ridge_seconds


def test_prediction_cost_uses_estimator_method():
    dataset, _ = split_table(make_normal_table("aby"))
    blend = BlendRegressor.from_members([], [], 1)

    assert estimate_row_seconds(make_pipeline(blend), 10**4, dataset) > 5e-5
    assert estimate_prediction_work(blend, 2) == blend.get_prediction_cost()[0]
