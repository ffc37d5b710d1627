"""Parse `algorithm` nodes, and build their estimators."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from harness.config.instantiate import ObjectBuilder
from harness.config.trees import Tree, remove_key
from harness.core.dataset import Task
from harness.core.errors import InputError
from harness.core.job import Encoding
from harness.core.options import Options, parse_options
from harness.estimators.validation import check_parameters
from harness.utils.extras import BOOSTERS, require_extra
from harness.utils.imports import inspect_parameters

METADATA_KEY = "_harness_"
# LogisticRegression accepts its regularisation strength under either name, but not under both.
LOGISTIC_ALTERNATIVES = {"C": "alpha", "alpha": "C"}
LOGISTIC_DEFAULT_C = 1.0
TASK_BY_ESTIMATOR_TYPE = {
    "classifier": Task.CLASSIFICATION,
    "regressor": Task.REGRESSION,
    "clusterer": Task.CLUSTERING,
    "density_estimator": Task.CLUSTERING,
}


class AlgorithmMetadata(Options):
    """The `_harness_` node of an algorithm."""

    model_config = ConfigDict(extra="ignore")

    simplicity: int = 100  # becomes `Job.complexity_rank`
    complexity: dict[str, int] = Field(default_factory=dict)  # +1 if larger is more complex
    functions: list[str] = Field(default_factory=list)  # parameters whose values name a function
    encoding: Encoding | None = Field(default=None, strict=False)  # unless `preprocess` is set


@dataclass(frozen=True)
class Algorithm:
    name: str
    targets: Mapping[Task, str]  # the estimator class for each supported task
    parameters: Mapping[Task, frozenset[str]]
    metadata: AlgorithmMetadata
    prototype: Any  # an estimator that is built without overrides

    def list_library_parameters(self) -> Iterable[str]:
        """Return a booster's other parameters. This imports its library, which is slow."""
        return getattr(self.prototype, "get_library_parameters", tuple)()

    def get_alternative(self, parameter: str) -> str | None:
        """Return the parameter that cannot be set together with `parameter`, if there is one."""
        if isinstance(self.prototype, LogisticRegression):
            return LOGISTIC_ALTERNATIVES.get(parameter)
        return None

    def remove_superseded_default(self, node: Tree) -> Tree:
        """Return `node` without the `C` that it inherits from `logistic`, if it sets `alpha`."""
        if self.get_alternative("C") in node and node.get("C") == LOGISTIC_DEFAULT_C:
            return remove_key(node, "C")
        return node

    def select_task(self, dataset_task: Task) -> Task | None:
        """Return the task on a dataset of `dataset_task`. Unsupervised tasks apply to any."""
        if dataset_task in self.targets:
            return dataset_task
        return next((task for task in self.targets if not task.is_supervised), None)

    def accepts_parameter(self, parameter: str, task: Task | None = None) -> bool:
        """Return whether the estimator for `task`, or for any task, has `parameter`."""
        root = re.split(r"\.|__", parameter)[0]
        tasks = [task] if task else self.targets
        return (
            any(root in self.parameters[task] for task in tasks)
            or root in self.list_library_parameters()
        )


def read_algorithm(name: str, node: Tree, builder: ObjectBuilder) -> Algorithm:
    """Validate the resolved `node` of the algorithm `name` by building its estimators."""
    target_by_task = node.get("_target_")
    if not target_by_task:
        raise InputError(
            f"The algorithm '{name}' needs a line such as `_target_: module.Class`.",
            code="missing-target",
        )
    if not isinstance(target_by_task, dict):
        target_by_task = {None: target_by_task}
    metadata = parse_options(
        AlgorithmMetadata, node.get(METADATA_KEY) or {}, f"{name}.{METADATA_KEY}."
    )
    targets = {}
    parameters = {}
    for task_name, target in target_by_task.items():
        if task_name not in (None, *Task):
            raise InputError(
                f"'{task_name}' in the _target_ of '{name}' is not a task.", code="unknown-task"
            )
        _require_libraries(name, str(target))
        estimator = builder.build(remove_key(node, METADATA_KEY) | {"_target_": target})
        if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
            raise InputError(
                f"{target} needs fit and get_params; inherit from sklearn.base.BaseEstimator.",
                code="invalid-estimator",
            )
        parameter_names = {key.partition("__")[0] for key in estimator.get_params()}
        parameter_names.update(inspect_parameters(builder.locate(target))[0])
        for task in [Task(task_name)] if task_name else _infer_tasks(estimator):
            targets[task] = target
            parameters[task] = frozenset(parameter_names)
    return Algorithm(name, targets, parameters, metadata, prototype=estimator)


def _require_libraries(name: str, target: str) -> None:
    """Reject the algorithm `name` if its class `target` needs an extra that is not installed."""
    if target.startswith("harness.estimators.keras"):
        require_extra("keras", f"algorithm={name}")
    for library in BOOSTERS:
        if target.startswith(f"harness.estimators.{library}."):
            require_extra("boosters", f"algorithm={name}", only=library)


def _infer_tasks(estimator: Any) -> list[Task]:
    if hasattr(estimator, "__sklearn_tags__"):
        estimator_type = get_tags(estimator).estimator_type
        if estimator_type in TASK_BY_ESTIMATOR_TYPE:
            return [TASK_BY_ESTIMATOR_TYPE[estimator_type]]
    if not hasattr(estimator, "predict"):
        return [Task.DECOMPOSITION]
    if hasattr(estimator, "predict_proba"):
        return [Task.CLASSIFICATION]
    return [Task.CLASSIFICATION, Task.REGRESSION]


def build_estimator(
    algorithm: Algorithm, task: Task, node: Tree, seed: int, builder: ObjectBuilder
) -> Any:
    """Build the estimator of `algorithm` for `task`, with the parameters in `node`."""
    node = remove_key(node, METADATA_KEY) | {"_target_": algorithm.targets[task]}
    for name in algorithm.metadata.functions:
        if isinstance(node.get(name), str):
            node[name] = {"_object_": node[name]}
    return build_seeded_estimator(node, seed, builder)


def build_seeded_estimator(node: Tree, seed: int, builder: ObjectBuilder) -> Any:
    """Build and validate the estimator in `node`, with `seed` for each unset `random_state`."""
    estimator = builder.build(node)
    if not hasattr(estimator, "get_params"):
        raise InputError(
            f"{node.get('_target_')} must inherit from sklearn.base.BaseEstimator.",
            code="invalid-estimator",
        )
    seeds = {
        key: seed
        for key, value in estimator.get_params().items()
        if (key == "random_state" and node.get(key) is None)
        or (key.endswith("__random_state") and value is None)
    }
    if seeds:
        estimator.set_params(**seeds)
    try:
        check_parameters(estimator)
    except (ValueError, TypeError) as error:
        raise InputError(str(error), code="invalid-parameter") from None
    return estimator
