"""A shared fit equals a direct fit, whichever other jobs share it."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR, NuSVC

from harness.estimators.inner_folds import resolve_cv
from harness.estimators.keras_mlp import KerasMLPClassifier, KerasMLPRegressor
from harness.estimators.logistic_gd import LogisticGD
from harness.fitting.learner import predict_output
from harness.fitting.shared_fits import (
    SharedFit,
    get_sharing_key,
    kernels,
    sklearn_private,
    start_shared_fit,
)
from harness.fitting.training_data import TrainingSet
from tests.support.jobs import evaluate_job, evaluate_jobs, make_plan

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def make_data(
    estimator, class_count=2, is_weighted=False, row_count=400, column_count=5, value_count=None
):
    """Return a training set and held-out rows. `value_count` makes the columns discrete."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + 300, column_count))
    if value_count:
        X = rng.integers(value_count, size=X.shape) * 1.0
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    X, held_out = np.split(X, [row_count])
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, row_count)
    class_indices = None
    if is_classifier(estimator):
        y = y.argsort().argsort() * class_count // row_count
        class_indices = np.arange(class_count)
    weight = rng.uniform(0.2, 3, row_count) if is_weighted else None
    return TrainingSet(None, X, y, weight, class_indices, 0, resolve_cv(None, y, 0)), held_out


def assert_outputs_equal(actual_output, expected_output, tolerance):
    for actual, expected in zip(actual_output, expected_output, strict=True):
        assert (actual is None) == (expected is None)
        if actual is not None:
            np.testing.assert_allclose(1.0 * actual, 1.0 * expected, rtol=0, atol=tolerance)


def record_warnings(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*arguments), [warning.category for warning in caught]


def assert_matches_direct_fit(estimator, grid, training, held_out, tolerance=0):
    """Assert equal outputs, pickled models, warnings and training histories over `grid`."""
    estimators = [clone(estimator).set_params(**values) for values in ParameterGrid(grid)]
    references = clone(estimators)
    shared = start_shared_fit(estimators, training)
    assert type(shared) is not SharedFit
    models = []
    for unfitted, reference in zip(estimators, references, strict=True):
        model, categories = record_warnings(shared.fit, unfitted)
        assert categories == record_warnings(training.fit, reference)[1]
        models.append(model)
    for matrix in (training.matrix, held_out):
        predict = shared.build_predictor(models, matrix)
        for model, reference in zip(models, references, strict=True):
            expected = predict_output(reference, matrix, training.class_indices)
            restored = pickle.loads(pickle.dumps(model))
            assert_outputs_equal(predict(model), expected, tolerance)
            assert_outputs_equal(
                predict_output(restored, matrix, training.class_indices), expected, tolerance
            )
    for model, reference in zip(models, references, strict=True):
        assert type(model) is type(reference)
        assert model.get_params() == reference.get_params()
        assert vars(model).keys() == vars(reference).keys()
        for name in ("n_iter_", "history_", "loss_curve_", "train_score_", "validation_score_"):
            np.testing.assert_equal(getattr(model, name, None), getattr(reference, name, None))


EARLY_STOPPING = {"n_iter_no_change": 2, "random_state": 0}
TREE_GRID = {"n_estimators": [2, 9, 5]}
ITERATION_GRID = {"max_iter": [2, 30, 5, 25]}
STAGED_CASES = [
    (RandomForestClassifier(random_state=0), TREE_GRID),
    (ExtraTreesRegressor(random_state=0), TREE_GRID),
    (GradientBoostingClassifier(subsample=0.7, learning_rate=1, **EARLY_STOPPING), TREE_GRID),
    (HistGradientBoostingClassifier(max_features=0.5, max_depth=3, random_state=0), ITERATION_GRID),
    (
        HistGradientBoostingClassifier(early_stopping=True, learning_rate=0.5, **EARLY_STOPPING),
        ITERATION_GRID,
    ),
    (HistGradientBoostingRegressor(max_bins=9, random_state=0), ITERATION_GRID),
    (HistGradientBoostingRegressor("absolute_error", max_depth=2, random_state=0), ITERATION_GRID),
    (MLPClassifier([8], tol=0.01, learning_rate_init=0.05, **EARLY_STOPPING), ITERATION_GRID),
    (
        MLPRegressor(
            hidden_layer_sizes=[8], early_stopping=True, learning_rate_init=0.3, **EARLY_STOPPING
        ),
        ITERATION_GRID,
    ),
    (LogisticGD(random_state=0), {"epochs": [1, 9, 4]}),
]


@pytest.mark.parametrize("options", [{}, {"class_count": 3, "is_weighted": True}], ids=str)
@pytest.mark.parametrize(
    ("estimator", "grid"), STAGED_CASES, ids=lambda value: type(value).__name__
)
def test_stage_equals_shorter_fit(estimator, grid, options):
    assert_matches_direct_fit(estimator, grid, *make_data(estimator, row_count=200, **options))


@pytest.mark.parametrize(
    "estimator",
    [
        KerasMLPClassifier([4], dropout=0.2, random_state=0),
        KerasMLPRegressor([4], learning_rate=0.5, early_stopping=True, patience=2, random_state=0),
    ],
)
def test_keras_checkpoint_equals_shorter_fit(estimator):
    assert_matches_direct_fit(
        estimator, {"epochs": [1, 3, 20, 25]}, *make_data(estimator, row_count=80)
    )


def test_bin_cache_distinguishes_inputs():
    for bins, is_weighted, row_count in [
        (9, False, 99),
        (9, True, 99),
        (5, True, 99),
        (5, True, 98),
    ] * 2:
        booster = HistGradientBoostingRegressor(max_bins=bins, random_state=0)
        assert_matches_direct_fit(
            booster, {"max_iter": [3]}, *make_data(booster, 2, is_weighted, row_count)
        )


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"value_count": 3},
        {"value_count": 2, "column_count": 16},
        {"column_count": 20},
        {"row_count": 20, "value_count": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier(), KNeighborsRegressor()])
def test_neighbours_with_ties_match_direct_fit(estimator, options, p):
    grid = {"n_neighbors": [1, 4, 12], "weights": ["uniform", "distance"], "p": [p]}
    tolerance = 0 if is_classifier(estimator) else 1e-12  # equidistant rows sum in any order
    assert_matches_direct_fit(estimator, grid, *make_data(estimator, 3, **options), tolerance)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (KNeighborsClassifier(), {"n_neighbors": [1, 4]}),
        (RandomForestClassifier(random_state=0), TREE_GRID),
    ],
)
@pytest.mark.parametrize("convert", [sparse.csr_array, pd.DataFrame])
def test_non_array_matrix_matches_direct_fit(estimator, grid, convert):
    training, held_out = make_data(estimator, value_count=3)
    training = replace(training, matrix=convert(training.matrix))
    assert_matches_direct_fit(estimator, grid, training, convert(held_out))


@pytest.mark.parametrize(
    "options", [{}, {"class_count": 4, "is_weighted": True, "value_count": 4}], ids=str
)
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(), {"C": [0.1, 10], "class_weight": [None, {0: 3}]}),
        (SVC(kernel="linear"), {"C": [0.1, 1], "max_iter": [-1, 5]}),
        (SVC(kernel="poly", gamma="auto", coef0=1, decision_function_shape="ovo"), {"C": [0.1]}),
        (SVC(kernel="sigmoid", gamma=0.05), {"C": [0.1, 1]}),
        (NuSVC(gamma=0.5), {"nu": [0.3, 0.5]}),
        (SVR(), {"C": [0.1, 3], "epsilon": [0.1, 50]}),
    ],
    ids=str,
)
def test_kernel_fit_matches_direct_fit(estimator, grid, options):
    # Only the solver's tol is guaranteed, but its steps are nearly always the same.
    assert_matches_direct_fit(estimator, grid, *make_data(estimator, **options), tolerance=1e-8)


def test_oversized_kernel_not_allocated(monkeypatch):
    monkeypatch.setattr(kernels, "get_memory_limit", lambda: 10**6)
    assert start_shared_fit([SVC()], make_data(SVC())[0])._kernel is None
    assert_matches_direct_fit(SVC(), {"C": [0.1, 10]}, *make_data(SVC()), tolerance=1e-8)


def test_large_values_disable_shared_kernel():
    training = make_data(SVC())[0]
    training = replace(training, matrix=training.matrix + 1e9)
    assert type(start_shared_fit([SVC(gamma=0.1)], training)) is SharedFit


@pytest.mark.parametrize("memory_bytes", [10**6, 10**12])
def test_svm_decisions_independent_of_other_jobs(monkeypatch, memory_bytes):
    monkeypatch.setattr(kernels, "get_memory_limit", lambda: memory_bytes)
    training, held_out = make_data(SVC())

    def predict_first(*estimators):
        shared = start_shared_fit(list(estimators), training)
        models = [shared.fit(estimator) for estimator in estimators]
        predictors = [shared.build_predictor(models, X) for X in (training.matrix, held_out)]
        return [predict(models[0]).decisions for predict in predictors]

    np.testing.assert_equal(predict_first(SVC(C=9)), predict_first(SVC(C=9), SVC(C=0.01), SVC()))


def test_duplicate_rows_get_equal_decisions():
    estimator = SVC()
    training, held_out = make_data(estimator, value_count=2)
    shared = start_shared_fit([estimator], training)
    model = shared.fit(estimator)

    decisions = shared.build_predictor([model], held_out)(model).decisions

    assert len(np.unique(decisions)) == len(np.unique(held_out, axis=0))


@pytest.mark.parametrize(
    "options", [{}, {"is_weighted": True}, {"value_count": 2, "column_count": 30}], ids=str
)
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Ridge(), {"alpha": [1e-3, 1, 100]}),
        (Ridge(fit_intercept=False), {"alpha": [1, 100]}),
        (Lasso(), {"alpha": [1e-4, 0.05, 100], "max_iter": [1, 1000]}),
        (ElasticNet(positive=True, selection="random", random_state=0), {"alpha": [0.01, 0.1]}),
    ],
    ids=str,
)
def test_gram_fit_matches_direct_fit(estimator, grid, options):
    assert_matches_direct_fit(estimator, grid, *make_data(estimator, **options), tolerance=1e-10)


def test_wide_ridge_matches_direct_fit():
    assert_matches_direct_fit(
        Ridge(), {"alpha": [0.1, 9]}, *make_data(Ridge(), 2, True, 20, 50), 1e-10
    )


@pytest.mark.parametrize(
    ("algorithm", "axis"),
    [
        ("knn", "n_neighbors=3,8,1"),
        ("svm", "C=0.1,10"),
        ("gradient_boosting", "max_iter=2,6"),
        ("random_forest", "n_estimators=3,7"),
        ("mlp", "max_iter=2,4"),
    ],
)
def test_shared_job_matches_single_job(algorithm, axis):
    X, y = datasets.make_classification(800, 4, flip_y=0.2, random_state=0)
    table = pd.DataFrame(X.round(), columns=list("abcd")).assign(y=np.where(y, "ok", "bad"))
    overrides = f"algorithm={algorithm}", "artifacts=none", "split.folds=2", "dataset.groups=null"
    name = axis.partition("=")[0]
    for job, shared in evaluate_jobs(
        *overrides, f"algorithm.{axis}", data=table, target="y"
    ).items():
        value = job.settings[f"algorithm.{name}"]
        single = evaluate_job(*overrides, f"algorithm.{name}={value}", data=table, target="y")
        assert shared.metadata.is_shared_fit
        assert not single.metadata.is_shared_fit
        assert shared.fold_scores == single.fold_scores
        assert shared.warnings == single.warnings
        assert shared.metrics["test_roc_auc"] == single.metrics["test_roc_auc"]


def test_failing_job_spares_other_jobs():
    results = evaluate_jobs("algorithm=knn", "algorithm.n_neighbors=3,500", "plots=none")

    valid, invalid = results.values()
    assert valid.error is None
    assert "n_neighbors" in invalid.error


def count_sharing_keys(*overrides):
    return len({get_sharing_key(job) for job in make_plan(*overrides).jobs})


@pytest.mark.parametrize(
    ("overrides", "expected_count"),
    [
        (["algorithm=svm"], 1),
        (["algorithm=svm", "algorithm.gamma=0.1,1", "preprocess=raw,standard", "seed=0,1"], 8),
        (["algorithm=logistic"], 3),
    ],
)
def test_sharing_key_ignores_varying_parameters(overrides, expected_count):
    assert count_sharing_keys(*overrides, "algorithm.C=1,2,3") == expected_count


def test_unsupported_version_disables_sharing(monkeypatch):
    monkeypatch.setattr(sklearn_private, "IS_SUPPORTED_VERSION", False)

    assert count_sharing_keys("algorithm=svm", "algorithm.C=1,2,3") == 3
