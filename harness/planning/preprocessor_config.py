"""Convert a `preprocess` node to the steps that run before the estimator."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.stats import skew

from harness.config.instantiate import ObjectBuilder
from harness.config.trees import Tree, compute_digest
from harness.core.dataset import MAX_ONE_HOT_CATEGORIES, Dataset, Role, Task
from harness.core.errors import InputError
from harness.core.job import Encoding, Preprocessing
from harness.core.options import Options, parse_options
from harness.planning.algorithms import build_seeded_estimator
from harness.planning.user_code import UserCode, trace_imports

MAX_SPLINE_KNOTS = 50
MIN_LOG_TARGET_SKEW = 1.0  # exclusive; for log_target=auto


class PreprocessOptions(Options):
    encode: bool = Field(default=True, description="true or false")
    scale: Literal["standard", "minmax"] | None = Field(
        default="standard", description="standard, minmax or null"
    )
    steps: dict[Any, Any] | list[Any] | None = Field(
        default=None, description="a mapping of transformers, each with a `_target_`"
    )
    pca: Any = None
    encoding: Annotated[Encoding, Field(strict=False)] | Literal["auto"] | None = Field(
        default=None, description=f"auto, {', '.join(Encoding)} or null"
    )
    splines: Annotated[int, Field(ge=2, le=MAX_SPLINE_KNOTS)] | Literal[0, False] | None = Field(
        default=None, description=f"a number of knots from 2 to {MAX_SPLINE_KNOTS}, or null"
    )
    log_target: bool | Literal["auto"] | None = Field(
        default=None, description="true, false or auto"
    )

    @model_validator(mode="after")
    def validate_encode(self) -> Self:
        if not self.encode and (self.splines or isinstance(self.encoding, Encoding)):
            raise InputError(
                "preprocess.splines and .encoding need preprocess.encode=true.",
                code="conflicting-options",
            )
        return self


def build_preprocessing(
    node: Tree,
    seed: int,
    preferred_encoding: Encoding,
    task: Task,
    dataset: Dataset,
    train_rows: np.ndarray,
    builder: ObjectBuilder,
) -> tuple[Preprocessing, UserCode]:
    """Build the preprocessing that `node` specifies for `task` on `dataset`.

    `encoding=auto` resolves to `preferred_encoding`, and `log_target=auto` depends on the targets
    of `train_rows`.
    """
    options = parse_options(PreprocessOptions, node, "preprocess.")
    step_nodes = options.steps or {}
    if isinstance(step_nodes, list):
        step_nodes = {f"step{index}": step for index, step in enumerate(step_nodes)}
    if options.pca is not None:
        step_nodes["pca"] = {"_target_": "sklearn.decomposition.PCA", "n_components": options.pca}
    builder.modules.clear()
    steps = tuple(
        (str(name), _build_step(name, step_node, seed, builder))
        for name, step_node in step_nodes.items()
        if step_node is not None  # null disables a step, so that a sweep can compare both
    )
    code = trace_imports(builder.modules)

    encoding = options.encoding or Encoding.ONEHOT
    if steps and encoding in (Encoding.SPARSE, Encoding.NATIVE):
        raise InputError(
            f"preprocess.steps and .pca cannot follow the {encoding} encoding.",
            code="conflicting-options",
        )
    if not isinstance(encoding, Encoding):
        encoding = Encoding.DENSE if steps else preferred_encoding
    if not (task.is_supervised and options.encode) or _equals_one_hot(encoding, dataset):
        encoding = Encoding.ONEHOT  # so that these jobs share one matrix
    log_target = task is Task.REGRESSION and _should_log_target(options, dataset, train_rows)

    other_keys = {k: v for k, v in node.items() if k not in ("encoding", "log_target")}
    digest = compute_digest([other_keys, list(step_nodes), seed if steps else None, code.digests])
    preprocessing = Preprocessing(
        key=f"{digest} {encoding} {log_target}",
        encode=options.encode,
        scale=options.scale,
        steps=steps,
        encoding=encoding,
        spline_knots=options.splines or 0,
        log_target=log_target,
    )
    return preprocessing, code


def _build_step(name: str, node: Any, seed: int, builder: ObjectBuilder) -> Any:
    if not isinstance(node, dict) or "_target_" not in node:
        raise InputError(
            f"preprocess.steps.{name} needs a `_target_: module.Class`.", code="missing-target"
        )
    transformer = build_seeded_estimator(node, seed, builder)
    if not hasattr(transformer, "transform"):
        raise InputError(
            f"preprocess.steps.{name}: {node['_target_']} has no transform method.",
            code="invalid-transformer",
        )
    return transformer


def _should_log_target(
    options: PreprocessOptions, dataset: Dataset, train_rows: np.ndarray
) -> bool:
    if not options.log_target or dataset.y is None:
        return False
    minimum = dataset.y.min()
    if options.log_target == "auto":
        return bool(minimum >= 0 and skew(dataset.y[train_rows]) > MIN_LOG_TARGET_SKEW)
    if minimum < 0:
        raise InputError(
            "preprocess.log_target=true needs a non-negative target, but the minimum of "
            f"'{dataset.target}' is {minimum:g}. With auto, such a target is left unchanged.",
            code="negative-log-target",
        )
    return True


def _equals_one_hot(encoding: Encoding, dataset: Dataset) -> bool:
    """Return whether `encoding` gives the same matrix for `dataset` as the one-hot encoding."""
    roles = {column.role for column in dataset.columns}
    if encoding is Encoding.NATIVE or Role.TEXT in roles:
        return False
    if encoding is Encoding.TREES and Role.DATE in roles:
        return False
    return all(
        len(getattr(dtype, "categories", ())) <= MAX_ONE_HOT_CATEGORIES
        for dtype in dataset.features.dtypes
    )
