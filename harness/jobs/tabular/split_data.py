"""Load and split each data set of a sweep, once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from harness.config.compose import escape_interpolations
from harness.config.request import IS_ARRAY, get_test_frame_key
from harness.config.trees import Tree, compute_digest
from harness.core.dataset import Dataset, Task
from harness.core.errors import InputError
from harness.data import load_dataset, make_full_data_splits, make_splits
from harness.data.io.files import evict_large_table
from harness.data.split_options import get_split_constraints
from harness.data.splitting.splits import add_subsampled_fold
from harness.jobs.tabular.planner import get_task
from harness.metrics.scorers import find_metric
from harness.planning.job_factory import SplitData
from harness.planning.job_templates import JobTemplate, SweepConfig
from harness.planning.pipelines import find_selected_columns

_COLUMN_KEYS = ("target", "features", "drop", "keep", "groups", "time", "weight")


def load_split_data(
    config: SweepConfig, frames: Mapping[str, pd.DataFrame]
) -> dict[JobTemplate, SplitData]:
    """Return the data of each template in `config`. `frames` holds the caller's tables by name."""
    datasets: dict[str, tuple[Dataset, Tree]] = {}
    split_data: dict[tuple[str, str], SplitData] = {}
    data_by_template = {}
    for template in config.templates:
        option = template.choices["dataset"]
        source = repr(
            (template.dataset, option in frames and option, get_split_constraints(template.split))
        )
        if source not in datasets:
            datasets[source] = _load_dataset(template, config.templates, frames)
        dataset, implied_keys = datasets[source]
        # The job's config records these keys, so that the job can be repeated by itself.
        template.config["dataset"] = {**template.config["dataset"], **implied_keys}
        task = get_task(template, dataset)
        split = template.split if task is not None and task.is_supervised else None
        key = source, repr(split)
        if key not in split_data:
            splits = (
                make_full_data_splits(dataset) if split is None else make_splits(dataset, split)
            )
            if config.options.race:
                splits = add_subsampled_fold(splits, dataset)
            split_data[key] = SplitData(compute_digest(list(key)), dataset, splits)
        data_by_template[template] = split_data[key]
    if config.options.race and all(len(data.splits.folds) < 2 for data in split_data.values()):
        raise InputError(
            "A race drops jobs fold by fold, so it needs a target and folds. "
            "Use split=cv, or search=grid.",
            code="race-needs-folds",
        )
    evict_large_table()
    return data_by_template


def _load_dataset(
    template: JobTemplate, templates: Sequence[JobTemplate], frames: Mapping[str, pd.DataFrame]
) -> tuple[Dataset, Tree]:
    """Return the data set of `template`, with the `dataset` keys that `templates` imply."""
    option = template.choices["dataset"]
    frame = frames.get(option)
    load = partial(
        load_dataset,
        frame=frame,
        constraints=get_split_constraints(template.split),
        test_frame=frames.get(get_test_frame_key(option)),
    )
    implied_keys: Tree = {}
    if other_targets := _find_other_targets(template, templates, frames):
        implied_keys["drop"] = [*_get_column_list(template, "drop"), *other_targets]
    dataset = load(template.dataset | implied_keys)

    estimators = {
        t.algorithm.name: t.algorithm.prototype for t in templates if _reads_table(t, template)
    }
    selected_names = find_selected_columns(estimators.values(), dataset)
    if omitted_names := [name for name in selected_names if name not in dataset.features]:
        implied_keys["keep"] = [*_get_column_list(template, "keep"), *omitted_names]
        dataset = load(template.dataset | implied_keys)

    task = _infer_task(templates)
    if task and dataset.task.is_supervised and dataset.task != task:
        dataset = load(template.dataset | implied_keys, implied_task=task)
        if dataset.task == task:
            implied_keys["task"] = task.value
    if frame is not None and frame.attrs.get(IS_ARRAY):
        dataset = replace(dataset, is_array=True)
    return dataset, {key: escape_interpolations(value) for key, value in implied_keys.items()}


def _reads_table(template: JobTemplate, other: JobTemplate) -> bool:
    """Return whether `template` may pass the data set of `other` to its estimator unencoded."""
    is_encoded = "preprocess" in template.axes and template.config["preprocess"].get("encode", True)
    return template.dataset == other.dataset and not is_encoded


def _find_other_targets(
    template: JobTemplate, templates: Sequence[JobTemplate], frames: Mapping[str, pd.DataFrame]
) -> list[Any]:
    """Return the other targets that `templates` predict from the table of `template`.

    A column that the config of `template` names in another `dataset` key is exempt.
    """
    exempt_names = [name for key in _COLUMN_KEYS for name in _get_column_list(template, key)]
    targets: list[Any] = []
    for other in templates:
        target = other.dataset.get("target")
        if target not in (None, *exempt_names, *targets) and _has_same_table(
            template, other, frames
        ):
            targets.append(target)
    return targets


def _has_same_table(
    template: JobTemplate, other: JobTemplate, frames: Mapping[str, pd.DataFrame]
) -> bool:
    frame = frames.get(template.choices["dataset"])
    if frame is not None:
        return frame.equals(frames.get(other.choices["dataset"]))
    if template.dataset.get("path"):
        return all(template.dataset.get(key) == other.dataset.get(key) for key in ("path", "sheet"))
    return template.choices["dataset"] == other.choices["dataset"]


def _get_column_list(template: JobTemplate, key: str) -> list[Any]:
    """Return the columns that the `dataset` key `key` of `template` names."""
    value = template.dataset.get(key)
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _infer_task(templates: Sequence[JobTemplate]) -> Task | None:
    """Return the only task that the metric of `templates`, or else all their algorithms, allow."""
    tasks = {Task.CLASSIFICATION, Task.REGRESSION}
    metric = templates[0].config["metric"]
    if isinstance(metric, str) and all(
        template.config["metric"] == metric for template in templates
    ):
        tasks = {task for task in tasks if find_metric(metric, task, class_count=3)} or tasks
    if len(tasks) > 1:
        for template in templates:
            if template.portfolio_entry is None and any(
                task.is_supervised for task in template.algorithm.targets
            ):
                tasks &= template.algorithm.targets.keys()
    return tasks.pop() if len(tasks) == 1 else None
