"""Expand a sweep's templates into jobs, once the task of each data set is known."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from harness.core.artifact_policy import ModelRank
from harness.core.dataset import Dataset, Task
from harness.core.errors import InputError
from harness.core.job import Job, Preprocessing, TabularSpec
from harness.planning.algorithms import read_algorithm
from harness.planning.grids import Grid
from harness.planning.job_factory import JobFactory, SplitData
from harness.planning.job_templates import (
    JobTemplate,
    SweepConfig,
    apply_settings,
    validate_job_count,
)
from harness.planning.metric_selection import has_method, supports_metric
from harness.planning.pipelines import describe_pipeline_input
from harness.planning.planner import Plan, PortfolioCandidate, SearchSpace
from harness.planning.portfolio_config import PortfolioEntry, Tier
from harness.planning.sizes import TableSize
from harness.utils.extras import require_extra

NO_PREPROCESSING = Preprocessing("none", encode=False, scale=None)
DUMMY_CONFIG = {
    "_target_": {
        "classification": "sklearn.dummy.DummyClassifier",
        "regression": "sklearn.dummy.DummyRegressor",
    },
    "_harness_": {"simplicity": 0},
}


def get_task(template: JobTemplate, dataset: Dataset) -> Task | None:
    """Return the task that the algorithm of `template` performs on `dataset`, if any."""
    if template.portfolio_entry and dataset.task not in template.portfolio_entry.tasks:
        return None
    return template.algorithm.select_task(dataset.task)


class TabularPlanner:
    """Builds the `Plan` of `config`, given the data of each of its templates. Use it once."""

    def __init__(self, config: SweepConfig, split_data: Mapping[JobTemplate, SplitData]) -> None:
        self.config = config
        self.split_data = split_data
        self.factory = JobFactory(config)
        self.jobs: dict[str, Job] = {}  # by identity
        self.explicit_identities: set[str] = set()  # of the jobs that the user named
        self.searches: dict[tuple[str, str], SearchSpace] = {}
        self.candidates: dict[str, PortfolioCandidate] = {}  # by identity
        self.skipped_counts: Counter[str] = Counter()  # by reason

    def build_plan(self) -> Plan:
        options = self.config.options
        grids = self._select_grids()
        job_count = _count_jobs(grid for _, _, grid in grids)
        validate_job_count(len(grids) * options.trials if options.trials else job_count)

        fallbacks: dict[str, Job] = {}
        algorithms_by_key: dict[str, dict[str, None]] = {}
        has_metric: dict[str, bool] = {}  # by data set and task
        for template, task, grid in grids:
            data = self.split_data[template]
            metric = self.factory.get_metric(template, task, data.dataset)[0]
            has_metric[f"{data.dataset.name} ({task})"] = bool(metric)
            for axis in grid.values():
                if axis.key.startswith("algorithm."):
                    algorithms_by_key.setdefault(axis.key, {})[template.algorithm.name] = None
            if options.budget and task.is_supervised and data.key not in fallbacks:
                fallbacks[data.key] = self._create_fallback(template, task)
            if not (options.trials and self._add_search(template, task, grid, options.trials)):
                self._add_grid(template, task, grid)

        self.resolve_jobs()
        examples = [*self.jobs.values(), *self.list_search_examples()]
        self._validate_options(examples, has_metric)
        self._validate_parameters(examples, algorithms_by_key)
        entries = (template.portfolio_entry for template, _, _ in grids)
        entry_notes = dict.fromkeys(entry.note for entry in entries if entry and entry.note)
        return Plan(
            tuple(self.jobs.values()),
            tuple(self.searches.values()),
            self.skipped_counts,
            {key: tuple(names) for key, names in algorithms_by_key.items()},
            (*entry_notes, *self._iter_notes(examples, has_metric)),
            tuple(
                replace(candidate, job=self.jobs.get(identity, candidate.job))
                for identity, candidate in self.candidates.items()
                if identity not in self.explicit_identities
            ),
            tuple(fallbacks.values()),
        )

    def resolve_jobs(self) -> None:
        """Update `jobs` with what depends on the whole set. A subclass may extend this."""
        counts = Counter((job.dataset, job.algorithm) for job in self.jobs.values())
        for identity, job in self.jobs.items():
            # An algorithm's only job is its best, so its model is stored whatever its size.
            if counts[job.dataset, job.algorithm] == 1:
                self.jobs[identity] = job.replace_policy(rank=ModelRank.ALGORITHM_BEST)

    def is_tunable(self, job: Job) -> bool:
        """Return whether a search could vary the parameters of `job`."""
        return True

    def list_search_examples(self) -> list[Job]:
        return [search.example_job for search in self.searches.values()]

    def _select_grids(self) -> list[tuple[JobTemplate, Task, Grid]]:
        """Return each grid of the templates that apply to their data set, and count the others."""
        measure_table = cache(TableSize.from_dataset)
        grids = []
        oversized = []
        for template in self.config.templates:
            dataset = self.split_data[template].dataset
            algorithm = template.algorithm
            entry = template.portfolio_entry
            task = get_task(template, dataset)
            if task is None:
                if entry is None:
                    reason = f"{algorithm.name} does not support {dataset.task} ({dataset.name})"
                    self.skipped_counts[reason] += _count_jobs(template.grids)
                continue
            if entry:
                size = measure_table(dataset, "preprocess" in template.axes)
                size = size._replace(budget=self.config.options.budget or 0)
                if not _is_entry_selected(entry, template.is_tuned, size, task):
                    continue
                if limit := size.find_exceeded_limit(entry.max_sizes):
                    if entry.tier is not Tier.RESERVE:
                        oversized.append((template, limit))
                    continue
            for grid in template.grids:
                axes = {k: axis for k, axis in grid.items() if algorithm.accepts_parameter(k, task)}
                grids.append((template, task, axes))
        self._count_oversized(oversized, [template for template, _, _ in grids])
        return grids

    def _count_oversized(
        self, oversized: list[tuple[JobTemplate, str]], selected: list[JobTemplate]
    ) -> None:
        """Count the jobs of each `oversized` algorithm that has no `selected` template."""
        selected_keys = {(t.algorithm.name, self.split_data[t].dataset.name) for t in selected}
        reasons: dict[tuple[str, str], str] = {}
        for template, limit in oversized:
            key = template.algorithm.name, self.split_data[template].dataset.name
            if key not in selected_keys:
                reason = reasons.setdefault(key, f"auto skips {key[0]} above {limit} ({key[1]})")
                self.skipped_counts[reason] += _count_jobs(template.grids)

    def _add_search(self, template: JobTemplate, task: Task, grid: Grid, trial_count: int) -> bool:
        """Add the search over `grid`. Return False if `grid` has no axis to search."""
        axes = {name: axis for name, axis in grid.items() if axis.interval or len(axis.values) > 1}
        if not axes:
            return False
        require_extra("optuna", "search=optuna")
        data = self.split_data[template]
        if data.splits.info.ranks_on not in ("val", "all"):
            raise InputError(
                "search=optuna needs folds, so that it never sees the test set: use split=cv.",
                code="search-needs-folds",
            )
        create_job = partial(self.factory.create_job, template, task, data, grid)
        fixed_values = {
            name: axis.values[0]
            for name, axis in grid.items()
            if name not in axes and not axis.is_deletion
        }
        endpoints = {
            name: (axis.interval.low, axis.interval.high) if axis.interval else axis.values
            for name, axis in axes.items()
        }
        first_values = fixed_values | {name: values[0] for name, values in endpoints.items()}
        for name, values in endpoints.items():  # rejects an invalid range before any job runs
            for value in values[1:]:
                create_job(first_values | {name: value})
        example = create_job(first_values)
        if reason := _find_missing_output(example):
            self.skipped_counts[reason] += trial_count
        else:
            key = example.identity, repr([(k, a.values, a.interval) for k, a in axes.items()])
            self.searches.setdefault(key, SearchSpace(axes, fixed_values, create_job, example))
        return True

    def _add_grid(self, template: JobTemplate, task: Task, grid: Grid) -> None:
        """Add a job for each combination of values in `grid`."""
        axes = {name: axis for name, axis in grid.items() if not axis.is_deletion}
        for axis in axes.values():
            if axis.interval:
                raise InputError(
                    f"{axis.key} is an interval, which needs search=optuna.",
                    code="interval-needs-search",
                )
        for combination in itertools.product(*(axis.values for axis in axes.values())):
            values = dict(zip(axes, combination, strict=True))
            job = self.factory.create_job(template, task, self.split_data[template], grid, values)
            is_log_variant = (
                template.portfolio_entry and "preprocess.log_target" in template.name_keys
            )
            if is_log_variant and not job.spec.preprocessing.log_target:
                continue  # the target is not skewed
            if reason := _find_missing_output(job):
                self.skipped_counts[reason] += 1
            elif template.portfolio_entry:
                self._add_portfolio_job(job, template.portfolio_entry, template, grid, values)
            else:
                self.explicit_identities.add(job.identity)
                self._add_job(job)

    def _add_portfolio_job(
        self,
        job: Job[TabularSpec],
        entry: PortfolioEntry,
        template: JobTemplate,
        grid: Grid,
        values: Mapping[str, Any],
    ) -> None:
        """Add `job`, which `auto` selected through `entry`, unless its table is too small."""
        data = self.split_data[template]
        min_rows = max(getattr(job.spec.estimator, k, 1) for k in ("n_neighbors", "n_clusters"))
        if any(len(split.train) < min_rows for split in data.splits.parts):
            self.skipped_counts[f"{job.dataset} has too few rows for {job.algorithm}"] += 1
            return

        def create_variant(parameters: Mapping[str, Any]) -> Job:
            variant = apply_settings(template, {f"algorithm.{k}": v for k, v in parameters.items()})
            return replace(
                self.factory.create_job(variant, job.task, data, grid, values), is_trial=True
            )

        if self.config.options.budget and len(data.splits.folds) > 1 and self.is_tunable(job):
            job = replace(job, is_trial=entry.tier is Tier.RESERVE)
            ranges = {name: bounds for name, bounds in entry.ranges.items() if name not in grid}
            self.candidates.setdefault(
                job.identity, PortfolioCandidate(job, ranges, create_variant)
            )
        if entry.tier is not Tier.RESERVE:
            self._add_job(job)

    def _add_job(self, job: Job) -> None:
        existing = self.jobs.setdefault(job.identity, job)
        if existing.fingerprint_inputs["data"] != job.fingerprint_inputs["data"]:
            raise InputError(
                f"Two different data sets are named '{job.dataset}'. Give each its own name.",
                code="duplicate-dataset-name",
            )

    def _create_fallback(self, template: JobTemplate, task: Task) -> Job:
        """Create the dummy job for the data of `template`. It reads no feature, so encodes none."""
        dummy = replace(
            template,
            config={**template.config, "algorithm": DUMMY_CONFIG},
            choices={**template.choices, "algorithm": "dummy"},
            algorithm=read_algorithm("dummy", DUMMY_CONFIG, self.config.builder),
            name_keys=(),
        )
        job = self.factory.create_job(dummy, task, self.split_data[template], {}, {})
        return job.replace_spec(preprocessing=NO_PREPROCESSING)

    def _validate_options(
        self, jobs: list[Job[TabularSpec]], has_metric: Mapping[str, bool]
    ) -> None:
        """Raise `InputError` if `jobs` is empty, or an option applies to none of them."""
        if not jobs:
            raise InputError(
                f"The sweep is empty: {'; '.join(self.skipped_counts)}. "
                "See `harness list algorithm`.",
                code="empty-sweep",
            )
        templates = self.config.templates
        if not any(has_metric.values()):
            raise InputError(
                f"The metric '{templates[0].config['metric']}' does not apply to "
                f"{', '.join(has_metric)}. Omit it to rank by {jobs[0].metric.name}.",
                code="inapplicable-metric",
            )
        has_threshold = any(t.config["threshold"] not in (None, "auto") for t in templates)
        if has_threshold and all(job.spec.threshold is None for job in jobs):
            raise InputError(
                "threshold needs two classes; dataset.positive sets one against the rest.",
                code="threshold-needs-two-classes",
            )
        has_classifier = any(job.task is Task.CLASSIFICATION for job in jobs)
        if templates[0].config.get("calibrate") and not has_classifier:
            raise InputError(
                "calibrate corrects probabilities, so it needs a classification task.",
                code="calibrate-needs-classes",
            )

    def _validate_parameters(self, jobs: list[Job], applied_keys: Iterable[str]) -> None:
        """Raise `InputError` for a parameter of the latest layer that is not in `applied_keys`."""
        templates = self.config.templates
        axes = templates[0].axes
        latest_layer = max((axis.layer for axis in axes.values()), default=None)
        grid_keys = {axis.key for t in templates for grid in t.grids for axis in grid.values()}
        unused_keys = grid_keys.difference(applied_keys)
        for key, axis in axes.items():
            if key.startswith("algorithm.") and axis.layer == latest_layer and key in unused_keys:
                names = ", ".join(dict.fromkeys(job.algorithm for job in jobs))
                raise InputError(
                    f"{key} applies to none of {names} for this task.",
                    code="inapplicable-parameter",
                )

    def _iter_notes(self, examples: list[Job], has_metric: Mapping[str, bool]) -> Iterator[str]:
        for name, is_applicable in has_metric.items():
            if not is_applicable:
                yield f"The metric does not apply to {name}, which keeps its default."
        untuned = sorted(
            {j.algorithm for j in self.jobs.values() if j.complexity_rank and self.is_tunable(j)}
        )
        if self.searches and untuned:
            yield (
                f"With no ranges to search, {', '.join(untuned)} "
                f"{'gets' if len(untuned) == 1 else 'get'} 1 trial against the others' "
                f"{self.config.options.trials:,}. Ranges go under grid.{untuned[0]}."
            )
        first_jobs = {(job.data_key, job.algorithm): job for job in reversed(examples)}
        yield from filter(None, map(describe_pipeline_input, first_jobs.values()))
        unused_keys = frozenset.intersection(*(t.unreferenced_keys for t in self.config.templates))
        for key in sorted(unused_keys):
            yield f"Nothing reads {key}, so it changes no job."


def _is_entry_selected(entry: PortfolioEntry, is_tuned: bool, size: TableSize, task: Task) -> bool:
    """Return whether the tier and the minimum sizes of `entry` admit a table of `size`."""
    uses_portfolio = task.is_supervised and size.rows >= entry.min_portfolio_rows
    if entry.tier is Tier.DEFAULT:
        return is_tuned or not uses_portfolio
    return (
        uses_portfolio
        and not (entry.tier is Tier.RESERVE and is_tuned)
        and all(size.find_exceeded_limit({name: value}) for name, value in entry.min_sizes.items())
    )


def _count_jobs(grids: Iterable[Grid]) -> int:
    return sum(math.prod(len(axis.values) or 1 for axis in grid.values()) for grid in grids)


def _find_missing_output(job: Job[TabularSpec]) -> str | None:
    """Return a reason to skip `job` if its estimator lacks an output that the job needs."""
    estimator = job.spec.estimator
    if job.task.is_supervised and not supports_metric(job.metric, estimator):
        return (
            f"{job.algorithm} gives no probabilities for {job.metric.name}; choose another metric"
        )
    if isinstance(job.spec.threshold, float) and not has_method(estimator, "predict_proba"):
        return f"{job.algorithm} gives no probabilities for threshold={job.spec.threshold}"
    return None
