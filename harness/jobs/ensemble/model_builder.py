"""Build a blend's model from its members' retained fits, and fit the members that have none."""

import pickle
from typing import Any

import numpy as np

from harness.core.dataset import Dataset, Split
from harness.core.job import EnsembleSpec, Job
from harness.core.run import RunMetadata
from harness.fitting.learner import Learner
from harness.fitting.preprocessor import get_preprocessed_split
from harness.jobs.ensemble.ensemble_selection import build_terms, hash_split_rows
from harness.jobs.tabular.model_builder import build_final_step
from harness.jobs.tabular.supervised import FoldFit, fit_fold, sample_training_rows, time_call


def fit_blend(job: Job[Any], dataset: Dataset, split: Split, on_train: bool) -> FoldFit:
    """Do for the blend `job` what `fit_fold` does for other jobs."""
    learner, seconds = time_call(_build_learner, job.spec, dataset, split)
    prepared = get_preprocessed_split(job, dataset, split)
    fit = FoldFit(learner, prepared, seconds, metadata=RunMetadata(blend=job.spec.blend))

    def predict(matrix: Any, rows: np.ndarray) -> Any:
        predictions, seconds = time_call(learner.predict, matrix, rows)
        fit.predict_seconds = seconds * 1000 / len(rows)
        return predictions

    if on_train:
        fit.train = predict(*sample_training_rows(fit, split))
    if len(split.held_out):
        fit.held_out = predict(prepared.held_out, split.held_out)
    return fit


def _build_learner(spec: EnsembleSpec, dataset: Dataset, split: Split) -> Learner:
    """Blend the members of `spec` on `split`. Any split but a fold has the final weights."""
    assert spec.blend is not None
    *fold_weights, final_weights = spec.blend.weights_by_part
    checksum = hash_split_rows(split)
    weights = next((w for w in fold_weights if w.rows_checksum == checksum), final_weights)
    retained_fits = spec.member_fits if checksum == final_weights.rows_checksum else {}
    # Members with the same preprocessing use one copy of it.
    groups: dict[Any, tuple[Any, list[tuple[int, Any]]]] = {}
    for index, weight in enumerate(weights.members):
        member = spec.members[weight.member_index]
        if content := retained_fits.get(weight.member_index):
            steps, model = pickle.loads(content)
        else:
            (fit,) = fit_fold([member], dataset, split, on_train=False)
            steps = fit.prepared.steps
            model = build_final_step(fit.learner)
        key = member.spec.preprocessing.key, member.settings["seed"]
        groups.setdefault(key, (steps, []))[1].append((index, model))
    labels = np.asarray(dataset.classes) if dataset.classes else None
    estimator = type(spec.estimator).from_members(
        list(groups.values()), build_terms(weights), weights.power, labels
    )
    threshold = spec.threshold if isinstance(spec.threshold, float) else weights.threshold
    return Learner(estimator, dataset, None if labels is None else estimator.classes_, threshold)
