"""The app job kind. A job has one part: one call of the app's Hydra function.

Workers import this module, and so does the driver of a tabular sweep. The planner and the app
runtime are therefore imported on first use.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from harness.analysis.directions import resolve_direction
from harness.analysis.settings import is_app_seed
from harness.config.trees import iter_leaves
from harness.core.job import Job
from harness.core.run import AppMetadata, DropDecision, JobResult, Run
from harness.core.work_item import PartResult, Resources, WorkItem
from harness.jobs.app.referenced_files import FILE_PREFIX
from harness.jobs.app.scores import compute_fingerprint, is_sweeper_objective
from harness.jobs.app.spec import AppSpec
from harness.jobs.base import JobKind
from harness.metrics.name_inference import MAX, MIN, OBJECTIVE
from harness.utils.formatting import format_list

if TYPE_CHECKING:
    from harness.config.request import Request
    from harness.executors.base import Executor
    from harness.gate.limits import Limits
    from harness.jobs.app.execution import App
    from harness.jobs.sweep_plan import SweepPlan

LOSS_SIGN_BY_DIRECTION = {MIN: 1.0, MAX: -1.0, None: math.nan}
MAX_LISTED_METRICS = 8


class AppKind(JobKind[AppSpec, "App"]):
    def plan_jobs(
        self, request: Request, frames: Mapping[str, Any]
    ) -> AbstractContextManager[SweepPlan]:
        from harness.jobs.app.plan_builder import plan_app_jobs

        return plan_app_jobs(request)

    def plan_check(
        self, request: Request, frames: Mapping[str, Any]
    ) -> AbstractContextManager[tuple[SweepPlan, Limits]]:
        from harness.jobs.app.check_plan import plan_app_check

        return plan_app_check(self, request)

    def validate_check_limits(self, plan: SweepPlan, runs: Sequence[Run]) -> None:
        from harness.jobs.app.check_plan import parse_app_limits

        if finished_runs := [run for run in runs if not run.error]:
            parse_app_limits(plan, [name for run in finished_runs for name in run.metrics])

    def count_parts(self, data: App) -> int:
        return 1

    def share_data(self, key: str, data: App, executor: Executor) -> None:
        executor.broadcast_data(key, data)

    def list_work_items(
        self,
        parts_by_job: Mapping[Job[AppSpec], Sequence[int]],
        job_data: Mapping[str, App],
        worker_count: int,
        has_timeout: bool,
    ) -> list[WorkItem]:
        # Distinct cost keys keep the executor from sending several jobs to a worker at once.
        return [
            WorkItem(
                jobs=(job,),
                parts=(0,),
                cost_key=job.identity,
                resources=Resources(cpus=job_data[job.data_key].cores, gpus=1),
            )
            for job in parts_by_job
        ]

    @staticmethod
    def execute_item(item: WorkItem, shared: App) -> list[list[PartResult]]:
        from harness.jobs.app.execution import execute_job

        return [[PartResult(0, result=execute_job(job.spec, shared))] for job in item.jobs]

    def aggregate_results(
        self,
        job: Job[AppSpec],
        data: App,
        results: Sequence[Any],
        dropped: DropDecision | None = None,
    ) -> JobResult:
        return results[0].result

    def complete_run(self, job: Job[AppSpec], data: App, result: JobResult, run: Run) -> Run:
        """Add the resolved interpolations to `run`, and remove its outputs from its fingerprint."""
        resolved_settings = {
            key: value
            for key, value in iter_leaves(job.config)
            if "${" in repr(job.settings.get(key)) and job.settings[key] != value
        }
        metadata = replace(run.metadata.app or AppMetadata(), resolved_settings=resolved_settings)
        output_keys = {FILE_PREFIX + path for path in metadata.modified_keys}
        inputs = {k: v for k, v in run.fingerprint_inputs.items() if k not in output_keys}
        run = replace(
            run,
            metadata=replace(run.metadata, app=metadata),
            fingerprint_inputs=inputs,
            fingerprint=compute_fingerprint(job.spec.config_digest, inputs),
        )
        return self.apply_ranking(job, run)

    def get_score(self, job: Job[AppSpec], run: Run) -> float:
        """Return the loss of `run`. It is NaN for an unknown direction, so sampling is random."""
        run = self.apply_ranking(job, run)
        sign = LOSS_SIGN_BY_DIRECTION[resolve_direction([run], run.metric)]
        return sign * run.metrics.get(run.metric, math.nan)

    def list_seed_keys(self, job: Job[AppSpec]) -> list[str]:
        return [key for key in job.settings if is_app_seed(key)]

    def apply_ranking(self, job: Job[AppSpec], run: Run) -> Run:
        assert run.metadata.app is not None
        metric = job.metric.name or run.metadata.app.metric
        directions = {**(run.directions or {}), **job.spec.directions}
        if OBJECTIVE in job.spec.directions and is_sweeper_objective(run, metric):
            directions[metric] = job.spec.directions.get(metric, directions[OBJECTIVE])
        if "" in directions:
            directions[metric] = directions.pop("")
        return replace(run, metric=metric, directions=directions, lower_is_better=())

    def find_stop_reason(self, job: Job[AppSpec], run: Run) -> str | None:
        if not job.metric.name or run.metric in run.metrics:
            return None
        names = [name for name in run.metrics if name != "fit_seconds"] or ["none"]
        return (
            f"the first job has no metric '{run.metric}'; "
            f"it has {format_list(names, MAX_LISTED_METRICS)}"
        )
