"""The tabular job kind. A job's parts are its folds, followed by the final fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from harness.config.catalog import Catalog
from harness.config.request import Request
from harness.config.trees import compute_digest
from harness.core.errors import InputError, suggest_choice
from harness.core.job import Job, TabularSpec
from harness.core.prediction_archive import PREDICTIONS_FILE
from harness.core.redaction import Redactor
from harness.core.run import DropDecision, JobResult, Run
from harness.executors.base import Executor
from harness.inspection.plots import PLOT_NAMES
from harness.jobs.base import JobKind
from harness.jobs.cost_model import CostModel
from harness.jobs.sweep_plan import SweepPlan
from harness.jobs.tabular.evaluation import evaluate_item
from harness.jobs.tabular.fold_results import FoldResult, aggregate_fold_results
from harness.jobs.tabular.planner import TabularPlanner
from harness.jobs.tabular.split_data import load_split_data
from harness.jobs.tabular.work_items import list_work_items
from harness.metrics.registry import get_metric_info, list_logged_metrics
from harness.planning.job_factory import SplitData
from harness.planning.job_templates import SweepConfig, compose_sweep
from harness.planning.sources import identify_sources
from harness.planning.user_code import import_from_projects
from harness.tracking.location import StoreLocation

if TYPE_CHECKING:
    from harness.gate.limits import Limits


class TabularKind[SpecT: TabularSpec](JobKind[SpecT, SplitData]):
    # Functions, so that a worker unpickles them without importing the planning modules.
    execute_item = staticmethod(evaluate_item)
    list_work_items = staticmethod(list_work_items)
    planner_class = TabularPlanner

    @contextmanager
    def plan_jobs(self, request: Request, frames: Mapping[str, Any]) -> Iterator[SweepPlan]:
        catalog = Catalog.discover(request.config_dir)
        redactor = Redactor(StoreLocation.find().secrets)
        with import_from_projects(catalog.project_directories):
            try:
                plan = self._build_plan(compose_sweep(request, catalog, redactor), frames, redactor)
            except InputError as error:
                raise InputError(redactor.redact_text(str(error)), code=error.code) from None
            except RecursionError:
                raise InputError(
                    "A config or a table is nested too deeply to be read.", code="nested-too-deeply"
                ) from None
            yield plan

    def plan_check(
        self, request: Request, frames: Mapping[str, Any]
    ) -> AbstractContextManager[tuple[SweepPlan, Limits]]:
        from harness.jobs.tabular.check_plan import plan_tabular_check  # imports the gate

        return plan_tabular_check(self, request, frames)

    def count_parts(self, data: SplitData) -> int:
        return len(data.splits.parts)

    def share_data(self, key: str, data: SplitData, executor: Executor) -> None:
        executor.broadcast_data(key, (data.dataset, data.splits))
        # The driver switches to the workers' memory-mapped copy, which frees its own.
        if CostModel(data).is_large and (mapped := executor.map_data(key)):
            data.dataset, data.splits = mapped

    def aggregate_results(
        self,
        job: Job[SpecT],
        data: SplitData,
        results: Sequence[FoldResult],
        dropped: DropDecision | None = None,
    ) -> JobResult:
        return aggregate_fold_results(job, data.dataset, results, dropped)

    def complete_run(self, job: Job[SpecT], data: SplitData, result: JobResult, run: Run) -> Run:
        dataset = data.dataset
        metrics = list_logged_metrics(job.metric, job.task, len(dataset.classes))
        if PREDICTIONS_FILE in result.files:  # all jobs on these rows use one file of targets
            name = compute_digest([dataset.digest, dataset.positive_index, data.splits.info.digest])
            run = replace(run, metadata=replace(run.metadata, targets_file=f"{name}.npz"))
        return replace(
            run,
            data_digest=dataset.digest,
            exact_digest=dataset.exact_digest,
            target=dataset.target if job.task.is_supervised else None,
            split_info=data.splits.info,
            lower_is_better=tuple(m.name for m in metrics if not m.greater_is_better),
            findings=(*dataset.findings, *data.splits.findings),
        )

    def get_score(self, job: Job[SpecT], run: Run) -> float:
        name = job.metric.name
        return run.metrics.get(f"val_{name}", run.metrics.get(name, math.nan))

    def list_seed_keys(self, job: Job[SpecT]) -> list[str]:
        return ["seed"]

    def get_search_seed(self, job: Job[SpecT]) -> int:
        return job.settings["seed"]

    def find_missing_output(self, job: Job[SpecT], run: Run) -> str | None:
        metric = job.metric
        required_names = list(metric.extra_metrics)
        if metric.function is not None or not get_metric_info(metric.name).is_always_logged:
            required_names.insert(0, metric.name)
        for name in required_names:
            if f"train_{name}" not in run.metrics:
                return f"its run lacks the metric {name}"
        # A custom metric may have the name of a built-in one.
        is_comparable = metric.digest != "" or run.metric == metric.name
        if metric.digest is None or (is_comparable and metric.digest != run.metric_digest):
            return f"the metric {metric.name} changed"
        policy = job.artifact_policy
        may_lack_model = (
            policy.is_compact or run.metadata.no_model_reason or run.metadata.is_model_too_large
        )
        if policy.stores_model and not (run.has_model or may_lack_model):
            return "its run lacks the model"
        if not run.has_plots(policy.plots):
            return "its run lacks the plots"
        return None

    def restore_job(self, job: Job[SpecT], run: Run) -> Job[SpecT] | None:
        if job.spec.threshold == "auto":  # the run's folds have selected it
            return job.replace_spec(threshold=run.metadata.threshold)
        return job

    def _build_plan(
        self, config: SweepConfig, frames: Mapping[str, Any], redactor: Redactor
    ) -> SweepPlan:
        for plot in set(config.options.plots) - {"auto", "all", *PLOT_NAMES}:
            hint = suggest_choice(plot, PLOT_NAMES)
            raise InputError(f"There is no plot '{plot}'. {hint}", code="unknown-plot")
        sources = identify_sources(config, frames)
        data_by_template = load_split_data(config, frames)
        split_data = {data.key: data for data in data_by_template.values()}
        paths = (
            template.dataset.get(key) for template in config.templates for key in ("path", "test")
        )
        return SweepPlan(
            options=config.options,
            plan=self.planner_class(config, data_by_template).build_plan(),
            redactor=redactor,
            job_data=split_data,
            input_paths=frozenset(str(path) for path in paths if path and path is not True),
            split_data=split_data,
            sources=sources,
        )
