"""Build objects from `_target_` nodes, and convert Python objects to such nodes."""

import inspect
import sys
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from harness.config.compose import escape_interpolations
from harness.config.trees import Tree
from harness.core.errors import InputError, suggest_choice
from harness.estimators.validation import OUTPUT_CONFIG
from harness.utils.imports import import_object

MAX_ARRAY_SIZE = 10_000  # of an array whose values are written to the config
OUTPUT_KEY = "_output_"  # holds the `set_output` config, which is not a constructor parameter


@dataclass
class ObjectBuilder:
    """Builds objects, and records in `modules` the modules that define them."""

    unimportable_objects: dict[str, Any] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)

    def locate(self, name: Any) -> Any:
        """Return the object with the dotted `name`."""
        if isinstance(name, str) and name in self.unimportable_objects:
            self.modules.add("__main__")
            return self.unimportable_objects[name]
        value = import_object(name)
        module = name.replace(":", ".")
        while module and module not in sys.modules:
            module = module.rpartition(".")[0]
        self.modules.update(filter(None, (module, getattr(value, "__module__", None))))
        return value

    def build(self, node: Any) -> Any:
        """Instantiate `node` recursively, as `hydra.utils.instantiate` does."""
        if isinstance(node, list):
            return [self.build(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "_object_" in node:
            return self.locate(node["_object_"])
        kwargs = {key: self.build(value) for key, value in node.items()}
        if "_target_" not in kwargs:
            return kwargs
        name = kwargs.pop("_target_")
        if str(name).startswith("hydra.utils.get_"):
            return self.locate(kwargs.get("path"))
        target = self.locate(name)
        args = kwargs.pop("_args_", ())
        kwargs.pop("_convert_", None)
        if kwargs.pop("_partial_", False):
            return partial(target, *args, **kwargs)
        output_config = kwargs.pop(OUTPUT_KEY, None)
        instance = _call_target(name, target, args, kwargs)
        if output_config:
            setattr(instance, OUTPUT_CONFIG, output_config)
        return instance

    def to_config(self, value: Any) -> Any:
        """Return the node from which `build` creates an object equal to `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return escape_interpolations(value)
        if type(value) is list:
            return [self.to_config(item) for item in value]
        if type(value) is dict:
            return {self.to_config(key): self.to_config(item) for key, item in value.items()}
        if type(value) is tuple:
            return {"_target_": "builtins.tuple", "_args_": [self.to_config(list(value))]}
        if type(value) is range:
            return {"_target_": "builtins.range", "_args_": [value.start, value.stop, value.step]}
        is_numeric_array = type(value) is np.ndarray and value.dtype.kind in "biuf"
        if is_numeric_array and value.size <= MAX_ARRAY_SIZE:
            return {"_target_": "numpy.array", "_args_": [value.tolist(), value.dtype.name]}
        return self._convert_instance(value)

    def _convert_instance(self, instance: Any) -> Tree:
        parameters = _get_constructor_parameters(instance)
        if parameters is None:
            return {"_object_": self._register_name(instance)}
        node = {"_target_": self._register_name(instance.__class__)}
        for key, value in parameters.items():
            default = _get_defaults(instance.__class__).get(key)
            if repr(value) == repr(default):
                continue
            if isinstance(default, tuple) and isinstance(value, tuple):
                value = list(value)  # `_call_target` converts it back
            node[key] = self.to_config(value)
        if output_config := getattr(instance, OUTPUT_CONFIG, None):
            return {**node, OUTPUT_KEY: dict(output_config)}
        return node

    def _register_name(self, value: Any) -> str:
        """Return a name for which `locate` returns `value`."""
        definition = value if hasattr(value, "__qualname__") else type(value)
        name = f"{definition.__module__}.{definition.__qualname__}"
        imported = getattr(sys.modules.get(definition.__module__), definition.__qualname__, None)
        if definition.__module__ == "__main__" or imported is not value:
            while self.unimportable_objects.setdefault(name, value) is not value:
                name += "_"
        return name


def _get_constructor_parameters(instance: Any) -> Tree | None:
    """Return the parameters of `instance` if it is an estimator or a scikit-learn splitter."""
    instance_class: Any = type(instance)
    if instance_class.__name__ == "FrozenEstimator":
        raise InputError(
            "FrozenEstimator is not supported, because each job refits its estimators.",
            code="frozen-estimator",
        )
    if hasattr(instance_class, "get_params"):
        return instance.get_params(deep=False)
    is_splitter = instance_class.__module__.startswith("sklearn.model_selection.")
    if is_splitter and all(hasattr(instance, name) for name in _get_defaults(instance_class)):
        return {name: getattr(instance, name) for name in _get_defaults(instance_class)}
    return None


def _call_target(name: str, target: Any, args: Any, kwargs: Tree) -> Any:
    """Call `target`, and pass the `step__parameter` keys of `kwargs` to its `set_params`."""
    defaults = _get_defaults(target)
    nested_parameters = {key: kwargs.pop(key) for key in list(kwargs) if "__" in key.strip("_")}
    for key, value in kwargs.items():
        if isinstance(value, list) and isinstance(defaults.get(key), tuple):
            kwargs[key] = tuple(value)  # YAML has no tuples
    try:
        instance = target(*args, **kwargs)
        if nested_parameters:
            return instance.set_params(**nested_parameters)
        return instance
    except Exception as error:
        unknown_keys = [key for key in kwargs if key not in defaults]
        if unknown_keys and isinstance(error, TypeError):
            hint = suggest_choice(unknown_keys[0], defaults)
            raise InputError(
                f"{name} has no parameter '{unknown_keys[0]}'. {hint}", code="unknown-parameter"
            ) from None
        raise InputError(
            f"Cannot build {name}: {type(error).__name__}: {error}", code="instantiation-failed"
        ) from None


@cache
def _get_defaults(target: Any) -> dict[str, Any]:
    try:
        parameters = inspect.signature(target).parameters
    except TypeError, ValueError:  # some built-ins have no signature
        return {}
    return {name: parameter.default for name, parameter in parameters.items()}
