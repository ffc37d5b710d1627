"""Scores each recommended job again, without the columns that leak the target."""

from dataclasses import replace

from harness.analysis.conclusions import WITHOUT_LEAK_PREFIX
from harness.analysis.results import Ranking
from harness.core.artifact_policy import NO_ARTIFACTS
from harness.core.dataset import Role
from harness.core.job import Job
from harness.core.run import Run
from harness.jobs.cost_model import CostModel
from harness.jobs.tabular.fold_results import FoldResult, aggregate_fold_results
from harness.planning.job_factory import SplitData
from harness.runner.post_sweep.base import PostSweepStep, SweepContext


class LeakScoringStep(PostSweepStep):
    """Adds metrics whose names start with `WITHOUT_LEAK` to the rescored runs."""

    def run(self, context: SweepContext) -> None:
        job_data = context.scheduler.job_data
        origins: dict[Job, tuple[Job, Ranking]] = {}
        for ranking in context.rankings:
            job = _select_job(context, ranking)
            if job is None or not (columns := _list_leaking_columns(context.runs[job])):
                continue
            if data := _drop_columns(job_data[job.data_key], columns):
                job_data[data.key] = data
                rescoring_job = replace(job, data_key=data.key, artifact_policy=NO_ARTIFACTS)
                origins[rescoring_job] = job, ranking

        def store_scores(rescoring_job: Job, results: list[FoldResult]) -> None:
            job, ranking = origins[rescoring_job]
            metrics = aggregate_fold_results(
                rescoring_job, job_data[rescoring_job.data_key].dataset, results
            ).metrics
            keys = {ranking.metric.key, f"test_{ranking.metric.name}"}
            scores = {
                WITHOUT_LEAK_PREFIX + key: value for key, value in metrics.items() if key in keys
            }
            run = replace(context.runs[job], metrics={**context.runs[job].metrics, **scores})
            context.update_run(context.store.update_run(run, metrics=scores))

        parts_by_job = {job: range(len(job_data[job.data_key].splits.parts)) for job in origins}
        context.evaluate_jobs(parts_by_job, store_scores, context.budget.start_step_timer())


def _select_job(context: SweepContext, ranking: Ranking) -> Job | None:
    """Return this sweep's best job in `ranking` that the budget allows to be rescored.

    Return None if a better job already has scores without the leak.
    """
    if not ranking.metric.is_held_out:
        return None
    job_by_run_id = {run.run_id: job for job, run in context.runs.items()}
    for entry in filter(None, [ranking.recommended, *ranking.scored]):
        run = entry.run
        if WITHOUT_LEAK_PREFIX + ranking.metric.key in run.metrics:
            break
        # Member weights were selected with the leak, so they do not apply without it.
        if run.run_id not in job_by_run_id or run.member_weights:
            continue
        if context.budget.has_time_for(CostModel.estimate_rerun_seconds(run)):
            return job_by_run_id[run.run_id]
    return None


def _list_leaking_columns(run: Run) -> list[str]:
    return next((finding.value for finding in run.findings if finding.code == "leak"), [])


def _drop_columns(data: SplitData, names: list[str]) -> SplitData | None:
    """Return `data` without the features in `names`, or None if no feature would remain."""
    dataset = data.dataset
    if len(names) >= dataset.features.shape[1]:
        return None
    columns = (replace(c, role=Role.DROPPED) if c.name in names else c for c in dataset.columns)
    dataset = replace(
        dataset,
        columns=tuple(columns),
        features=dataset.features.drop(columns=names),
        non_features=dataset.non_features.join(dataset.features[names]),
    )
    return SplitData(f"{data.key}-without-leak", dataset, data.splits)
