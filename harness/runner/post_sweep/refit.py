"""Stores the models and plots of the winning jobs, which were omitted during the search."""

import pickle
from collections.abc import Iterator
from dataclasses import replace

from harness.core.artifact_policy import ModelRank
from harness.core.dataset import Dataset
from harness.core.job import Job
from harness.core.prediction_archive import PREDICTIONS_FILE
from harness.core.run import JobResult
from harness.fitting.training_data import get_class_key
from harness.jobs.cost_model import CostModel
from harness.jobs.registry import get_job_kind
from harness.jobs.tabular.fold_results import FoldResult, aggregate_fold_results, needs_folds
from harness.jobs.tabular.model_builder import build_pipeline
from harness.models.row_detection import holds_training_rows
from harness.models.serialization import serialize_model
from harness.runner.post_sweep.base import PostSweepStep, SweepContext

OPTIONAL_REFIT_MARGIN_SECONDS = 1.0  # of budget, required to refit a job that is not recommended


class RefitStep(PostSweepStep):
    """A model for which the budget has no time is fitted when it is first requested."""

    def run(self, context: SweepContext) -> None:
        if context.plan.options.artifacts == "none":
            return
        if all(run.has_model for run in context.runs.values()):
            return
        job_by_refit = {}
        required_refits = set()  # they train nothing, so the budget does not cancel them
        total_seconds = 0.0
        for job, refit in list(_list_refits(context)):
            is_recommended = refit.artifact_policy.rank is ModelRank.RECOMMENDED
            seconds = 0.0
            if get_job_kind(job).needs_training(job):
                seconds = CostModel.estimate_fit_seconds(context.runs[job])
            elif is_recommended:
                required_refits.add(refit)
            margin_seconds = 0.0 if is_recommended else OPTIONAL_REFIT_MARGIN_SECONDS
            has_time = context.budget.has_time_for(total_seconds + seconds + margin_seconds)
            # A retained fit gives the model without a refit, but gives no plots.
            prefers_retained_fit = not refit.artifact_policy.plots if has_time else is_recommended
            if prefers_retained_fit and _store_retained_fit(context, job, refit):
                required_refits.discard(refit)
            elif has_time or refit in required_refits:
                job_by_refit[refit] = job
                total_seconds += seconds
        _run_refits(context, job_by_refit, required_refits)


def _list_refits(context: SweepContext) -> Iterator[tuple[Job, Job]]:
    """Yield each winner that lacks artifacts, recommended first, with the job that makes them."""
    rankings = context.rankings
    ranks = {
        e.run.run_id: ModelRank.ALGORITHM_BEST
        for r in rankings
        for e in r.best_by_algorithm.values()
    }
    ranks |= {r.selected.run.run_id: ModelRank.RECOMMENDED for r in rankings if r.selected}
    winners = [(job, run) for job, run in context.runs.items() if run.run_id in ranks]
    winners.sort(key=lambda pair: ranks[pair[1].run_id] is not ModelRank.RECOMMENDED)
    for job, run in winners:
        model_bytes = run.metrics.get("model_bytes", 0)
        policy = job.artifact_policy.promote(
            ranks[run.run_id], model_bytes, run.metadata.holds_training_rows
        )
        plots = context.plan.options.plots
        if run.has_plots(plots):
            plots = ()
        needs_model = not (run.has_model or run.metadata.no_model_reason)
        if plots or (needs_model and policy.rank is not ModelRank.CANDIDATE):
            yield job, replace(job, artifact_policy=replace(policy, plots=plots))


def _run_refits(
    context: SweepContext, job_by_refit: dict[Job, Job], required_refits: set[Job]
) -> None:
    """Run the final fit of each key of `job_by_refit`, and any folds that it needs."""
    parts_by_job = {}
    known_results = {}
    for refit, job in job_by_refit.items():
        splits = context.plan.split_data[job.data_key].splits
        parts = [len(splits.folds)]
        if needs_folds(refit, splits):
            known_results[refit] = context.runner.load_folds(job, context.runs[job])
            parts = [part for part in range(len(splits.parts)) if part not in known_results[refit]]
        parts_by_job[refit] = parts

    def store_results(refit: Job, results: list[FoldResult]) -> None:
        required_refits.discard(refit)
        result = aggregate_fold_results(
            refit, context.plan.split_data[refit.data_key].dataset, results
        )
        # The run already has the predictions of every part.
        files = {
            name: content for name, content in result.files.items() if name != PREDICTIONS_FILE
        }
        _store_artifacts(context, job_by_refit[refit], refit, replace(result, files=files))

    is_expired = context.budget.start_step_timer()
    context.evaluate_jobs(
        parts_by_job, store_results, lambda: not required_refits and is_expired(), known_results
    )


def _store_retained_fit(context: SweepContext, job: Job, refit: Job) -> bool:
    """Store the model of `refit` from the retained fit of `job`, and return whether it could."""
    fit = context.runner.fits.get(job)
    dataset = context.plan.split_data[job.data_key].dataset
    if not fit or not (result := _build_model(refit, dataset, fit)):
        return False
    _store_artifacts(context, job, refit.replace_policy(plots=()), result)
    return True


def _build_model(job: Job, dataset: Dataset, fit: bytes) -> JobResult | None:
    """Return the model of `fit`, or None if only a refit can tell whether it may be stored."""
    policy = job.artifact_policy
    if policy.rank is ModelRank.CANDIDATE:
        return None
    is_builtin = get_class_key(job.spec.estimator).startswith(("sklearn.", "harness."))
    if policy.rank is not ModelRank.RECOMMENDED and (job.user_modules or not is_builtin):
        return None
    pipeline = build_pipeline(dataset, *pickle.loads(fit))
    if not policy.allows_training_rows and holds_training_rows(pipeline, [dataset.features]):
        return None
    model = serialize_model(pipeline)
    return JobResult({"model_bytes": len(model)}, model=model)


def _store_artifacts(context: SweepContext, job: Job, refit: Job, result: JobResult) -> None:
    """Add the model and plots in `result`, which `refit` produced, to the run of `job`."""
    from harness.tracking.files import build_run_files  # imports MLflow

    run = context.runs[job]
    result = context.runner.redact(result)
    if result.error is not None:
        warnings = (*run.warnings, f"ModelWarning: no refit: {result.error}")
        context.update_run(replace(run, warnings=warnings))
        return
    sizes = {key: value for key, value in result.metrics.items() if key == "model_bytes"}
    run = replace(
        run,
        has_model=run.has_model or result.model is not None,
        plots=tuple(dict.fromkeys((*run.plots, *refit.artifact_policy.plots))),
        metrics={**run.metrics, **sizes},
        metadata=replace(
            run.metadata,
            no_model_reason=result.metadata.no_model_reason or run.metadata.no_model_reason,
            holds_training_rows=run.metadata.holds_training_rows
            or result.metadata.holds_training_rows,
        ),
    )
    dataset = context.plan.split_data[job.data_key].dataset
    context.update_run(context.store.update_run(run, build_run_files(refit, dataset, result)))
