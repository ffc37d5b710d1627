"""A job's scores equal those of scikit-learn on the same splits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from harness.estimators.keras_mlp import KerasMLPClassifier, KerasMLPRegressor
from harness.estimators.logistic_gd import LogisticGD
from tests.support.jobs import evaluate_job, evaluate_jobs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

SIZE_OVERRIDES = {
    "random_forest": ["algorithm.n_estimators=10"],
    "gradient_boosting": ["algorithm.max_iter=10"],
    "mlp": ["algorithm.max_iter=15"],
    "keras_mlp": ["algorithm.epochs=3"],
    "xgboost.XGBClassifier": ["algorithm.n_estimators=5"],
}
CLASSIFIERS = {
    "dummy": DummyClassifier(),
    "logistic": LogisticRegression(max_iter=1000),
    "logistic_gd": LogisticGD(random_state=0),
    "knn": KNeighborsClassifier(),
    "svm": SVC(),
    "naive_bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(random_state=0),
    "random_forest": RandomForestClassifier(10, random_state=0),
    "gradient_boosting": HistGradientBoostingClassifier(max_iter=10, random_state=0),
    "mlp": MLPClassifier(max_iter=15, random_state=0),
    "keras_mlp": KerasMLPClassifier(layers=[32, 16], epochs=3, random_state=0),
    "xgboost.XGBClassifier": XGBClassifier(n_estimators=5, random_state=0, n_jobs=1),
}
REGRESSORS = {
    "dummy": DummyRegressor(),
    "linear": LinearRegression(),
    "polynomial": make_pipeline(PolynomialFeatures(2), LinearRegression()),
    "ridge": Ridge(),
    "lasso": Lasso(),
    "elastic_net": ElasticNet(),
    "knn": KNeighborsRegressor(),
    "svm": SVR(),
    "tree": DecisionTreeRegressor(random_state=0),
    "random_forest": RandomForestRegressor(10, random_state=0),
    "gradient_boosting": HistGradientBoostingRegressor(max_iter=10, random_state=0),
    "mlp": MLPRegressor(max_iter=15, random_state=0),
    "keras_mlp": KerasMLPRegressor(layers=[32, 16], epochs=3, random_state=0),
}


def compute_expected_scores(pipeline, X, y, scoring, stratify=True):
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.2, random_state=0, stratify=y if stratify else None
    )
    folds = (StratifiedKFold if stratify else KFold)(5, shuffle=True, random_state=0)
    scores = cross_validate(pipeline, X, y, cv=folds, scoring=scoring, return_train_score=True)
    model = clone(pipeline).fit(X, y)
    expected = {}
    for name, scorer in scoring.items():
        sign = -1 if str(scorer).startswith("neg_") and not name.startswith("neg_") else 1
        expected[f"train_{name}"] = sign * scores[f"train_{name}"].mean()
        expected[f"val_{name}"] = sign * scores[f"test_{name}"].mean()
        expected[f"val_{name}_std"] = scores[f"test_{name}"].std()
        expected[f"test_{name}"] = sign * metrics.get_scorer(scorer)(model, X_test, y_test)
    return expected, model


def assert_metrics_equal(result, expected):
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, rel=1e-6)


def test_knn_wine_matches_documented_scores():
    result = evaluate_job("dataset=wine", "algorithm=knn", "algorithm.n_neighbors=7")
    scores = [result.metrics[f"{part}_accuracy"] for part in ("train", "val", "test")]
    assert scores == pytest.approx([0.964804, 0.951232, 1.0], abs=1e-6)


@pytest.mark.parametrize("dataset", ["wine", "breast_cancer"])
@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_classifier_matches_sklearn(algorithm, dataset):
    X, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    scoring = {name: name for name in ("accuracy", "balanced_accuracy", "f1_macro")}
    if dataset == "breast_cancer":
        scoring |= {name: name for name in ("roc_auc", "average_precision", "precision", "recall")}
    elif algorithm != "svm":
        scoring["roc_auc"] = "roc_auc_ovr"
    if algorithm != "svm":
        scoring["log_loss"] = "neg_log_loss"
    pipeline = make_pipeline(StandardScaler(), CLASSIFIERS[algorithm])
    expected, model = compute_expected_scores(pipeline, X, y, scoring)

    overrides = SIZE_OVERRIDES.get(algorithm, ())
    result = evaluate_job(
        f"dataset={dataset}", f"algorithm={algorithm}", "artifacts=all", *overrides
    )
    assert_metrics_equal(result, expected)
    stored_model = pickle.loads(result.model)
    np.testing.assert_array_equal(np.unique(stored_model.predict(X), return_inverse=True)[1],
                                  np.unique(model.predict(X), return_inverse=True)[1])  # fmt: skip


@pytest.mark.parametrize("algorithm", REGRESSORS)
def test_regressor_matches_sklearn(algorithm):
    X, y = datasets.make_friedman1(150, 5, noise=1.0, random_state=0)
    scoring = {"r2": "r2", "rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}
    pipeline = make_pipeline(StandardScaler(), REGRESSORS[algorithm])
    expected, model = compute_expected_scores(pipeline, X, y, scoring, stratify=False)

    table = pd.DataFrame(X, columns=list("abcde")).assign(y=y)
    result = evaluate_job(
        f"algorithm={algorithm}",
        "artifacts=all",
        *SIZE_OVERRIDES.get(algorithm, ()),
        data=table,
        target="y",
    )
    assert_metrics_equal(result, expected)
    np.testing.assert_allclose(pickle.loads(result.model).predict(table), model.predict(X), 1e-6)


def test_kmeans_matches_sklearn():
    X = StandardScaler().fit_transform(datasets.load_wine().data)
    kmeans = KMeans(3, n_init=10, random_state=0).fit(X)
    expected = {
        "twcss": kmeans.inertia_,
        "pwcss": 100 * (1 - kmeans.inertia_ / X.size),
        "silhouette": metrics.silhouette_score(X, kmeans.labels_),
    }

    assert_metrics_equal(evaluate_job("dataset=wine", "algorithm=kmeans"), expected)


def test_pca_matches_sklearn():
    X = StandardScaler().fit_transform(datasets.load_wine().data)
    expected = {"explained_variance": PCA(2).fit(X).explained_variance_ratio_.sum()}

    assert_metrics_equal(
        evaluate_job("dataset=wine", "algorithm=pca", "algorithm.n_components=2"), expected
    )


def test_clusterer_without_predict_stores_no_model():
    result = evaluate_job("dataset=wine", "algorithm=sklearn.cluster.AgglomerativeClustering")

    assert 0 < result.metrics["pwcss"] < 100
    assert result.model is None
    assert result.metadata.no_model_reason


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (["preprocess=raw"], []),
        (["preprocess=none"], []),
        (["preprocess=minmax"], [MinMaxScaler()]),
        (["preprocess.pca=3"], [StandardScaler(), PCA(3)]),
        (
            ["preprocess.steps.best={_target_:sklearn.feature_selection.SelectKBest,k:2}"],
            [StandardScaler(), SelectKBest(k=2)],
        ),
    ],
)
def test_preprocessing_fitted_within_folds(overrides, steps):
    X, y = datasets.load_wine(return_X_y=True)
    expected, _ = compute_expected_scores(
        make_pipeline(*steps, SVC()), X, y, {"accuracy": "accuracy"}
    )
    assert_metrics_equal(evaluate_job("dataset=wine", "algorithm=svm", *overrides), expected)


@pytest.mark.parametrize("positive", ["Yes", "No"])
@pytest.mark.parametrize("scorer", ["f1", "neg_brier_score", "matthews_corrcoef", "jaccard"])
def test_named_scorer_supports_text_labels(scorer, positive):
    X, y = datasets.make_classification(200, 4, flip_y=0.2, weights=[0.7], random_state=0)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(["No", "Yes"])[y])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    options = {} if scorer == "matthews_corrcoef" else {"pos_label": positive}
    named_scorer = metrics.get_scorer(scorer)
    labelled_scorer = metrics.make_scorer(
        named_scorer._score_func, response_method=named_scorer._response_method,
        greater_is_better=named_scorer._sign > 0, **options,
    )  # fmt: skip
    expected, _ = compute_expected_scores(
        pipeline, X, table["y"].to_numpy(object), {scorer: labelled_scorer}
    )
    overrides = ["algorithm=logistic", f"metric={scorer}", f"dataset.positive={positive}"]
    assert_metrics_equal(evaluate_job(*overrides, data=table, target="y"), expected)


def test_weighted_job_matches_sklearn():
    X, y = datasets.make_classification(200, 4, flip_y=0.2, random_state=0)
    weight = np.random.default_rng(0).uniform(0.1, 5, 200)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(["No", "Yes"])[y], w=weight)
    train, test = train_test_split(np.arange(200), test_size=0.2, random_state=0, stratify=y)
    model = LogisticRegression(class_weight={0: 1, 1: 3}).fit(X[train], y[train], weight[train])
    loss = metrics.log_loss(y[test], model.predict_proba(X[test]), sample_weight=weight[test])

    overrides = ["algorithm=logistic", "preprocess=raw", "dataset.weight=w"]
    settings = {"algorithm.class_weight": {True: 3}}  # YAML reads the label Yes as True
    result = evaluate_job(*overrides, data=table, target="y", settings=settings)
    assert_metrics_equal(result, {"test_log_loss": loss})


@pytest.mark.parametrize("dataset", ["wine", "diabetes"])
def test_shared_forest_equals_single_fit(dataset):
    overrides = [f"dataset={dataset}", "algorithm=random_forest", "plots=none"]
    X = getattr(datasets, f"load_{dataset}")().data
    for job, shared in evaluate_jobs(*overrides, "algorithm.n_estimators=3,12,7").items():
        single = evaluate_job(
            *overrides, f"algorithm.n_estimators={job.spec.estimator.n_estimators}"
        )
        assert shared.metadata.is_shared_fit
        assert not single.metadata.is_shared_fit
        assert shared.fold_scores == single.fold_scores
        keys = [key for key in single.metrics if key.startswith("test_")]
        assert [shared.metrics[key] for key in keys] == [single.metrics[key] for key in keys]
        np.testing.assert_array_equal(
            pickle.loads(shared.model).predict(X), pickle.loads(single.model).predict(X)
        )


def test_mutating_estimator_leaves_input_intact():
    class MutatingRidge(Ridge):
        def fit(self, X, y):
            X *= 0
            return super().fit(X, y)

    estimators = {"a": MutatingRidge(), "b": Ridge(copy_X=False), "c": Ridge()}
    *_, last_result = evaluate_jobs(
        "dataset=diabetes", "preprocess=minmax", estimators=estimators
    ).values()
    assert (
        last_result.fold_scores
        == evaluate_job("dataset=diabetes", "preprocess=minmax", "algorithm=ridge").fold_scores
    )


@pytest.mark.parametrize(
    "overrides",
    [
        ["preprocess=standard"],
        ["preprocess=minmax"],
        ["preprocess=raw"],
        ["preprocess=none"],
        ["preprocess.pca=5"],
        ["preprocess.steps.best={_target_:sklearn.feature_selection.SelectKBest,k:10}"],
        ["threshold=tune", "preprocess.pca=5"],
    ],
)
def test_random_labels_score_chance(overrides):
    scores = []
    for rng in map(np.random.default_rng, range(4)):
        table = pd.DataFrame(rng.normal(size=(120, 300))).assign(y=rng.integers(2, size=120))
        result = evaluate_job(
            "algorithm=logistic", "artifacts=none", *overrides, data=table, target="y"
        )
        scores.append([result.metrics["val_roc_auc"], result.metrics["val_balanced_accuracy"]])
    # Selecting the 10 best columns on all rows would score about 0.8.
    assert np.mean(scores, axis=0) == pytest.approx([0.5, 0.5], abs=0.09)
