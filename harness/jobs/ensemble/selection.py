"""Select a blend's members and weights from the finished jobs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.analysis.settings import group_by
from harness.core.dataset import Dataset
from harness.core.job import BlendMetadata, BlendWeights, EnsembleSpec, Job
from harness.core.prediction_archive import get_stored_index
from harness.core.predictions import Predictions
from harness.core.run import Run, Status
from harness.jobs.cost_model import CostModel
from harness.jobs.ensemble.ensemble_selection import (
    blend_predictions,
    cross_fit_weights,
    select_weights,
)
from harness.jobs.ensemble.planner import assign_members, has_enough_members, list_eligible_members
from harness.jobs.tabular.fold_results import FoldResult
from harness.jobs.tabular.planner import NO_PREPROCESSING
from harness.metrics.scoring import compute_scores
from harness.planning.job_factory import SplitData

MAX_CANDIDATES_PER_ALGORITHM = 12


def select_members(
    blend: Job[EnsembleSpec],
    data: SplitData,
    runs: Mapping[Job, Run],
    load_predictions: Callable[[Job, Run], Mapping[int, Predictions]],
) -> tuple[Job[EnsembleSpec], dict[int, FoldResult]] | None:
    """Return `blend` with its weights, and its fold results on `data` if they need no fit.

    Return None if too few of `runs` qualify.
    """
    dataset = data.dataset
    folds = range(len(data.splits.folds))
    score_key = f"val_{blend.metric.name}"
    scores = {
        job: runs[job].fold_scores[score_key]
        for job in list_eligible_members(blend, runs)
        if runs[job].status is Status.FINISHED
        and len(runs[job].fold_scores.get(score_key, ())) == len(folds)
    }
    shortlists = _build_shortlists(scores, len(folds))
    stored = {job: load_predictions(job, runs[job]) for job in set().union(*shortlists)}
    blend = assign_members(blend, [job for job in stored if set(folds) <= set(stored[job])])
    members = blend.spec.members
    candidates = [[i for i, job in enumerate(members) if job in jobs] for jobs in shortlists]
    if not (has_enough_members(members) and all(candidates)):
        return None
    member_predictions = [stored[member] for member in members]
    weights = cross_fit_weights(blend, dataset, data.splits.parts, member_predictions, candidates)
    names = tuple(member.name.removeprefix(f"{member.dataset} ") for member in members)
    blend = blend.replace_spec(blend=BlendMetadata(names, weights))
    if not isinstance(get_stored_index(dataset, data.splits, 0), slice):
        return blend, {}  # only a sample is stored, but the other jobs were scored on every row
    seconds = CostModel.estimate_fit_seconds(*(runs[job] for job in list_final_members(blend)))
    results = {}
    for fold in folds:
        outputs = {index: by_fold[fold] for index, by_fold in enumerate(member_predictions)}
        predictions = blend_predictions(weights[fold], dataset, outputs)
        results[fold] = FoldResult(
            fold,
            held_out=compute_scores(blend.metric, dataset, predictions),
            fit_seconds=seconds,
            predictions=predictions,
        )
    return blend, results


def fit_weights(
    jobs: Sequence[Job], dataset: Dataset, predictions: Iterable[Predictions]
) -> BlendWeights:
    """Return the blend of `jobs` that best fits `dataset`, from one of `predictions` per job."""
    blend = replace(jobs[0], spec=EnsembleSpec(None, NO_PREPROCESSING, members=tuple(jobs)))
    return select_weights(blend, dataset, dict(enumerate(predictions)))


def list_final_members(blend: Job[EnsembleSpec]) -> list[Job]:
    """Return the members that the final model of `blend` contains."""
    assert blend.spec.blend is not None
    weights = blend.spec.blend.weights_by_part[-1]
    return [blend.spec.members[weight.member_index] for weight in weights.members]


def _build_shortlists(scores: Mapping[Job, Sequence[float]], fold_count: int) -> list[set[Job]]:
    """Return for each part the best jobs of each algorithm, by their `scores` on other folds."""
    shortlists: list[set[Job]] = [set() for _ in range(fold_count + 1)]
    sorted_jobs = sorted(scores, key=lambda job: job.identity)
    for jobs in group_by(sorted_jobs, lambda job: job.algorithm).values():
        table = jobs[0].metric.sign * np.array([scores[job] for job in jobs])
        table[:, np.isnan(table).all(axis=0)] = 0
        for part, shortlist in enumerate(shortlists):
            totals = np.nan_to_num(table[:, np.arange(fold_count) != part].sum(1), nan=-math.inf)
            best_indices = np.argsort(-totals, kind="stable")[:MAX_CANDIDATES_PER_ALGORITHM]
            shortlist.update(jobs[index] for index in best_indices)
    return shortlists
