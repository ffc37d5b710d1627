"""Expand the overrides of an app into jobs."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from harness.analysis.settings import is_app_replicate, is_app_seed
from harness.config.compose import label_masked_settings
from harness.config.trees import (
    Tree,
    abbreviate_setting,
    compute_digest,
    format_assignment,
    iter_leaves,
)
from harness.core.artifact_policy import NO_ARTIFACTS
from harness.core.dataset import Task
from harness.core.errors import InputError
from harness.core.job import Job, Metric, SelectionRule
from harness.core.redaction import Redactor, find_secrets
from harness.core.run import Run, Status
from harness.gate.limits import parse_limits
from harness.jobs.app import KEY_PREFIX
from harness.jobs.app.axes import AppAxis, parse_axes, replace_sweeps
from harness.jobs.app.inspector import Inspector, InspectorClient, JobConfig, LoadedApp
from harness.jobs.app.options import AppOptions
from harness.jobs.app.referenced_files import FILE_PREFIX, PathResolver, iter_path_candidates
from harness.jobs.app.scores import compute_fingerprint
from harness.jobs.app.spec import AppSpec
from harness.planning.grids import Grid
from harness.planning.job_templates import validate_job_count
from harness.planning.planner import Plan, SearchSpace
from harness.planning.user_code import UserCode, compute_source_digest
from harness.planning.versions import get_core_fingerprint_inputs, get_versions
from harness.tracking.location import StoreLocation
from harness.utils.extras import require_extra
from harness.utils.formatting import format_list

DATA_KEY = "app"
COMPOSE_BATCH_SIZE = 500
MAX_LISTED_FILES = 6
NETWORK_LIBRARIES = {"keras", "tensorflow", "torch", "jax"}
NETWORK_SEED_COUNT = 3  # the default of `check.seeds` for an app that imports one of them
JOB_NUMBER_PATTERN = re.compile(r"hydra:\s*job\.(num|id)")
IGNORED_KEY_PATTERN = re.compile(r"hydra[./](launcher|sweeper(?!\.(params|direction|n_trials)))")
SETS_ENVIRONMENT_PATTERN = re.compile(
    rb"(?m)^[ \t]+.*(environ(\[.*\] *=[^=]|\.(update|setd))|putenv|dotenv)"
)

Point = Mapping[str, Any]  # a value for each axis, by `AppAxis.prefixed_key`


@dataclass(frozen=True)
class _AppCode:
    user_code: UserCode
    fingerprint_inputs: dict[str, str]
    output_paths: set[str]  # the paths in the config that previous runs of this code wrote to
    sets_environment: bool  # inside a function or another block


class AppPlanner:
    """Plans the jobs of `app`, which the inspector behind `client` has loaded."""

    def __init__(
        self,
        client: InspectorClient,
        app: LoadedApp,
        options: AppOptions,
        previous_runs: Sequence[Run],
    ) -> None:
        location = StoreLocation.find()
        directories = dict.fromkeys([app.script.working_directory, app.script.directory])
        self.options = options
        self.path_resolver = PathResolver(tuple(directories), location.database)
        self.redactor = Redactor(location.secrets)
        self.input_files: dict[str, str] = {}  # the digests of the paths in the configs
        self._client = client
        self._app = app
        self._previous_runs = previous_runs
        self._job_numbers = itertools.count()
        self._axes: list[AppAxis] = []
        self._get_path_digest = cache(self.path_resolver.compute_digest)
        self._get_code = cache(self._trace_code)

    def create_plan(self, overrides: Sequence[str], is_check: bool) -> Plan:
        """Expand `overrides` into jobs. With `is_check`, a sweep of one seed may get several."""
        overrides = [text for text in overrides if not text.startswith(KEY_PREFIX)]
        overrides += self._app.overrides
        fixed_overrides = [
            axis.values[0]
            for axis in self._parse_axes(overrides)
            if axis.needs_composition and not axis.is_swept
        ]
        sweeper = self._client.call(Inspector.compose_sweep, fixed_overrides)
        self._axes = self._parse_axes([*sweeper.params, *overrides])
        self.options = sweeper.apply_to(self.options, self._axes)
        if is_check:
            self._add_seed_axis()

        trial_count = self.options.sweep.trials or 0
        # A search runs every value of a replicate key, so that it cannot select a lucky seed.
        search_axes = [
            axis
            for axis in self._axes
            if trial_count and axis.is_swept
            if axis.key != "dataset" and not is_app_replicate(axis.key)
        ]
        grid_axes = [axis for axis in self._axes if axis not in search_axes]
        points = _list_grid_points(grid_axes, trial_count if search_axes else 1)
        if search_axes:
            require_extra("optuna", f"{KEY_PREFIX}search=optuna")
            searches = tuple(self._create_search_space(point, search_axes) for point in points)
            self._job_numbers = itertools.count()
            return Plan(searches=searches, notes=self._list_notes())
        jobs: dict[str, Job] = {}
        for batch in itertools.batched(points, COMPOSE_BATCH_SIZE, strict=False):
            for job in self._create_jobs(batch):
                jobs.setdefault(job.identity, job)
        skipped_counts = {}
        if len(jobs) < len(points):
            skipped_counts["the same config as another job"] = len(points) - len(jobs)
        return Plan(tuple(jobs.values()), skipped_counts=skipped_counts, notes=self._list_notes())

    def _parse_axes(self, overrides: Sequence[str]) -> list[AppAxis]:
        groups = self._client.call(Inspector.find_groups, replace_sweeps(overrides))
        return parse_axes(overrides, groups, adds_keys=not self._app.has_config)

    def _list_notes(self) -> tuple[str, ...]:
        notes = [
            f"{axis.key} is not used: harness starts the jobs. "
            f"See {KEY_PREFIX}executor and {KEY_PREFIX}search."
            for axis in self._axes
            if IGNORED_KEY_PATTERN.match(axis.key)
        ]
        if self.input_files:
            paths = format_list(list(self.input_files), MAX_LISTED_FILES)
            notes.append(f"Files that the config refers to: {paths}")
        return tuple(notes)

    def _add_seed_axis(self) -> None:
        """Sweep `check.seeds` consecutive seeds, unless the user sweeps a seed already."""
        check = self.options.sweep.check
        seed_count = None
        if isinstance(check, dict):
            seed_count = parse_limits({"seeds": check.get("seeds")}, (), True).seeds
        if any(axis.is_swept and is_app_seed(axis.key) for axis in self._axes):
            if seed_count:
                raise InputError(
                    f"This sweep has several seeds already, so omit {KEY_PREFIX}check.seeds.",
                    code="conflicting-options",
                )
            return
        job = self._create_job({axis.prefixed_key: axis.extreme_values[0] for axis in self._axes})
        self._job_numbers = itertools.count()
        seeds = {k: v for k, v in job.settings.items() if is_app_seed(k) and type(v) is int}
        if seed_count and not seeds:
            raise InputError(
                f"{KEY_PREFIX}check.seeds needs an integer named seed in the app's config.",
                code="missing-seed",
            )
        if not seed_count and NETWORK_LIBRARIES & job.libraries.keys():
            seed_count = NETWORK_SEED_COUNT
        if seeds and seed_count and seed_count > 1:
            key = min(seeds, key=len)
            self._axes = [axis for axis in self._axes if axis.key != key]
            self._axes += self._parse_axes(
                [f"++{key}=range({seeds[key]},{seeds[key] + seed_count})"]
            )

    def _create_search_space(self, fixed_values: Point, axes: Sequence[AppAxis]) -> SearchSpace:
        first_point = {**fixed_values, **{a.prefixed_key: a.extreme_values[0] for a in axes}}
        # Composing the extremes rejects an invalid range before any job runs.
        jobs = self._create_jobs(
            [first_point | {a.prefixed_key: value} for a in axes for value in a.extreme_values]
        )
        grid: Grid = {axis.prefixed_key: axis for axis in axes}
        return SearchSpace(grid, fixed_values, partial(self._create_job), jobs[0])

    def _create_job(self, point: Point) -> Job:
        return self._create_jobs([point])[0]

    def _create_jobs(self, points: Sequence[Point]) -> list[Job]:
        configs = self._client.call(
            Inspector.compose_jobs, list(map(self._split_overrides, points))
        )
        return list(map(self._build_job, points, configs, strict=True))

    def _split_overrides(self, point: Point) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the overrides of `point` that need a composition, and the others."""
        group_axes = [axis for axis in self._axes if axis.needs_composition]
        value_axes = [axis for axis in self._axes if not axis.needs_composition]
        return _format_overrides(group_axes, point), _format_overrides(value_axes, point)

    def _build_job(self, point: Point, config: JobConfig) -> Job:
        """Return the job at `point`, whose composed config is `config`."""
        label = self._app.script.label
        number = next(self._job_numbers)
        self.redactor.add_environment(config.environment)
        self.redactor.add_secrets(find_secrets([config.resolved, config.hydra_job]))
        targets = {
            value
            for key, value in iter_leaves(config.resolved)
            if key.endswith("_target_") and isinstance(value, str)
        }
        code = self._get_code(tuple(sorted(targets)))

        # A path from the environment is stored only as a digest.
        public_paths = set(iter_path_candidates(config.redacted))
        stored_name_by_path = {
            path: path if path in public_paths else compute_digest(path)
            for path in iter_path_candidates(config.resolved)
        }
        files = {
            name: digest
            for path, name in stored_name_by_path.items()
            if name not in code.output_paths and (digest := self._get_path_digest(path))
        }
        self.input_files |= files
        inputs = code.fingerprint_inputs | {FILE_PREFIX + name: files[name] for name in files}

        swept_keys = tuple(axis.key for axis in self._axes if axis.is_swept)
        settings = self._build_settings(point, config)
        settings = label_masked_settings(settings, config.resolved, swept_keys)
        uses_number = JOB_NUMBER_PATTERN.search(repr(config.unresolved))
        identity = compute_digest(
            [label, config.unresolved, settings, number if uses_number else None]
        )
        config_digest = None
        if code.user_code.is_hashable:
            variables = sorted(set(config.environment.values()))
            config_digest = compute_digest([identity, config.resolved, variables, config.hydra_job])
        group_overrides, value_overrides = self._split_overrides(point)
        spec = AppSpec(
            number=number,
            overrides=_format_overrides(self._axes, point),
            group_overrides=group_overrides,
            value_overrides=value_overrides,
            base_config=config.pickled_base,
            config_digest=config_digest,
            stored_name_by_path=stored_name_by_path,
            directions=self.options.directions,
            can_reuse_imports=not (code.sets_environment or config.hydra_job["env_set"]),
        )
        return Job(
            name=" ".join([label, *(format_assignment(key, settings[key]) for key in swept_keys)]),
            dataset=f"{label} dataset={settings['dataset']}" if "dataset" in settings else label,
            algorithm=label,
            task=Task.APP,
            config=config.redacted,
            settings=settings,
            swept_keys=swept_keys,
            explicit_keys=tuple(axis.key for axis in self._axes if axis.key in settings),
            identity=identity,
            fingerprint=compute_fingerprint(config_digest, inputs),
            fingerprint_inputs=inputs,
            data_key=DATA_KEY,
            spec=spec,
            metric=Metric(self.options.metric, greater_is_better=False),
            selection_rule=SelectionRule.BEST,
            artifact_policy=NO_ARTIFACTS,
            budget_seconds=self.options.sweep.budget,
            user_modules=code.user_code.modules,
            libraries=code.user_code.versions,
        )

    def _build_settings(self, point: Point, config: JobConfig) -> Tree:
        """Return the choices and leaves of `config`, unresolved so that derived keys are fixed."""
        settings = dict(config.choices)
        for key, value in iter_leaves(config.unresolved):
            settings.setdefault(key, abbreviate_setting(value))
        for axis in self._axes:
            # A swept mapping, list of options or key under `hydra` is not a leaf.
            if axis.is_swept and axis.key not in settings:
                override = axis.format_override(point[axis.prefixed_key])
                settings[axis.key] = self.redactor.redact_text(override.partition("=")[2])
        return settings

    def _trace_code(self, targets: tuple[str, ...]) -> _AppCode:
        """Trace the code of the jobs whose configs name `targets`."""
        script = self._app.script
        code = self._client.call(Inspector.trace_code, targets)
        code = replace(code, versions=code.versions | get_versions(["hydra-core", "omegaconf"]))
        inputs = get_core_fingerprint_inputs() | code.fingerprint_inputs
        inputs[f"code:{script.name}"] = compute_source_digest(script.source)
        del inputs["harness"]  # it only starts the app, so its version changes no result
        runs = [
            run
            for run in self._previous_runs
            if run.status is Status.FINISHED and inputs.items() <= run.fingerprint_inputs.items()
        ]
        sources = [script.source, *(module.source for module in code.modules.values())]
        sets_environment = any(map(SETS_ENVIRONMENT_PATTERN.search, sources))
        return _AppCode(code, inputs, _find_output_paths(runs), sets_environment)


def _list_grid_points(axes: Sequence[AppAxis], jobs_per_point: int) -> list[Point]:
    """Return the Cartesian product of `axes`."""
    for axis in axes:
        if axis.interval:
            raise InputError(
                f"{axis.key} is an interval, which needs {KEY_PREFIX}search=optuna.",
                code="interval-needs-search",
            )
    validate_job_count(math.prod(len(axis.values) for axis in axes) * jobs_per_point)
    return [
        {axis.prefixed_key: value for axis, value in zip(axes, values, strict=True)}
        for values in itertools.product(*(axis.values for axis in axes))
    ]


def _format_overrides(axes: Sequence[AppAxis], point: Point) -> tuple[str, ...]:
    return tuple(axis.format_override(point[axis.prefixed_key]) for axis in axes)


def _find_output_paths(runs: Sequence[Run]) -> set[str]:
    """Return the paths that one of `runs` modified, and that none has as an unmodified input."""
    modified = {path for run in runs if run.metadata.app for path in run.metadata.app.modified_keys}
    inputs = {key.removeprefix(FILE_PREFIX) for run in runs for key in run.fingerprint_inputs}
    return modified - inputs
