"""Rewrite the parameters that refer to the user's labels and columns for one training set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

from harness.estimators.column_parameters import COLUMN_PARAMETERS, refers_to_columns
from harness.estimators.composition import iter_input_estimators
from harness.fitting.column_layout import ColumnLayout
from harness.metrics.scorers import is_scorer, translate_scorer_labels

SEARCH_SPACE_PARAMETERS = ("param_grid", "param_distributions")
CLASS_WEIGHT_SUFFIXES = ("class_weight", "class_weights")
PER_CLASS_PARAMETERS = ("priors", "class_prior", "class_weights")
LABEL_PARAMETERS = ("pos_label", "outlier_label")
BINARY_DECOMPOSITIONS = (OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier)
YAML_BOOLEAN_WORDS = {"true": ("yes", "on"), "false": ("no", "off")}

# From a parameter's key and value, and the estimators that hold it (outermost first), to its value.
type Translator = Callable[[str, Any, Sequence[Any]], Any]


def translate_parameters(estimator: Any, translator: Translator) -> None:
    """Apply `translator` in place to each parameter of `estimator`, also in search spaces."""
    parameters = estimator.get_params()

    def translate(key: str, value: Any) -> Any:
        *path, name = key.split("__")
        if name in SEARCH_SPACE_PARAMETERS:
            return translate_space(key.removesuffix(name) + "estimator__", value)
        holders = [parameters.get("__".join(path[: depth + 1])) for depth in range(len(path))]
        return translator(key, value, [estimator, *holders])

    def translate_space(prefix: str, space: Any) -> Any:
        if not isinstance(space, Mapping):
            return [translate_space(prefix, subspace) for subspace in space]
        return {
            key: [translate(prefix + key, value) for value in values]
            if isinstance(values, list | tuple)
            else values
            for key, values in space.items()
        }

    for key, value in parameters.items():
        if value is not None and (translated := translate(key, value)) is not value:
            estimator.set_params(**{key: translated})


def build_column_translator(estimator: Any, layout: ColumnLayout) -> Translator:
    """Build the translator of the parameters of `estimator` that refer to columns of `layout`."""

    def translate(key: str, value: Any, holders: Sequence[Any]) -> Any:
        name = key.rpartition("__")[2]
        if not refers_to_columns(name, value):
            return value
        # After a pipeline's own transformers, a column is one of their outputs.
        if key.removesuffix(name) not in dict(iter_input_estimators(estimator)):
            return value
        return layout.translate(holders[-1], name, value)

    return translate


@dataclass(frozen=True)
class LabelTranslator:
    """Replaces the user's labels in a parameter by the class indices that an estimator sees."""

    classes: tuple[Any, ...]  # the labels of the data set, sorted
    class_indices: list[int]  # the estimator's class i is `classes[class_indices[i]]`

    def __call__(self, key: str, value: Any, holders: Sequence[Any]) -> Any:
        name = key.rpartition("__")[2]
        if len(self.classes) > 2 and any(
            isinstance(h, BINARY_DECOMPOSITIONS) for h in holders[:-1]
        ):
            return value  # it refers to the classes 0 and 1 of a binary subproblem
        if is_scorer(value):
            return translate_scorer_labels(value, self._encode_if_label)
        if isinstance(value, Mapping):
            return self._translate_mapping(name, value, is_nested=len(holders) > 1)
        if name in PER_CLASS_PARAMETERS and np.shape(value) == (len(self.classes),):
            return [value[index] for index in self.class_indices]
        is_constant = name == "constant" and isinstance(holders[-1], DummyClassifier)
        if is_constant or name in LABEL_PARAMETERS:
            return self._encode_if_label(value)
        return value

    def _translate_mapping(self, name: str, mapping: Mapping[Any, Any], is_nested: bool) -> Any:
        is_weight = name.endswith(CLASS_WEIGHT_SUFFIXES)
        if not (is_weight or name == "sampling_strategy" or self._has_label_keys(name, mapping)):
            return mapping
        indices = [self._find_class(key) for key in mapping]
        # Ensembles fit their members on the indices of the sorted labels.
        if None in indices and is_nested and mapping.keys() <= set(range(len(self.classes))):
            indices = list(mapping)
        if None in indices:
            raise ValueError(
                f"{name} names the class '{list(mapping)[indices.index(None)]}', but the classes "
                f"are {list(self.classes)}."
            )
        value_by_index = dict(zip(indices, mapping.values(), strict=True))
        return {
            encoded: value_by_index.get(index, 1.0)
            for encoded, index in enumerate(self.class_indices)
            if is_weight or index in value_by_index
        }

    def _has_label_keys(self, name: str, mapping: Mapping[Any, Any]) -> bool:
        """Return whether `mapping`, of an unfamiliar parameter `name`, is keyed by class."""
        if name in COLUMN_PARAMETERS or not mapping or not mapping.keys() <= set(self.classes):
            return False
        return len(mapping) == len(self.classes) or isinstance(self.classes[0], str)

    def _encode_if_label(self, value: Any) -> Any:
        index = self._find_class(value)
        return self.class_indices.index(index) if index in self.class_indices else value

    def _find_class(self, label: Any) -> int | None:
        """Return the index of `label` in `classes`, also if YAML has changed its type."""
        if label in self.classes:
            return self.classes.index(label)
        text = str(label).casefold()
        for index, candidate in enumerate(self.classes):
            if str(candidate).casefold() in (text, *YAML_BOOLEAN_WORDS.get(text, ())):
                return index
        return None
