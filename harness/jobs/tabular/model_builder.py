"""Build the stored model: one pipeline from raw rows to predictions."""

from collections.abc import Iterable
from typing import Any

import cloudpickle
import numpy as np
from sklearn.pipeline import Pipeline

from harness.core.dataset import Dataset
from harness.core.job import Job
from harness.estimators.calibration import CalibratedClassifier
from harness.estimators.log_target import LogTargetRegressor
from harness.estimators.preprocessing.table import TableCleaner
from harness.estimators.wrappers import LabelledClassifier
from harness.fitting.learner import Learner
from harness.fitting.preprocessor import describe_feature_columns
from harness.jobs.tabular.supervised import FoldFit

MAX_RETAINED_FIT_BYTES = 200 * 2**20


def build_pipeline(dataset: Dataset, steps: Iterable[tuple[str, Any]], final_step: Any) -> Pipeline:
    """Chain the cleaner for `dataset`, the fitted preprocessing `steps` and `final_step`."""
    cleaner = TableCleaner(describe_feature_columns(dataset))
    return Pipeline([("clean", cleaner), *steps, ("model", final_step)])


def build_final_step(learner: Learner) -> Any:
    """Wrap the estimator of `learner` so that it predicts the user's labels or target units."""
    estimator = learner.estimator
    if learner.class_indices is None:
        return LogTargetRegressor(estimator, learner.log_scale) if learner.log_scale else estimator
    labels = np.asarray(learner.dataset.classes)[learner.class_indices]
    if learner.calibration is not None:
        estimator = CalibratedClassifier(estimator, learner.estimator_calibration)
    return LabelledClassifier(estimator, labels, learner.dataset.positive_index, learner.threshold)


def serialize_fit(job: Job, fit: FoldFit) -> bytes | None:
    """Pickle the preprocessing and the final step of `fit`, if the policy of `job` retains it."""
    if not job.artifact_policy.retains_fit:
        return None
    try:
        content = cloudpickle.dumps((fit.prepared.steps, build_final_step(fit.learner)))
    except Exception:  # the job can still be scored, and is fitted again where it is needed
        return None
    return content if len(content) <= MAX_RETAINED_FIT_BYTES else None
