"""Make the early stopping of scikit-learn's estimators respect groups and time."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from harness.estimators.inner_folds import InnerCV

# Their estimators take no `cv`: `fit` draws its validation rows with `train_test_split`.
EARLY_STOPPING_MODULES = (
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting",
    "sklearn.neural_network._multilayer_perceptron",
)


@contextmanager
def route_validation_split(cv: InnerCV) -> Iterator[None]:
    """Within the block, `cv` selects the validation rows of estimators fitted on its rows."""
    row_count = len(cv.structure.strata)

    def split_arrays(*arrays: Any, test_size: float, stratify: Any, **options: Any) -> list[Any]:
        if arrays[0].shape[0] != row_count:  # a meta-estimator has subsampled the rows
            return train_test_split(*arrays, test_size=test_size, stratify=stratify, **options)
        fraction = test_size if test_size < 1 else test_size / row_count
        fold = cv.split_holdout(fraction, is_classification=stratify is not None)
        return [_safe_indexing(array, indices) for array in arrays for indices in fold]

    with ExitStack() as stack:
        if not cv.structure.is_exchangeable:
            for module in map(importlib.import_module, EARLY_STOPPING_MODULES):
                stack.callback(vars(module).update, train_test_split=train_test_split)
                vars(module).update(train_test_split=split_arrays)
        yield
