"""Parameters refer to the user's labels and columns, and a subclass's methods are honoured."""

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

import harness
from harness.estimators.catboost import CatBoostClassifier
from harness.estimators.lightgbm import LightGBMClassifier
from harness.fitting.column_layout import ColumnLayout
from tests.support.jobs import evaluate_job, evaluate_jobs, fit_job, make_plan

pytestmark = pytest.mark.slow

ROW_COUNT = 400
FEW_TREES = ("algorithm.n_estimators=30", "algorithm.early_stopping_rounds=null")
HOLDOUT = ("split=holdout", "artifacts=none")
LAYOUT = ColumnLayout(
    input_columns=["id", "town", "is_new", "area"],
    feature_columns=["town", "is_new", "area"],
    output_names=["area", "town=a", "town=b", "town=c", "is_new=False", "is_new=True"],
)


def make_prices():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "district": rng.choice(list("abc"), ROW_COUNT),
            "noise": rng.normal(size=ROW_COUNT),
            "area": rng.uniform(3, 20, ROW_COUNT),
        }
    )
    return table.assign(y=table["area"] + 3 * table["noise"])


def make_labelled_table(labels=("bad", "ok"), positive_fraction=0.35):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    score = x + rng.normal(size=ROW_COUNT)
    return pd.DataFrame(
        {"x": x, "y": np.where(score < np.quantile(score, positive_fraction), *labels)}
    )


def predict_along(fit, column, values):
    rows = fit.dataset.features.iloc[[0] * len(values)].assign(**{column: values})
    return fit.predict(fit.transform(rows.reset_index(drop=True)))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("monotonic_cst", [0, 0, 0, -1], [-1, 0, 0, 0, 0, 0]),
        ("monotonic_cst", [0, 0, -1], [-1, 0, 0, 0, 0, 0]),
        ("monotonic_cst", {"is_new": 1}, [0, 0, 0, 0, -1, 1]),
        ("monotone_constraints", "(0,0,0,1)", [1, 0, 0, 0, 0, 0]),
        ("monotone_constraints", "area:1,2:-1", [1, 0, 0, 0, 1, -1]),
        ("feature_weights", {"town": 0.5}, [1, 0.5, 0.5, 0.5, 1, 1]),
        ("interaction_cst", [{1, 3}, ["is_new"]], [[0, 1, 2, 3], [4, 5]]),
        ("interaction_constraints", "[[0,3],[2]]", [[0], [4, 5]]),
        ("ignored_features", ["town"], [1, 2, 3]),
        ("categorical_features", [False, False, False, True], [0]),
    ],
)
def test_layout_translates_column_parameter(name, value, expected):
    assert LAYOUT.translate(None, name, value) == expected


@pytest.mark.parametrize("value", [[1, 0], {"size": 1}, {"town": 1}, {9: 1}])
def test_layout_invalid_constraint_raises(value):
    with pytest.raises(ValueError, match="input columns"):
        LAYOUT.translate(None, "monotonic_cst", value)


@pytest.mark.parametrize("constraint", ["[0,0,-1,0]", "{noise:-1}"])
@pytest.mark.parametrize(
    ("overrides", "parameter"),
    [
        (("algorithm=lightgbm", *FEW_TREES), "monotone_constraints"),
        (("algorithm=xgboost", *FEW_TREES), "monotone_constraints"),
        (("algorithm=catboost", *FEW_TREES), "monotone_constraints"),
        (("algorithm=gradient_boosting", "algorithm.max_iter=20"), "monotonic_cst"),
        (("algorithm=tree",), "monotonic_cst"),
    ],
)
def test_monotone_constraint_applies_to_table_column(overrides, parameter, constraint):
    fit = fit_job(*overrides, f"algorithm.{parameter}={constraint}", data=make_prices(), target="y")

    assert np.diff(predict_along(fit, "noise", np.linspace(-2, 2, 20))).max() <= 0
    assert np.diff(predict_along(fit, "area", [4.0, 19.0])) > 3


def test_monotone_constraint_holds_on_integer_codes():
    rng = np.random.default_rng(0)
    price = rng.choice(rng.integers(10**5, size=80), ROW_COUNT)
    table = pd.DataFrame({"price": price, "y": np.sin(price)})
    overrides = ("algorithm=lightgbm", "algorithm.monotone_constraints=[1]", *FEW_TREES)

    fit = fit_job(*overrides, data=table, target="y")

    assert np.diff(predict_along(fit, "price", np.unique(price).astype(float))).min() >= 0


@pytest.mark.parametrize("algorithm", ["lightgbm", "xgboost", "catboost"])
def test_monotone_constraint_applies_to_boolean_column(algorithm):
    table = make_prices().assign(noise=lambda table: table["noise"] > 0)
    overrides = (f"algorithm={algorithm}", "algorithm.monotone_constraints={noise:-1}", *FEW_TREES)

    fit = fit_job(*overrides, data=table, target="y")

    assert np.diff(predict_along(fit, "noise", pd.Categorical(["False", "True"]))) <= 0


@pytest.mark.parametrize(
    "estimator",
    [
        xgboost.XGBRegressor(n_estimators=9, interaction_constraints=[["noise"], ["area"], [1]]),
        GridSearchCV(
            HistGradientBoostingRegressor(max_iter=9), {"interaction_cst": [[[1, 2], [3]]]}, cv=2
        ),
    ],
)
def test_interaction_constraint_makes_columns_additive(estimator):
    table = make_prices().assign(y=lambda table: table["area"] * table["noise"])
    fit = fit_job(data=table, target="y", estimators={"m": estimator})
    rows = fit.dataset.features.iloc[:4].reset_index(drop=True)
    rows = rows.assign(district=rows["district"][0], noise=[-1.0, 1, -1, 1], area=[4.0, 4, 19, 19])

    assert fit.predict(fit.transform(rows)) @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "overrides",
    [
        ("algorithm=lightgbm", "algorithm.categorical_feature=[district,shop]", *FEW_TREES),
        ("algorithm=catboost", "algorithm.cat_features=[1,4]", *FEW_TREES),
    ],
)
def test_booster_categorical_parameter_selects_table_column(overrides):
    table = make_prices().assign(shop=np.arange(ROW_COUNT) * 7 % 5)

    fit = fit_job(*overrides, data=table, target="y")

    assert [fit.feature_names[index] for index in fit.estimator.categories_] == ["shop", "district"]


def test_histogram_boosting_categorical_features_select_table_column():
    overrides = ("algorithm=gradient_boosting", "algorithm.categorical_features=[1]")

    fit = fit_job(*overrides, "algorithm.max_iter=5", data=make_prices(), target="y")

    assert np.array(fit.feature_names)[fit.estimator.is_categorical_].tolist() == ["district"]


def build_weighted_estimators(label, other_label):
    weights = {label: 50, other_label: 1}
    logistic = LogisticRegression(class_weight=weights)
    recall = make_scorer(recall_score, pos_label=label)
    return [
        CatBoostClassifier(n_estimators=20, class_weights=weights),
        catboost.CatBoostClassifier(
            20, class_weights=weights, silent=True, allow_writing_files=False, thread_count=1
        ),
        LightGBMClassifier(n_estimators=20, early_stopping_rounds=None, class_weight=weights),
        GridSearchCV(LogisticRegression(), {"class_weight": [None, weights]}, scoring=recall, cv=2),
        VotingClassifier([("a", LogisticRegression(class_weight={0: 50, 1: 1}))], voting="soft"),
        OneVsRestClassifier(logistic),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.02, pos_label=label),
    ]


@pytest.mark.parametrize("index", range(len(build_weighted_estimators(0, 1))))
@pytest.mark.parametrize("labels", [(0, 1), ("bad", "ok")])
def test_class_parameter_refers_to_user_label(labels, index):
    arguments = {"data": make_labelled_table(labels), "target": "y"}
    estimators = {"m": build_weighted_estimators(*labels)[index]}

    job_result = evaluate_job(
        *HOLDOUT, f"dataset.positive={labels[0]}", estimators=estimators, **arguments
    )

    assert job_result.metrics["test_recall"] > 0.9


class CautiousBooster(LightGBMClassifier):
    def __init__(self, cutoff=0.0, **parameters):
        super().__init__(**parameters)
        self.cutoff = cutoff

    def fit(self, X, y):
        return super().fit(X, y)

    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] >= self.cutoff).astype(int)]


def test_booster_subclass_predict_is_scored():
    results = evaluate_jobs(
        "split.folds=2",
        "artifacts=none",
        "algorithm.n_estimators=3,6",
        "algorithm.num_leaves=4",
        data=make_labelled_table(positive_fraction=0.1),
        target="y",
        estimators=CautiousBooster(),
    )

    assert [item.metrics["test_recall"] for item in results.values()] == [1, 1]


def test_custom_decision_rule_disables_automatic_threshold():
    table = make_labelled_table(positive_fraction=0.1)

    (job,) = make_plan(data=table, target="y", estimators=CautiousBooster()).jobs

    assert job.spec.threshold is None


def test_estimator_without_weights_gives_finding(project):
    table = make_labelled_table().assign(w=np.arange(ROW_COUNT) % 3)

    sweep = harness.run(
        *HOLDOUT, "algorithm=knn,tree", "dataset.weight=w", data=table, target="y", quiet=True
    )

    assert [item.value for item in sweep.findings if item.code == "unweighted-fit"] == [["knn"]]


class ForwardingLogistic(LogisticRegression):
    def fit(self, X, y, **options):
        return super().fit(X, y, **options)


def test_weights_reach_subclass_with_keyword_fit():
    table = make_labelled_table().assign(w=lambda table: np.where(table["y"] == "bad", 50, 1))

    job_result = evaluate_job(
        *HOLDOUT,
        "dataset.weight=w",
        "threshold=null",
        data=table,
        target="y",
        estimators=ForwardingLogistic(),
    )

    assert job_result.metrics["test_recall"] > 0.9


@pytest.mark.parametrize("dataset", ["moons", "iris"])
@pytest.mark.parametrize(
    ("algorithm", "override"),
    [
        ("lightgbm", "boosting_type=goss"),
        ("lightgbm", "data_sample_strategy=goss"),
        ("lightgbm", "objective=multiclass"),
        ("xgboost", "objective=multi:softmax"),
    ],
)
def test_booster_mode_fits(algorithm, override, dataset):
    overrides = (f"dataset={dataset}", f"algorithm={algorithm}", f"algorithm.{override}")

    job_result = evaluate_job(*HOLDOUT, *overrides, "algorithm.n_estimators=40")

    assert job_result.metrics["test_roc_auc"] > 0.85
