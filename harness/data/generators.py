"""Synthetic data sets that scikit-learn lacks. Stored configs refer to these function names."""

from collections.abc import Sequence

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import minmax_scale
from sklearn.utils import Bunch


def _build_univariate_data(x: np.ndarray, y: np.ndarray) -> Bunch:
    return Bunch(data=x[:, np.newaxis], target=y, feature_names=["x"])


def uniform(n_samples: int, n_features: int, random_state: int) -> np.ndarray:
    """Draw `n_samples` points uniformly from the unit cube of `n_features` dimensions."""
    return np.random.RandomState(random_state).rand(n_samples, n_features)


def noise(n_samples: int, n_features: int, random_state: int) -> np.ndarray:
    """Draw `n_samples` rows of `n_features` independent standard normal features."""
    return np.random.RandomState(random_state).randn(n_samples, n_features)


def random_labels(n_samples: int, n_features: int, n_classes: int, random_state: int) -> Bunch:
    """Draw normal features, and labels of `n_classes` balanced classes independently of them."""
    random = np.random.RandomState(random_state)
    features = random.randn(n_samples, n_features)
    return Bunch(data=features, target=random.permutation(n_samples) % n_classes)


def noisy_line(n_samples: int, slope: float, noise: float, random_state: int) -> Bunch:
    """Generate y = `slope` * x for evenly spaced x in [0, 8], with normal errors of SD `noise`."""
    x = np.linspace(0, 8, n_samples)
    # The published example that this reproduces uses the second half of its draws.
    errors = np.random.RandomState(random_state).normal(0, noise, 2 * n_samples)[n_samples:]
    return _build_univariate_data(x, slope * x + errors)


def quadratic(n_samples: int, curvature: float, noise: float, random_state: int) -> Bunch:
    """Generate y = `curvature` * x^2 + 20 for x in [0, 20], with normal errors of SD `noise`."""
    x = np.linspace(0, 20, n_samples)
    errors = np.random.RandomState(random_state).normal(0, noise, n_samples)
    return _build_univariate_data(x, curvature * x**2 + 20 + errors)


def uniform_line(n_samples: int, intercept: float, slope: float, random_state: int) -> Bunch:
    """Generate y = `intercept` + `slope` * x, with both x and the errors uniform on [0, 1]."""
    x, errors = np.random.RandomState(random_state).rand(2, n_samples)
    return _build_univariate_data(x, intercept + slope * x + errors)


def scaled_blobs(
    n_samples: int, centers: int | Sequence[Sequence[float]], cluster_std: float, random_state: int
) -> Bunch:
    """Draw two-dimensional Gaussian blobs around `centers`, and scale them to [-1, 1]."""
    features, labels = datasets.make_blobs(
        n_samples, centers=centers, cluster_std=cluster_std, random_state=random_state
    )
    return Bunch(data=minmax_scale(features, (-1, 1)), target=labels)


def signal_in_noise(n_samples: int, n_noise: int, separation: float, random_state: int) -> Bunch:
    """Draw two classes that differ by `separation` in two features, and `n_noise` noise features.

    The two informative features do not depend on `n_noise`.
    """
    random = np.random.RandomState(random_state)
    labels = random.permutation(n_samples) % 2
    features = random.randn(2 + n_noise, n_samples).T
    features[:, :2] += separation * (labels[:, np.newaxis] - 0.5)
    names = ["signal0", "signal1", *(f"noise{column}" for column in range(n_noise))]
    return Bunch(data=features, target=labels, feature_names=names)
