"""Refits the job of a run, and verifies that the fit reproduces the recorded scores."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from harness.config.array_inputs import convert_to_table
from harness.config.compose import escape_interpolations
from harness.config.request import InMemorySplit, Request, TableSource, get_test_frame_key
from harness.core.artifact_policy import ModelRank
from harness.core.dataset import Dataset, RanksOn, Splits
from harness.core.errors import InputError
from harness.core.job import Job
from harness.core.predictions import Predictions
from harness.core.redaction import Redactor
from harness.core.run import JobResult, Run, Status
from harness.core.work_item import WorkItem
from harness.data import make_full_data_splits
from harness.inference.run_lookup import restore_request
from harness.jobs.registry import get_job_kind
from harness.jobs.sweep_plan import SweepPlan
from harness.jobs.tabular.evaluation import evaluate_item, fit_final, isolate_fit
from harness.jobs.tabular.fold_results import FoldResult
from harness.jobs.tabular.supervised import fit_fold
from harness.jobs.tabular.unsupervised import compute_unsupervised_metrics
from harness.metrics.registry import list_logged_metrics
from harness.metrics.scorers import is_label_metric
from harness.metrics.scoring import compute_scores
from harness.planning.fingerprint_changes import describe_changes
from harness.runner.sweep import plan_sweep

ABSOLUTE_TOLERANCE = 1e-9
RELATIVE_TOLERANCE = 1e-6
# By the code of the error that an ambiguous table now raises: how earlier releases read it.
LEGACY_DEFAULTS: dict[str | None, dict[str, Any]] = {
    "ambiguous-target-value": {"dataset.missing_codes": True},
    "ambiguous-serial-dates": {"dataset.serial_dates": []},
}
# By config key: the findings which show that its automatic inference changed the splits.
INFERENCE_FINDING_CODES = {
    "dataset.time": {"split-by-time"},
    "dataset.groups": {"split-by-group", "split-by-copies", "key-as-category"},
}


class ReplayError(InputError):
    """The fit of a run cannot be reproduced. Callers may append the message to their own."""


@dataclass(frozen=True, eq=False)
class Replay:
    """The replanned `job` of `run`. Its methods raise `ReplayError` if the scores differ."""

    run: Run
    job: Job
    dataset: Dataset
    splits: Splits
    redactor: Redactor

    def fit_with_all_plots(self) -> JobResult:
        return self._fit_and_verify(self.job.replace_policy(plots=("all",), stores_model=False))

    def fit_model(self) -> JobResult:
        """Refit the model of `run`, regardless of its size and contents."""
        return self._fit_and_verify(self._model_job)

    def fit_on_all_rows(self) -> JobResult:
        """Fit a new model on all rows of `dataset`. The scores of `run` do not describe it."""
        if self.job.fingerprint != self.run.fingerprint:
            self.compute_predictions()  # verifies that the job still reproduces the scores
        return self._evaluate_parts(self._model_job, make_full_data_splits(self.dataset), (0,))[1]

    def compute_predictions(self) -> dict[int, Predictions]:
        """Return the held-out predictions by part, or training predictions if `splits` has none."""
        with isolate_fit():
            if not self.job.task.is_supervised:
                context = fit_final(self.job, self.dataset, self.splits)
                self._verify_scores(compute_unsupervised_metrics(context), self.run.metrics)
                return {0: context.predictions} if context.predictions else {}
            if self.splits.info.ranks_on is RanksOn.TRAIN:
                (fit,) = fit_fold([self.job], self.dataset, self.splits.final, on_train=True)
                assert fit.train is not None
                self._verify_part(0, compute_scores(self.job.metric, self.dataset, fit.train), {})
                return {0: fit.learner.predict(fit.prepared.train, self.splits.final.train)}
            return {
                index: self._predict_held_out(index)
                for index, split in enumerate(self.splits.parts)
                if len(split.held_out)
            }

    @property
    def _model_job(self) -> Job:
        return self.job.replace_policy(plots=(), stores_model=True, rank=ModelRank.RECOMMENDED)

    def _fit_and_verify(self, job: Job) -> JobResult:
        parts = tuple(range(len(self.splits.parts)))
        if len(self.splits.final.held_out):  # otherwise the plots and the check need the folds
            parts = parts[-1:]
        folds, result = self._evaluate_parts(job, self.splits, parts)
        for fold in folds:
            self._verify_part(fold.part, fold.train, fold.held_out)
        scores = {key: value for key, value in result.metrics.items() if key != "model_bytes"}
        self._verify_scores(scores, self.run.metrics)
        return result

    def _predict_held_out(self, index: int) -> Predictions:
        (fit,) = fit_fold([self.job], self.dataset, self.splits.parts[index], on_train=False)
        assert fit.held_out is not None
        self._verify_part(index, {}, compute_scores(self.job.metric, self.dataset, fit.held_out))
        return fit.held_out

    def _evaluate_parts(
        self, job: Job, splits: Splits, parts: tuple[int, ...]
    ) -> tuple[list[FoldResult], JobResult]:
        """Fit `job` on `parts` of `splits`. Return their results, and the redacted job result."""
        (folds,) = evaluate_item(WorkItem((job,), parts), (self.dataset, splits))
        result = folds[-1].result
        assert result is not None
        warnings = (*folds[-1].warnings, *result.warnings)
        result = self.redactor.redact_result(replace(result, warnings=warnings))
        if result.error:
            raise ReplayError(
                f"Refitting run {self.run.run_id} failed: {result.error}", code="refit-failed"
            )
        return folds, result

    def _verify_part(
        self, part: int, train: Mapping[str, float], held_out: Mapping[str, float]
    ) -> None:
        """Compare the `train` and `held_out` scores of `part` with those that `run` recorded."""
        expected = self.run.metrics
        prefix = "test"
        if part < len(self.splits.folds):
            expected = {key: scores[part] for key, scores in self.run.fold_scores.items()}
            prefix = "val"
            if self.run.metadata.threshold_effect:  # each fold was scored at a tuned threshold
                metrics = list_logged_metrics(self.job.metric, self.job.task, 2)
                skipped = {metric.name for metric in metrics if is_label_metric(metric)}
                held_out = {name: held_out[name] for name in held_out if name not in skipped}
        self._verify_scores({f"train_{name}": train[name] for name in train}, expected)
        self._verify_scores({f"{prefix}_{name}": held_out[name] for name in held_out}, expected)

    def _verify_scores(self, scores: Mapping[str, float], recorded: Mapping[str, float]) -> None:
        for key, actual in scores.items():
            expected = recorded.get(key, math.nan)
            tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(expected)
            if math.isfinite(actual) and abs(actual - expected) > tolerance:
                changes = describe_changes(self.run.fingerprint_inputs, self.job.fingerprint_inputs)
                raise ReplayError(
                    f"The refit gives {key} {actual:.7g}, but the run recorded {expected:.7g}: "
                    f"{'; '.join(changes) or 'part of the job is random and not seeded'}. "
                    f"For a new run: harness run --from {self.run.run_id}",
                    code="refit-score-mismatch",
                )


@contextmanager
def open_replay(run: Run, data: Any = None) -> Iterator[Replay]:
    """Replan the job of `run`. `data` is its table, if that was in memory or has moved."""
    if run.status is Status.FAILED:
        raise ReplayError(f"The job of run {run.run_id} failed: {run.error}", code="failed-run")
    request, frames = _build_table_request(run.dataset, data)
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())  # each fit reseeds NumPy
        try:
            request, _ = restore_request(run.run_id, request)
            plan = stack.enter_context(_plan_as_recorded(run, request, frames))
        except InputError as error:
            raise ReplayError(
                f"The job cannot be planned again. {error}", code="replan-failed"
            ) from None
        stack.enter_context(threadpool_limits(1, "blas"))  # as in a worker: threads alter rounding
        job = plan.example_jobs[0]
        data = plan.split_data[job.data_key]
        _require_unchanged_inputs(run, job, data.dataset)
        restored_job = get_job_kind(job).restore_job(job, run)
        if restored_job is None:
            raise ReplayError(
                f"Run {run.run_id} has members that cannot be planned now.", code="replan-failed"
            )
        yield Replay(run, restored_job, data.dataset, data.splits, plan.redactor)


def _build_table_request(name: str, data: Any) -> tuple[Request, dict[str, Any]]:
    """Return a request that reads the dataset `name` from `data`, and its in-memory tables."""
    frames = {}
    if isinstance(data, InMemorySplit):
        frames[get_test_frame_key(name)] = data.test
        data = data.train
    if data is None:
        return Request(), frames
    if isinstance(data, str | os.PathLike):
        return Request(tables=[TableSource(name, os.fspath(data), None)]), frames
    frames[name], target = convert_to_table(data)
    return Request(tables=[TableSource(name, None, target)]), frames


@contextmanager
def _plan_as_recorded(run: Run, request: Request, frames: Any) -> Iterator[SweepPlan]:
    """Plan `request` on `frames`, with the choices of `run` where the defaults have changed."""
    with ExitStack() as stack:
        request, plan = _plan_with_legacy_defaults(request, frames, stack)
        data = plan.split_data[plan.example_jobs[0].data_key]
        overrides = _get_positive_class_override(run, data.dataset)
        if data.splits.info.digest != run.split_info.digest:
            overrides |= _get_inference_overrides(run)
        if not overrides:
            yield plan
            return
    with plan_sweep(replace(request, settings={**request.settings, **overrides}), frames) as plan:
        yield plan


def _plan_with_legacy_defaults(
    request: Request, frames: Any, stack: ExitStack
) -> tuple[Request, SweepPlan]:
    """Plan `request` on `frames` inside `stack`, adding `LEGACY_DEFAULTS` until it succeeds."""
    unused_defaults = dict(LEGACY_DEFAULTS)
    while True:
        try:
            return request, stack.enter_context(plan_sweep(request, frames))
        except InputError as error:
            if error.code not in unused_defaults:
                raise
            defaults = {**request.defaults, **unused_defaults.pop(error.code)}
            request = replace(request, defaults=defaults)


def _get_positive_class_override(run: Run, dataset: Dataset) -> dict[str, str]:
    """Return an override of the positive class of `dataset`, if `run` used the other class."""
    if dataset.positive_index is None:
        return {}
    negative_class = dataset.classes[1 - dataset.positive_index]
    if run.metadata.positive_class is None:  # version 0.1 recorded it only through the digest
        is_swapped = run.data_digest not in (dataset.digest, dataset.exact_digest)
    else:
        is_swapped = run.metadata.positive_class == negative_class
    return {"dataset.positive": escape_interpolations(str(negative_class))} if is_swapped else {}


def _get_inference_overrides(run: Run) -> dict[str, str]:
    """Return overrides that disable each `auto` key that did not affect the splits of `run`."""
    finding_codes = {finding.code for finding in run.findings}
    return {
        key: "warn"
        for key, codes in INFERENCE_FINDING_CODES.items()
        if run.settings.get(key, "auto") == "auto" and finding_codes.isdisjoint(codes)
    }


def _require_unchanged_inputs(run: Run, job: Job, dataset: Dataset) -> None:
    """Raise if the data, splits or user code of `job` differ from those of `run`.

    A new version of a library or of this package is allowed if it reproduces the scores.
    """
    recorded_inputs = _select_user_inputs(run.fingerprint_inputs)
    if run.data_digest == dataset.exact_digest:
        recorded_inputs["data"] = dataset.digest
    changes = describe_changes(recorded_inputs, _select_user_inputs(job.fingerprint_inputs))
    if job.metric.digest != run.metric_digest:
        changes.append(f"the metric {job.metric.name} changed")
    if (
        job.fingerprint_inputs == run.fingerprint_inputs
        and job.fingerprint != run.fingerprint
        and not any(key in job.settings for key in _get_inference_overrides(run))
    ):
        changes.append("a value that its config does not hold changed")
    if changes:
        raise ReplayError(
            f"Since run {run.run_id}, {'; '.join(changes)}, so a refit would not reproduce it. "
            f"For a new run: harness run --from {run.run_id}",
            code="refit-inputs-changed",
        )


def _select_user_inputs(inputs: Mapping[str, str]) -> dict[str, str]:
    return {key: inputs[key] for key in inputs if key in ("data", "splits") or "code:" in key}
