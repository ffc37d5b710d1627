"""One training for every number of epochs: a shorter one is a checkpoint of the longest."""

import copy
import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from harness.estimators.inner_folds import InnerCVEstimator
from harness.fitting.shared_fits import sklearn_private
from harness.fitting.shared_fits.base import StagedFit


class CheckpointFit(StagedFit):
    class_keys = ("harness.KerasMLPClassifier", "harness.KerasMLPRegressor", "harness.LogisticGD")
    varying_parameters = ("epochs",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return getattr(estimator, "build", None) is None  # a user's network may depend on epochs

    def fit_largest(self) -> None:
        training = self.training
        options = {"cv": training.cv} if isinstance(self.largest, InnerCVEstimator) else {}
        self._stages = self.largest.fit_stages(
            training.matrix, training.y, training.weight, self.sizes[:-1], **options
        )

    def get_stage(self, size: int) -> Any:
        return self._stages[size]


class MLPFit(StagedFit):
    class_keys = ("sklearn.MLPClassifier", "sklearn.MLPRegressor")
    varying_parameters = ("max_iter",)

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return sklearn_private.IS_SUPPORTED_VERSION and estimator.solver != "lbfgs"

    def fit_largest(self) -> None:
        with (
            sklearn_private.capture_epochs(self.largest, self.sizes[:-1]) as self._stages,
            warnings.catch_warnings(record=True) as self._warnings,
        ):
            super().fit_largest()

    def get_stage(self, size: int) -> Any:
        model = self._stages.get(size) or copy.copy(self.largest)  # if it stopped early
        model.max_iter = size
        return model

    def fit(self, estimator: Any) -> Any:
        """Also emit the warnings that a direct fit of `estimator` would."""
        size = estimator.max_iter
        for warning in self._warnings:
            if size == self.sizes[-1] or warning.category is not ConvergenceWarning:
                warnings.warn(warning.message, stacklevel=1)
        if size < self.largest.n_iter_:
            message = (
                f"Stochastic Optimizer: Maximum iterations ({size}) reached and the optimization "
                "hasn't converged yet."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        return super().fit(estimator)
