"""Create a job from a template and one value for each of its parameter axes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, singledispatch
from typing import Any

import numpy as np

from harness.config.compose import label_masked_settings, require_unmasked, resolve_config
from harness.config.schema import SweepOptions
from harness.config.trees import (
    Tree,
    abbreviate_setting,
    compute_digest,
    format_assignment,
    iter_leaves,
    remove_key,
    set_value,
)
from harness.core.artifact_policy import ArtifactPolicy, ModelRank
from harness.core.dataset import INFERRED_KEYS, Dataset, Splits, Task
from harness.core.errors import InputError
from harness.core.job import Encoding, Job, Metric, Preprocessing, TabularSpec
from harness.estimators.column_parameters import CATEGORICAL_PARAMETERS, find_column_parameters
from harness.estimators.composition import find_pipelines, has_decision_rule
from harness.metrics.registry import get_default_metric
from harness.metrics.scorers import get_threshold_objective, is_label_cost
from harness.planning.algorithms import build_estimator
from harness.planning.grids import Grid, is_parameter_key
from harness.planning.job_templates import JobTemplate, SweepConfig
from harness.planning.metric_selection import add_checked_metrics, select_metric
from harness.planning.pipelines import (
    adapt_vectorizer_input,
    add_source_step,
    select_preprocess_option,
)
from harness.planning.preprocessor_config import build_preprocessing
from harness.planning.sizes import TableSize
from harness.planning.user_code import UserCode, trace_imports
from harness.planning.versions import CORE_LIBRARIES, get_core_fingerprint_inputs

NON_SETTING_PREFIXES = (
    "dataset.name.",
    "dataset.path.",
    "dataset.test.",
    "algorithm._target_.",
    "algorithm._harness_.",
)
# The other keys of the dataset, preprocessing and split default to null.
DEFAULT_BY_KEY = {f"dataset.{key}": "auto" for key in INFERRED_KEYS}
MAX_RARE_CLASS_FRACTION = 0.2
MIN_RARE_CLASS_ROWS = 10
MAX_SEED = 2**32 - 1


@dataclass(eq=False)
class SplitData:
    """A dataset and its splits. Large ones are replaced by equal, memory-mapped copies."""

    key: str
    dataset: Dataset
    splits: Splits

    @cached_property
    def sizes(self) -> TableSize:
        return TableSize.from_dataset(self.dataset)

    @cached_property
    def fingerprint_inputs(self) -> dict[str, str]:
        inputs = {"data": self.dataset.digest, "splits": self.splits.info.digest}
        if self.dataset.reference_labels is not None:
            inputs["labels"] = compute_digest(np.asarray(self.dataset.reference_labels).tolist())
        return inputs

    @cached_property
    def has_rare_class(self) -> bool:
        """Whether a class is rare, but has enough training rows to tune a threshold on."""
        assert self.dataset.y is not None
        weights = np.bincount(self.dataset.y, self.dataset.weight)
        row_counts = np.bincount(self.dataset.y[self.splits.final.train], minlength=2)
        is_rare = weights.min() <= MAX_RARE_CLASS_FRACTION * weights.sum()
        return bool(is_rare and row_counts.min() >= MIN_RARE_CLASS_ROWS)


@singledispatch
def create_spec(
    estimator: object, preprocessing: Preprocessing, threshold: float | str | None
) -> TabularSpec:
    """Return the spec of a job. `jobs.registry` registers the `estimator` types of other kinds."""
    return TabularSpec(estimator, preprocessing, threshold)


class JobFactory:
    """Creates the jobs of `sweep`. It caches what they share, so each takes under a millisecond."""

    def __init__(self, sweep: SweepConfig) -> None:
        self._sweep = sweep
        self._core_inputs = get_core_fingerprint_inputs()
        self._preprocessings: dict[str, tuple[Preprocessing, UserCode]] = {}
        self._metrics: dict[tuple[str, str, Task, str], tuple[Metric | None, UserCode]] = {}
        self._trace_imports = cache(trace_imports)

    def get_metric(
        self, template: JobTemplate, task: Task, dataset: Dataset
    ) -> tuple[Metric | None, UserCode]:
        """Return the cached result of `select_metric` for the `metric` node of `template`."""
        key = (dataset.name, dataset.digest, task, repr(template.config["metric"]))
        if key not in self._metrics:
            config, _ = resolve_config(remove_key(template.config, "algorithm"))
            self._metrics[key] = select_metric(
                config["metric"], task, dataset, self._sweep.builder, self._sweep.catalog
            )
        return self._metrics[key]

    def create_job(
        self,
        template: JobTemplate,
        task: Task,
        data: SplitData,
        grid: Grid,
        values: Mapping[str, Any],
    ) -> Job:
        """Return the job of `template` for `task` on `data`, at the point `values` of `grid`."""
        options = self._sweep.options
        algorithm = template.algorithm
        dataset = data.dataset
        config, redacted = resolve_config(_apply_parameters(template, grid, values))
        _validate_job_config(config)
        self._sweep.builder.modules.clear()
        estimator = build_estimator(
            algorithm, task, config["algorithm"], config["seed"], self._sweep.builder
        )
        estimator_code = self._trace_imports(frozenset(self._sweep.builder.modules))

        has_pipeline = bool(find_pipelines(estimator))
        is_default = template.has_default_preprocess("log_target")
        if has_pipeline and is_default and not algorithm.metadata.encoding:
            template = _set_preprocess_option(
                template, select_preprocess_option(estimator, dataset)
            )
            config, redacted = resolve_config(_apply_parameters(template, grid, values))
        preprocessing, steps_code = self._get_preprocessing(template, config, estimator, task, data)
        inputs = data.fingerprint_inputs | self._core_inputs
        inputs |= steps_code.fingerprint_inputs | estimator_code.fingerprint_inputs
        if preprocessing.encoding is not Encoding.ONEHOT:
            inputs["preprocess:encoding"] = preprocessing.encoding.value
        if has_pipeline and not preprocessing.encode:
            preprocessing = add_source_step(preprocessing, estimator, dataset)
            estimator = adapt_vectorizer_input(estimator, dataset)
            inputs["preprocess:source"] = preprocessing.key

        metric, metric_code = self.get_metric(template, task, dataset)
        metric = metric or get_default_metric(task, len(dataset.classes))
        metric = add_checked_metrics(metric, options.check, task, dataset)
        threshold = _resolve_threshold(config["threshold"], task, data, metric, estimator)
        if threshold in ("tune", "auto"):  # only then does the metric affect the model
            objective = metric if threshold == "tune" else get_threshold_objective(metric)
            inputs["threshold:metric"] = compute_digest([objective.name, objective.digest])

        # Workers read the seed from the settings, so it is resolved even from the environment.
        settings = _build_settings(redacted | {"seed": config["seed"]}, template, task, threshold)
        swept_keys = [
            key
            for key in self._sweep.swept_keys
            if key in settings or key.startswith(("dataset.", "threshold", "calibrate"))
        ]
        parameter_keys = [*template.name_keys, *(f"algorithm.{name}" for name in values)]
        parameter_keys = list(dict.fromkeys(parameter_keys))
        name_keys = [*parameter_keys, *swept_keys]
        swept_keys += [f"algorithm.{name}" for name in values if grid[name].is_swept]
        settings = label_masked_settings(settings, config, swept_keys)
        identity = compute_digest([_remove_defaults(settings), algorithm.targets[task]])

        # These values are not in the identity, and are never stored.
        private_inputs = []
        if config is not redacted:
            private_inputs += [config["algorithm"], preprocessing.key, threshold]
        if estimator_code.modules or estimator_code.packages:
            # A module that was imported before its last edit still has the old defaults.
            private_inputs.append(_get_scalar_parameters(estimator))
        fingerprint = None
        if estimator_code.is_hashable and steps_code.is_hashable:
            fingerprint = compute_digest([identity, inputs, private_inputs])

        core_versions = {name: self._core_inputs[name] for name in CORE_LIBRARIES}
        complexity = {f"algorithm.{k}": sign for k, sign in algorithm.metadata.complexity.items()}
        return Job(
            name=_format_job_name(settings, name_keys),
            dataset=dataset.name,
            algorithm=algorithm.name,
            task=task,
            config=redacted,
            settings=settings,
            swept_keys=tuple(swept_keys),
            explicit_keys=(
                *(key for key in template.axes if not is_parameter_key(key)),
                *parameter_keys,
            ),
            identity=identity,
            fingerprint=fingerprint,
            fingerprint_inputs=inputs,
            data_key=data.key,
            spec=create_spec(estimator, preprocessing, threshold),
            metric=metric,
            artifact_policy=_create_artifact_policy(options, template, task),
            selection_rule=options.recommend,
            budget_seconds=options.budget,
            grid_position=tuple(
                grid[name].values.index(value)
                for name, value in sorted(values.items())
                if value in grid[name].values
            ),
            complexity_rank=algorithm.metadata.simplicity,
            complexity_directions=complexity | {"preprocess.pca": 1},
            user_modules=metric_code.modules | steps_code.modules | estimator_code.modules,
            libraries=core_versions | steps_code.versions | estimator_code.versions,
        )

    def _get_preprocessing(
        self, template: JobTemplate, config: Tree, estimator: Any, task: Task, data: SplitData
    ) -> tuple[Preprocessing, UserCode]:
        """Return the preprocessing that the resolved `config` specifies for `estimator`."""
        column_parameters = find_column_parameters(estimator)
        encoding = template.algorithm.metadata.encoding or Encoding.DENSE
        if column_parameters.intersection(CATEGORICAL_PARAMETERS):
            encoding = Encoding.NATIVE
        arguments = (config["preprocess"], config["seed"], encoding, task)
        key = repr((arguments, data.key))
        if key not in self._preprocessings:
            self._preprocessings[key] = build_preprocessing(
                *arguments, data.dataset, data.splits.final.train, self._sweep.builder
            )
        preprocessing, code = self._preprocessings[key]
        if column_parameters:  # a target encoding of an integer column would bypass its constraint
            key = f"{preprocessing.key} no integer codes"
            preprocessing = replace(preprocessing, key=key, encodes_integer_codes=False)
        return preprocessing, code


def _apply_parameters(template: JobTemplate, grid: Grid, values: Mapping[str, Any]) -> Tree:
    """Return the unresolved config of `template` at the point `values` of `grid`."""
    config = template.config
    if template.has_default_preprocess("splines", "log_target"):
        config = set_value(config, "preprocess.encoding", "auto")  # the algorithm selects it
    node = config["algorithm"]
    for parameter, axis in grid.items():
        if axis.is_deletion:
            node = remove_key(node, parameter)
        elif parameter in values:
            node = set_value(node, parameter, values[parameter])
    return config | {"algorithm": template.algorithm.remove_superseded_default(node)}


def _validate_job_config(config: Tree) -> None:
    """Validate the top-level keys of the resolved `config`."""
    require_unmasked(remove_key(config, "dataset"))  # a cached download needs no credential
    seed = config["seed"]
    threshold = config["threshold"]
    if type(seed) is not int or not 0 <= seed <= MAX_SEED:
        message = f"seed must be an integer from 0 to {MAX_SEED}, got {seed!r}."
    elif not (
        threshold in (None, "auto", "tune") or (type(threshold) is float and 0 < threshold < 1)
    ):
        message = f"threshold must be auto, tune, null or between 0 and 1, got {threshold!r}."
    elif not isinstance(config.get("calibrate", False), bool):
        message = f"calibrate must be true or false, got {config['calibrate']!r}."
    else:
        return
    raise InputError(message, code="invalid-value")


def _set_preprocess_option(template: JobTemplate, option: str) -> JobTemplate:
    """Return `template` with the unscaled `preprocess` `option`, which is "raw" or "none"."""
    config = set_value(template.config, "preprocess", {"encode": option == "raw", "scale": None})
    return replace(template, config=config, choices={**template.choices, "preprocess": option})


def _resolve_threshold(
    threshold: float | str | None, task: Task, data: SplitData, metric: Metric, estimator: Any
) -> float | str | None:
    """Return the configured `threshold`, or None if it does not apply to the job."""
    if task is not Task.CLASSIFICATION or len(data.dataset.classes) != 2:
        return None
    if threshold == "auto":
        needs_tuning = data.has_rare_class or is_label_cost(metric)
        if not needs_tuning or has_decision_rule(estimator):
            return None
    return threshold


def _build_settings(config: Tree, template: JobTemplate, task: Task, threshold: Any) -> Tree:
    """Return the group choices of `template`, and the leaves of `config` that affect the job."""
    settings: Tree = {
        "dataset": template.dataset["name"],
        "algorithm": template.algorithm.name,
        "preprocess": template.choices["preprocess"],
        "split": template.choices["split"] if task.is_supervised else "none",
    }
    is_relevant = {
        "metric": False,
        "split": task.is_supervised,
        "threshold": threshold is not None,
        "calibrate": task is Task.CLASSIFICATION and config.get("calibrate"),
    }
    nodes = {key: node for key, node in config.items() if is_relevant.get(key, True)}
    for key, value in iter_leaves(nodes):
        if not f"{key}.".startswith(NON_SETTING_PREFIXES) and key not in template.unreferenced_keys:
            settings[key] = abbreviate_setting(value)
    if settings.get("preprocess.encoding") == "auto":  # the algorithm determines it
        del settings["preprocess.encoding"]
    steps = config["preprocess"].get("steps")
    if isinstance(steps, dict) and len(steps) > 1:
        settings["preprocess.steps"] = list(steps)  # their order matters
    return settings


def _remove_defaults(settings: Tree) -> Tree:
    """Return `settings` without the keys, other than parameters, that have their default value."""
    return {
        key: value
        for key, value in settings.items()
        if value != DEFAULT_BY_KEY.get(key) or key.startswith("algorithm.")
    }


def _get_scalar_parameters(estimator: Any) -> Tree:
    parameters = estimator.get_params()
    return {key: value for key, value in parameters.items() if isinstance(value, int | float | str)}


def _format_job_name(settings: Tree, keys: list[str]) -> str:
    assignments = [
        format_assignment(key.removeprefix("algorithm."), settings[key])
        for key in keys
        if key in settings and key not in ("dataset", "algorithm")
    ]
    return " ".join([settings["dataset"], settings["algorithm"], *assignments])


def _create_artifact_policy(
    options: SweepOptions, template: JobTemplate, task: Task
) -> ArtifactPolicy:
    is_outer_fold = isinstance(template.split.get("outer_fold"), int)  # only its scores are used
    stores_model = options.artifacts in ("auto", "all") and not is_outer_fold
    return ArtifactPolicy(
        plots=options.plots if stores_model else (),
        stores_model=stores_model,
        is_compact=options.artifacts == "auto",
        rank=ModelRank.CANDIDATE,
        retains_fit=bool(options.budget) and task.is_supervised,
    )
