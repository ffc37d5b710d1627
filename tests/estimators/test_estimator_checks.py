"""Every public estimator passes scikit-learn's estimator checks."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator

from harness.estimators.blend import Blend, BlendClassifier, BlendRegressor
from harness.estimators.booster_base import Booster
from harness.estimators.catboost import CatBoostClassifier, CatBoostRegressor
from harness.estimators.keras_mlp import KerasMLPClassifier, KerasMLPRegressor
from harness.estimators.kernel_machine import (
    KernelMachine,
    KernelMachineClassifier,
    KernelMachineRegressor,
)
from harness.estimators.lightgbm import LightGBMClassifier, LightGBMRegressor
from harness.estimators.logistic_gd import LogisticGD
from harness.estimators.mlp_ensemble import MLPEnsemble, MLPEnsembleClassifier, MLPEnsembleRegressor
from harness.estimators.polynomial import PolynomialRegressor
from harness.estimators.xgboost import XGBoostClassifier, XGBoostRegressor

BOOSTER_PARAMETERS = {"n_estimators": 15, "learning_rate": 0.3, "max_depth": 3}
KERAS_PARAMETERS = {"layers": 8, "learning_rate": 0.05, "epochs": 20, "batch_size": 256}
MLP_PARAMETERS = {"n_networks": 1, "width": 16, "learning_rate": 0.03, "max_epochs": 10}

NUMPY_ESTIMATORS = [
    LogisticGD(epochs=200),
    PolynomialRegressor(),
    KernelMachineClassifier(max_rounds=1),
    KernelMachineRegressor(max_rounds=1),
    MLPEnsembleClassifier(**MLP_PARAMETERS),
    MLPEnsembleRegressor(**MLP_PARAMETERS),
]
LIBRARY_ESTIMATORS = [
    LightGBMClassifier(**BOOSTER_PARAMETERS),
    LightGBMRegressor(**BOOSTER_PARAMETERS),
    XGBoostClassifier(**BOOSTER_PARAMETERS),
    XGBoostRegressor(**BOOSTER_PARAMETERS),
    CatBoostClassifier(**BOOSTER_PARAMETERS),
    CatBoostRegressor(**BOOSTER_PARAMETERS),
    KerasMLPClassifier(**KERAS_PARAMETERS),
    KerasMLPRegressor(**KERAS_PARAMETERS),
]
WEIGHT_CHECKS = (
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
)
# Whether these fail in float32 depends on the processor's BLAS kernels.
ROUNDING_CHECKS = ("check_methods_subset_invariance", "check_methods_sample_order_invariance")


def get_expected_failures(estimator):
    """Return the reason for each check that `estimator` fails, by the check's name."""
    failures = {}
    if isinstance(estimator, Booster):
        reason = "The library's keywords are stored in `parameters`."
        failures["check_no_attributes_set_in_init"] = reason
    if isinstance(estimator, XGBoostClassifier | CatBoostClassifier | CatBoostRegressor):
        reason = "In this library, a row of weight n does not yield the trees of n repeated rows."
        failures |= dict.fromkeys(WEIGHT_CHECKS, reason)
    if isinstance(estimator, KernelMachine):
        reason = "Repeating rows changes the inner fold, which selects the kernel and the penalty."
        failures |= dict.fromkeys(WEIGHT_CHECKS, reason)
    if isinstance(estimator, MLPEnsemble):
        reason = "Repeating rows changes the batches, and the inner folds for early stopping."
        failures |= dict.fromkeys(WEIGHT_CHECKS, reason)
    if isinstance(estimator, KerasMLPClassifier | KerasMLPRegressor):
        reason = "It trains in float32, so the two fits agree to 1e-6, not to the check's 1e-7."
        failures |= dict.fromkeys(WEIGHT_CHECKS, reason)
    if isinstance(estimator, KernelMachine | MLPEnsemble):
        reason = "It predicts in float32, whose rounding varies by more than the check's 1e-7."
        failures |= dict.fromkeys(ROUNDING_CHECKS, reason)
    return failures


def iter_cases(estimators, *markers):
    for estimator in estimators:
        failures = get_expected_failures(estimator)
        for instance, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            xfail = pytest.mark.xfail(
                name in failures, reason=failures.get(name, ""), strict=name not in ROUNDING_CHECKS
            )
            case_id = f"{type(estimator).__name__}-{name}"
            yield pytest.param(instance, check, marks=[xfail, *markers], id=case_id)


@pytest.mark.parametrize(
    ("estimator", "check"),
    [*iter_cases(NUMPY_ESTIMATORS), *iter_cases(LIBRARY_ESTIMATORS, pytest.mark.slow)],
)
def test_estimator_passes_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", NUMPY_ESTIMATORS, ids=lambda value: type(value).__name__)
def test_prediction_ignores_other_rows(estimator):
    """Replaces `ROUNDING_CHECKS`, with a tolerance for float32."""
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = clone(estimator).fit(X, (X[:, 0] > 0).astype(int))
    predict = getattr(model, "predict_proba", model.predict)

    by_row = np.concatenate([predict(row[None]) for row in X])

    np.testing.assert_allclose(by_row, predict(X), atol=1e-5)
    np.testing.assert_allclose(by_row, predict(X[::-1])[::-1], atol=1e-5)


@pytest.mark.parametrize("blend_class", [BlendClassifier, BlendRegressor])
def test_blend_fails_only_checks_calling_fit(blend_class, monkeypatch):
    """A sweep builds a blend from fitted members, so `fit` raises an error by design."""

    class FitCalled(BaseException):
        """Not an `Exception`, so that no check catches it."""

    def fit(self, X, y):
        raise FitCalled

    monkeypatch.setattr(Blend, "fit", fit)
    passed_checks = set()
    for estimator, check in estimator_checks_generator(blend_class(), legacy=False):
        try:
            check(estimator)
        except FitCalled:
            continue
        passed_checks.add(check.func.__name__)

    assert {"check_estimator_cloneable", "check_estimators_unfitted"} <= passed_checks
