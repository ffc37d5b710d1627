"""Turn dataset x algorithm x hyperparameter grids into MLflow runs and an answer."""

import importlib
from typing import TYPE_CHECKING, Any

from harness.core.errors import HarnessError, InputError

if TYPE_CHECKING:
    from harness.api.check import check
    from harness.api.compare import compare
    from harness.api.evaluate import evaluate
    from harness.api.export import export
    from harness.api.gc import gc
    from harness.api.history import history
    from harness.api.predict import predict
    from harness.api.run import run
    from harness.api.show import show

__all__ = [
    "HarnessError",
    "InputError",
    "check",
    "compare",
    "evaluate",
    "export",
    "gc",
    "history",
    "predict",
    "run",
    "show",
]


def __getattr__(name: str) -> Any:
    """Import a verb on first use, so that `harness --help` needs no library."""
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute '{name}'")
    return getattr(importlib.import_module(f"harness.api.{name}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__} - {"Any", "TYPE_CHECKING", "importlib"})
