"""The base classes of shared fits."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from harness.fitting.learner import EstimatorOutput, predict_output
from harness.fitting.training_data import TrainingSet

Predictor = Callable[[Any], EstimatorOutput]  # from a fitted estimator to its output on fixed rows


class SharedFit:
    """Fits several estimators on one training set. This base class shares no work.

    A subclass does the common work in `__init__` and `build_predictor`, and the rest in `fit` and
    the predictor. The result for one estimator must not depend on the others.
    """

    class_keys: ClassVar[tuple[str, ...]] = ()  # the supported values of `get_class_key`
    varying_parameters: ClassVar[tuple[str, ...]] = ()

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        self.training = training

    @classmethod
    def supports_parameters(cls, estimator: Any) -> bool:
        return True

    @classmethod
    def supports_data(cls, estimator: Any, training: TrainingSet) -> bool:
        """Return whether `training` allows sharing, whatever the `varying_parameters` are."""
        return True

    @classmethod
    def estimate_memory(cls, estimator: Any, row_count: int, class_count: int) -> int:
        """Return the approximate bytes that fitting `estimator` holds, besides its matrix."""
        return 0

    def fit(self, estimator: Any) -> Any:
        """Return an estimator in the state that `estimator.fit` would produce."""
        return self.training.fit(estimator)

    def build_predictor(self, models: list[Any], matrix: Any) -> Predictor:
        """Return a function that gives the output on `matrix` for any of the fitted `models`."""
        return lambda model: predict_output(model, matrix, self.training.class_indices)

    def get_work_fraction(self, model: Any) -> float:
        """Return the fraction of the common work that `model` would have needed by itself."""
        return 1.0

    def estimate_predict_seconds(self, model: Any, matrix: Any, measured_seconds: float) -> float:
        """Return the time of `model.predict(matrix)`, given the predictor's `measured_seconds`."""
        return measured_seconds


class StagedFit(SharedFit):
    """Fits the largest of estimators that differ in size. A smaller one is an earlier stage."""

    def __init__(self, estimators: list[Any], training: TrainingSet) -> None:
        super().__init__(estimators, training)
        self.sizes = sorted({self.get_size(estimator) for estimator in estimators})
        self.largest = max(estimators, key=self.get_size)
        self.fit_largest()

    def get_size(self, estimator: Any) -> int:
        return getattr(estimator, self.varying_parameters[0])

    def fit_largest(self) -> None:
        self.training.fit(self.largest)

    def get_stage(self, size: int) -> Any:
        """Return the largest estimator as if it had been fitted with the smaller `size`."""
        raise NotImplementedError

    def fit(self, estimator: Any) -> Any:
        size = self.get_size(estimator)
        return self.largest if size == self.sizes[-1] else self.get_stage(size)

    def get_work_fraction(self, model: Any) -> float:
        final_size = getattr(self.largest, "n_iter_", self.sizes[-1])  # it may have stopped early
        return min(self.get_size(model) / final_size, 1.0)


def is_finite_array(matrix: Any) -> bool:
    """Return whether `matrix` is a finite float array. Other input needs the estimator's checks."""
    return type(matrix) is np.ndarray and matrix.dtype == float and bool(np.isfinite(matrix.sum()))
