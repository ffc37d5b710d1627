"""The private attributes of scikit-learn that shared fits use.

On any other minor version, the shared fits that need them are disabled.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import joblib
import numpy as np
import sklearn

from harness.fitting.cache import FIT_CACHE

IS_SUPPORTED_VERSION = sklearn.__version__.startswith("1.10.")


@contextmanager
def _patch_method(instance: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Within the block, replace the method `name` of `instance`. Its class is unchanged."""
    setattr(instance, name, replacement)
    try:
        yield
    finally:
        delattr(instance, name)


def reuse_bins(booster: Any) -> AbstractContextManager[None]:
    """Let the fit of a histogram `booster` reuse the bins of an earlier fit on the same rows."""
    original = booster._bin_data

    def bin_data(X: np.ndarray, sample_weight: Any, is_training_data: bool) -> np.ndarray:
        if not is_training_data:
            return original(X, sample_weight, is_training_data)
        booster._bin_mapper, binned = FIT_CACHE.histogram_bins.get_or_build(
            joblib.hash((X, sample_weight, vars(booster._bin_mapper))),
            lambda: (booster._bin_mapper, original(X, sample_weight, is_training_data)),
        )
        return binned

    return _patch_method(booster, "_bin_data", bin_data)


@contextmanager
def capture_raw_predictions(booster: Any, sizes: Sequence[int]) -> Iterator[dict[int, np.ndarray]]:
    """Collect the raw training predictions that the fit of `booster` holds at each of `sizes`."""
    raw_by_size: dict[int, np.ndarray] = {}
    original_get_loss = booster._get_loss
    iterations = itertools.count()

    def get_loss(sample_weight: Any) -> Any:
        loss = original_get_loss(sample_weight=sample_weight)
        name = "gradient" if loss.constant_hessian else "gradient_hessian"
        original = getattr(loss, name)

        def compute_gradient(*, raw_prediction: np.ndarray, **options: Any) -> Any:
            if (size := next(iterations)) in sizes:
                raw_by_size[size] = raw_prediction.copy(order="K")
            raw_by_size[sizes[-1]] = raw_prediction  # the fit adds its last trees in place
            return original(raw_prediction=raw_prediction, **options)

        stack.enter_context(_patch_method(loss, name, compute_gradient))
        return loss

    with ExitStack() as stack, _patch_method(booster, "_get_loss", get_loss):
        yield raw_by_size


def compute_raw_predictions(
    booster: Any, matrix: Any, sizes: Sequence[int]
) -> dict[int, np.ndarray]:
    """Return the raw predictions of `booster` on `matrix` at increasing `sizes`, in one pass."""
    matrix = booster._preprocess_X(matrix, reset=False)
    total = np.zeros((len(matrix), booster.n_trees_per_iteration_), order="F")
    total += booster._baseline_prediction
    raw_by_size = {}
    for start, size in itertools.pairwise([0, *sizes]):
        booster._predict_iterations(matrix, booster._predictors[start:size], total, False, 1)
        raw_by_size[size] = total.copy(order="K")
    return raw_by_size


def stub_raw_predictions(booster: Any, raw_predictions: np.ndarray) -> Any:
    """Return a copy of `booster` whose output derives from `raw_predictions`, for any input."""
    stub = copy.copy(booster)
    stub._raw_predict = lambda matrix: raw_predictions.copy(order="K")
    return stub


def truncate_iterations(booster: Any, size: int) -> Any:
    """Return a copy of the histogram `booster` with its first `size` iterations."""
    model = copy.copy(booster)
    model.max_iter = size
    model._predictors = booster._predictors[:size]
    # Both start with the score before the first tree.
    model.train_score_ = booster.train_score_[: size + 1]
    model.validation_score_ = booster.validation_score_[: size + 1]
    return model


@contextmanager
def capture_epochs(network: Any, epochs: Sequence[int]) -> Iterator[dict[int, Any]]:
    """Collect copies of the MLP `network`, as a fit that ended at each of `epochs` leaves it."""
    checkpoints = {}
    name = "_update_no_improvement_count"
    original = getattr(network, name)

    def end_epoch(*arguments: Any) -> None:
        original(*arguments)
        if network.n_iter_ in epochs:
            checkpoints[network.n_iter_] = checkpoint = copy.deepcopy(network)
            delattr(checkpoint, name)
            if checkpoint.early_stopping:
                checkpoint.coefs_ = checkpoint._best_coefs
                checkpoint.intercepts_ = checkpoint._best_intercepts

    with _patch_method(network, name, end_epoch):
        yield checkpoints


def set_support_vectors(svm: Any, X: np.ndarray, gamma: float) -> None:
    """Convert `svm`, fitted on the precomputed kernel of `X` with `gamma`, to one fitted on `X`."""
    svm.support_vectors_ = X[svm.support_]
    svm._gamma = gamma
    svm.shape_fit_ = X.shape
    svm.n_features_in_ = X.shape[1]


def uses_brute_force(neighbours: Any) -> bool:
    return neighbours._fit_method == "brute"
