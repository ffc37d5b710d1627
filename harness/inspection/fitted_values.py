"""Builds `fitted_values.json`: a model's fitted parameters, under the user's names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Task
from harness.estimators.preprocessing.levels import get_min_frequency
from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import (
    compute_entropy,
    count_classes,
    describe_input_scale,
    get_feature_importances,
    get_input_names,
    get_linear_model,
    get_output_names,
    get_training_history,
    is_forest,
    is_svm_classifier,
)
from harness.inspection.subsets import find_top_indices, to_dense
from harness.utils.json_values import to_json_value

MAX_FEATURES = 50
MAX_ROWS = 20  # of outputs, components or support vectors
MAX_CLASSES = 100  # or clusters
MAX_NETWORK_WEIGHTS = 1000


def get_fitted_values(context: InspectionContext) -> dict[str, Any]:
    """Return the fitted values of `context.estimator` as JSON. `left_out` lists any omissions."""
    reader = _ValueReader(context)
    values: dict[str, Any] = {}
    sections = {
        "classes": reader.read_classes,
        "linear": reader.read_linear_model,
        "support": reader.read_support_vectors,
        "trees": reader.read_trees,
        "network": reader.read_network,
        "centres": reader.read_clusters,
        "components": reader.read_components,
    }
    for section, read_section in sections.items():
        try:
            values |= read_section()
        except Exception as error:  # A user's estimator may give these attributes other meanings.
            reader.omissions[section] = f"unreadable: {type(error).__name__}: {error}"
    if reader.omissions:
        values["left_out"] = reader.omissions
    return to_json_value(values)


@dataclass
class _ValueReader:
    """Each `read_*` method returns one section's values, or none if the section does not apply."""

    context: InspectionContext
    omissions: dict[str, str] = field(default_factory=dict)

    def read_classes(self) -> dict[str, Any]:
        dataset = self.context.dataset
        if not (dataset.classes and self.context.job.task.is_supervised):
            return {}
        counts = count_classes(dataset)
        nats = compute_entropy(counts)
        return {
            "class_counts": self._select_largest(
                "class_counts", dataset.classes, counts, MAX_CLASSES
            ),
            "class_entropy": {"nats": nats, "bits": nats / math.log(2)},
        }

    def read_linear_model(self) -> dict[str, Any]:
        model = get_linear_model(self.context)
        if model is None:
            return {}
        is_svm = is_svm_classifier(self.context.estimator)
        weight_key, intercept_key = ("w", "b") if is_svm else ("coefficients", "intercept")
        outputs = {}
        for index, name in enumerate(self._truncate("outputs", model.outputs)):
            outputs[name] = {
                weight_key: self._select_largest(weight_key, model.terms, model.weights[index]),
                intercept_key: model.intercepts[index],
            }
            if is_svm:
                outputs[name]["margin"] = 2 / (np.linalg.norm(model.weights[index]) or math.nan)
        values = {"scale": describe_input_scale(self.context)}
        if len(outputs) > 1:
            return values | {"outputs": outputs}
        if self.context.dataset.classes:
            values["towards"] = model.outputs[0]
        return values | outputs[model.outputs[0]]

    def read_support_vectors(self) -> dict[str, Any]:
        context = self.context
        if not hasattr(context.estimator, "support_vectors_"):
            return {}
        support = context.estimator.support_
        values: dict[str, Any] = {"support_vector_count": len(support)}
        is_linear = getattr(context.estimator, "kernel", None) == "linear"
        if is_linear and context.job.artifact_policy.allows_training_rows:
            rows = context.split.train[self._truncate("support_vectors", support)]
            columns = {n: context.mask_rare_values(n).take(rows) for n in context.dataset.features}
            values["support_vectors"] = self._to_records(pd.DataFrame(columns))
        return values

    def read_trees(self) -> dict[str, Any]:
        estimator = self.context.estimator
        values: dict[str, Any] = {}
        if importances := get_feature_importances(self.context):
            values["importances"] = self._select_largest(
                "importances", list(importances), np.array(list(importances.values()))
            )
        if hasattr(estimator, "tree_"):
            values |= {"depth": estimator.tree_.max_depth, "leaves": estimator.tree_.n_leaves}
        elif is_forest(estimator):
            trees = [member.tree_ for member in estimator.estimators_]
            values |= {
                "trees": len(trees),
                "mean_depth": np.mean([tree.max_depth for tree in trees]),
                "mean_leaves": np.mean([(tree.node_count + 1) // 2 for tree in trees]),
            }
        return values

    def read_network(self) -> dict[str, Any]:
        context = self.context
        history = get_training_history(context.estimator)
        values: dict[str, Any] = {"final_loss": history["loss"][-1]} if "loss" in history else {}
        layers = getattr(context.estimator, "coefs_", None)
        if layers is None:
            return values
        values["layer_sizes"] = [len(layers[0]), *(layer.shape[1] for layer in layers)]
        weight_count = sum(layer.size for layer in layers)
        if weight_count > MAX_NETWORK_WEIGHTS:
            self.omissions["weights"] = f"all {weight_count:,}; they are in the logged model"
            return values
        return values | {
            "scale": describe_input_scale(context),
            "inputs": get_input_names(context, len(layers[0])),
            "output_names": get_output_names(context, layers[-1].shape[1]),
            "weights": layers,
            "biases": getattr(context.estimator, "intercepts_", None),
        }

    def read_clusters(self) -> dict[str, Any]:
        context = self.context
        if context.job.task is not Task.CLUSTERING:
            return {}
        labels = np.asarray(context.predictions.values, dtype=int)
        centers = getattr(context.estimator, "cluster_centers_", None)
        sizes = np.bincount(labels[labels >= 0], minlength=0 if centers is None else len(centers))
        sizes = self._truncate("clusters", sizes, MAX_CLASSES)
        values: dict[str, Any] = {"cluster_sizes": sizes}
        if noise_count := (labels < 0).sum():
            values["unclustered_rows"] = noise_count
        if centers is None:
            return values
        if context.inverse_transform is None:
            values["scale"] = describe_input_scale(context)
            table = pd.DataFrame(centers[: len(sizes)], columns=context.feature_names)
        else:
            values["scale"] = "original units"
            table = context.inverse_transform(centers[: len(sizes)])
        # The center of a tiny cluster would disclose a training row.
        min_size = get_min_frequency(len(labels))
        records = zip(self._to_records(table), sizes, strict=True)
        return values | {"centres": [row if size >= min_size else None for row, size in records]}

    def read_components(self) -> dict[str, Any]:
        context = self.context
        if context.job.task is not Task.DECOMPOSITION:
            return {}
        values: dict[str, Any] = {}
        if (ratios := getattr(context.estimator, "explained_variance_ratio_", None)) is not None:
            key = "explained_variance_ratio"
            values[key] = self._truncate(key, ratios, MAX_CLASSES)
        if (components := getattr(context.estimator, "components_", None)) is not None:
            names = get_input_names(context, components.shape[1])
            count = len(self._truncate("components", range(components.shape[0])))
            values["scale"] = describe_input_scale(context)
            values["components"] = [
                self._select_largest("component weights", names, component)
                for component in to_dense(components[:count])
            ]
        return values

    def _truncate(self, key: str, items: Any, limit: int = MAX_ROWS) -> Any:
        """Return the first `limit` of `items`, and record any omission under `key`."""
        if len(items) > limit:
            self.omissions[key] = f"all but the first {limit} of {len(items):,}"
        return items[:limit]

    def _select_largest(
        self, key: str, names: Sequence[object], values: np.ndarray, limit: int = MAX_FEATURES
    ) -> dict[object, Any]:
        """Map `names` to `values`. Beyond `limit`, select the largest magnitudes, largest first."""
        if len(values) <= limit:
            return dict(zip(names, values.tolist(), strict=True))
        self.omissions[key] = f"all but the largest {limit} of {len(values):,}"
        return {names[index]: values[index] for index in find_top_indices(np.abs(values), limit)}

    def _to_records(self, table: pd.DataFrame) -> list[dict[str, Any]]:
        names = self._truncate("columns", table.columns.tolist(), MAX_FEATURES)
        rows = table.iloc[:, : len(names)].to_numpy(dtype=object)
        return [dict(zip(names, row, strict=True)) for row in rows]
