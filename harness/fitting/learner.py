"""One fit of a supervised estimator, and its predictions in terms of the data set's classes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.pipeline import Pipeline

from harness.core.dataset import Dataset
from harness.core.job import Job, TabularSpec
from harness.core.predictions import Predictions
from harness.estimators.calibration import Calibration
from harness.estimators.log_target import LogScale
from harness.estimators.mixins import ArgmaxPredictMixin
from harness.estimators.wrappers import get_positive_scores, swap_classes
from harness.fitting.preprocessor import PreprocessedSplit
from harness.fitting.training_data import TrainingSet, copy_if_mutated, get_class_key

# Their `predict` is the argmax of `predict_proba`, so one call provides both.
ARGMAX_CLASSIFIERS = {
    "sklearn.KNeighborsClassifier",
    "sklearn.RandomForestClassifier",
    "sklearn.ExtraTreesClassifier",
    "sklearn.DecisionTreeClassifier",
    "sklearn.HistGradientBoostingClassifier",
    "harness.KerasMLPClassifier",
}
# With two classes, their `predict_proba` is the sigmoid of `decision_function`.
LOG_ODDS_CLASSIFIERS = {"sklearn.LogisticRegression", "sklearn.HistGradientBoostingClassifier"}


class EstimatorOutput(NamedTuple):
    """An estimator's output for some rows, in terms of the estimator's class indices."""

    values: Any  # None stands for the argmax of `probabilities`
    probabilities: Any = None
    decisions: Any = None


def predict_output(
    estimator: Any, matrix: Any, class_indices: np.ndarray | None
) -> EstimatorOutput:
    """Return all that the metrics need from `estimator` on `matrix`, with the fewest calls."""

    def call_method(name: str) -> Any:
        if not hasattr(estimator, name):
            return None
        return np.asarray(getattr(estimator, name)(copy_if_mutated(estimator, matrix)))

    if class_indices is None:
        return EstimatorOutput(call_method("predict"))
    class_key = get_class_key(estimator)
    is_binary = len(class_indices) == 2
    decisions: Any = None
    if is_binary and class_key in LOG_ODDS_CLASSIFIERS:
        decisions = call_method("decision_function")
        positive = expit(decisions)
        return EstimatorOutput(decisions > 0, np.column_stack([1 - positive, positive]), decisions)
    probabilities = call_method("predict_proba")
    if is_binary or probabilities is None:
        decisions = call_method("decision_function")
    if is_binary and class_key == "sklearn.SVC" and probabilities is None:
        return EstimatorOutput(decisions >= 0, None, decisions)
    if decisions is not None and len(class_indices) > 2 and _is_one_vs_one(estimator):
        decisions = convert_ovo_to_ovr(decisions, len(class_indices))
    if class_key in ARGMAX_CLASSIFIERS or type(estimator).predict is ArgmaxPredictMixin.predict:
        return EstimatorOutput(None, probabilities, decisions)
    return EstimatorOutput(call_method("predict"), probabilities, decisions)


def convert_ovo_to_ovr(decisions: np.ndarray, class_count: int) -> np.ndarray:
    """Convert one-versus-one `decisions` to `class_count` columns, as SVC's `ovr` shape does."""
    votes, sums = np.zeros((2, len(decisions), class_count))
    for values, first, second in zip(decisions.T, *np.triu_indices(class_count, 1), strict=True):
        votes[:, first] += values >= 0
        votes[:, second] += values < 0
        sums[:, first] += values
        sums[:, second] -= values
    return votes + sums / (3 * (np.abs(sums) + 1))  # the sums only break ties


def _is_one_vs_one(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return _is_one_vs_one(estimator[-1])
    for name in ("final_estimator_", "best_estimator_", "estimator_"):
        if hasattr(estimator, name):
            return _is_one_vs_one(getattr(estimator, name))
    return getattr(estimator, "decision_function_shape", None) == "ovo"


@dataclass(frozen=True, eq=False)
class Learner:
    """A fitted `estimator`, with the transformations from its output to `Predictions`."""

    estimator: Any
    dataset: Dataset
    class_indices: np.ndarray | None  # as in `TrainingSet`; None for regression
    threshold: float | None = None
    log_scale: LogScale | None = None  # of the estimator's target
    calibration: Calibration | None = None  # with an offset for each of the data set's classes

    @classmethod
    def fit(
        cls,
        job: Job[TabularSpec],
        dataset: Dataset,
        preprocessed: PreprocessedSplit,
        rows: np.ndarray,
    ) -> Learner:
        """Fit the estimator of `job` on `preprocessed.train`, which holds `rows` of `dataset`."""
        training = TrainingSet.from_rows(
            job, dataset, preprocessed.train, preprocessed.feature_names, rows
        )
        estimator = training.fit(training.build_estimator(job))
        return cls(estimator, dataset, training.class_indices, log_scale=training.log_scale)

    @property
    def estimator_calibration(self) -> Calibration:
        """`calibration`, in terms of the estimator's class indices."""
        assert self.calibration is not None
        return self.calibration._replace(offsets=self.calibration.offsets[self.class_indices])

    def predict(self, matrix: Any, rows: np.ndarray) -> Predictions:
        output = predict_output(self.estimator, matrix, self.class_indices)
        return self.build_predictions(rows, output)

    def build_predictions(self, rows: np.ndarray, output: EstimatorOutput) -> Predictions:
        """Validate the `output` for `rows`, and convert it to the data set's classes or units."""
        values, probabilities, decisions = output
        values = probabilities.argmax(axis=1) if values is None else values.ravel()
        if len(values) != len(rows):
            raise ValueError(f"predict returned {len(values)} values for {len(rows)} rows.")
        if not all(array is None or np.isfinite(array).all() for array in output):
            raise ValueError("The model predicts NaN or infinity; its fit may have diverged.")
        indices = self.class_indices
        if indices is None:
            values = values.astype(float, copy=False)
            if self.log_scale:
                values = self.log_scale.inverse_transform(values)
            return Predictions(rows, values)
        if self.calibration is not None:
            probabilities = self.estimator_calibration.apply(probabilities, decisions)
            values = probabilities.argmax(axis=1)
            decisions = None
        if np.ndim(decisions) == 2 and decisions.shape[1] != len(indices):
            decisions = None  # its columns are not the classes
        class_count = len(self.dataset.classes)
        if len(indices) < class_count:
            probabilities = pad_missing_classes(probabilities, indices, class_count, 0.0)
            decisions = pad_missing_classes(decisions, indices, class_count, np.finfo(float).min)
        elif indices[0]:  # the positive class sorts first
            probabilities = swap_classes(probabilities)
            decisions = swap_classes(decisions)
        predictions = Predictions(rows, indices[values.astype(int)], probabilities, decisions)
        return apply_threshold(self.dataset, predictions, self.threshold)


def apply_threshold(
    dataset: Dataset, predictions: Predictions, threshold: float | None
) -> Predictions:
    """Relabel `predictions`: a row is positive if it scores `threshold` or more.

    Nothing changes if `threshold` is None, or `dataset` has no positive class.
    """
    positive = dataset.positive_index
    if threshold is None or positive is None:
        return predictions
    scores = get_positive_scores(predictions.probabilities, predictions.decisions, positive)
    return replace(predictions, values=np.where(scores >= threshold, positive, 1 - positive))


def pad_missing_classes(
    scores: Any, class_indices: np.ndarray, class_count: int, fill_value: float
) -> np.ndarray | None:
    """Expand `scores` from the columns `class_indices` to `class_count`, with `fill_value`."""
    if scores is None:
        return None
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    padded = np.full((len(scores), class_count), fill_value)
    padded[:, class_indices] = scores[:, : len(class_indices)]
    return padded
