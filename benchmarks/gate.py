"""Measures the gate's false alarms on unchanged code, and its detection of injected regressions.

    python -m benchmarks.gate --unchanged 50 --planted 20 --changes 100

Each regression is sized with plain scikit-learn on the same folds, independently of the gate.
`--changes` modifies the data instead; see `data_changes.py`.
"""

import argparse
import contextlib
import itertools
import os
import tempfile
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import datasets
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from benchmarks.data_changes import measure_data_changes

WORKER_COUNTS = (1, 2, 3, 4)
BISECTION_STEPS = 14


class NoisyEstimator(BaseEstimator):
    """A linear model whose predictions are corrupted by `noise`, reproducibly for each `salt`."""

    def __init__(self, noise: float = 0.0, salt: int = 0) -> None:
        self.noise = noise
        self.salt = salt

    def hash_rows(self, X: np.ndarray) -> np.ndarray:
        """Return a uniform number in [0, 1) for each row of `X`, independent of the other rows."""
        rows = np.ascontiguousarray(X, dtype=float).view(np.uint32)
        return np.array([np.random.default_rng([self.salt, *row]).random() for row in rows])


class NoisyClassifier(ClassifierMixin, NoisyEstimator):
    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.model_ = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        return (self.model_.predict(X) + (self.hash_rows(X) < self.noise)) % len(self.classes_)


class NoisyRegressor(RegressorMixin, NoisyEstimator):
    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.model_ = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
        self.range_ = np.ptp(y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(X) + self.noise * self.range_ * (self.hash_rows(X) - 0.5)


@dataclass(frozen=True)
class Case:
    dataset: str
    metric: str
    scorer: str  # scikit-learn's name for `metric`
    estimator_class: type[NoisyEstimator]

    def compute_score(self, noise: float, salt: int) -> float:
        X, y = getattr(datasets, f"load_{self.dataset}")(return_X_y=True)
        splitter_class = StratifiedKFold if self.estimator_class is NoisyClassifier else KFold
        cv = splitter_class(5, shuffle=True, random_state=0)
        estimator = self.estimator_class(noise, salt)
        return cross_val_score(estimator, X, y, cv=cv, scoring=self.scorer).mean()

    def find_noise(self, min_drop: float, salt: int) -> tuple[float, float]:
        """Return the least noise that causes `min_drop` default tolerances, and its exact drop."""
        clean_score = self.compute_score(0.0, salt)
        tolerance = 0.02 * abs(clean_score) if self.metric == "rmse" else 0.01
        low = 0.0
        high = 1.0
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            if clean_score - self.compute_score(middle, salt) >= min_drop * tolerance:
                high = middle
            else:
                low = middle
        return high, (clean_score - self.compute_score(high, salt)) / tolerance

    def run_check(self, noise: float, salt: int, update: bool = False) -> Any:
        X, y = getattr(datasets, f"load_{self.dataset}")(return_X_y=True, as_frame=True)
        return harness.check(
            f"name={self.dataset}_{self.metric}",
            f"metric={self.metric}",
            ["preprocess=none", "split.test_size=0"],
            data=X.assign(y=y),
            target="y",
            estimators={"model": self.estimator_class(noise, salt)},
            update=update,
            quiet=True,
        )


CASES = (
    Case("breast_cancer", "accuracy", "accuracy", NoisyClassifier),
    Case("diabetes", "r2", "r2", NoisyRegressor),
    Case("wine", "balanced_accuracy", "balanced_accuracy", NoisyClassifier),
    Case("diabetes", "rmse", "neg_root_mean_squared_error", NoisyRegressor),
)


def require_passed(result: Any) -> None:
    if not result.passed:
        raise SystemExit(repr(result))


def measure_false_alarms(check_count: int, experiment: str) -> None:
    require_passed(harness.check(f"experiment={experiment}", update=True, quiet=True))
    alarm_count = 0
    changes = [0.0]
    for worker_count in itertools.islice(itertools.cycle(WORKER_COUNTS), check_count):
        result = harness.check(
            f"experiment={experiment}", f"executor.workers={worker_count}", quiet=True
        )
        alarm_count += not result.passed
        changes += [
            abs(outcome.after.signed_score - outcome.before.signed_score)
            for outcome in result.outcomes
            if outcome.before and outcome.after
        ]
    print(
        f"False alarms: {alarm_count} of {check_count} unchanged checks of "
        f"experiment={experiment}, on {min(WORKER_COUNTS)} to {max(WORKER_COUNTS[:check_count])} "
        f"workers; the largest change was {max(changes):.3g}."
    )


def measure_detections(check_count: int, min_drop: float) -> None:
    for case in CASES[:check_count]:
        require_passed(case.run_check(0.0, 0, update=True))
    detection_count = 0
    drops = []
    for salt, case in zip(range(check_count), itertools.cycle(CASES)):
        noise, drop = case.find_noise(min_drop, salt)
        result = case.run_check(noise, salt)
        detection_count += result.exit_code == 1 and result.outcomes[0].state == "worse"
        drops.append(drop)
    print(
        f"Detected: {detection_count} of {check_count} injected drops, "
        f"of {min(drops):.2f} to {max(drops):.2f} times the tolerance."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--unchanged", type=int, default=50, help="checks of unchanged code")
    parser.add_argument("--planted", type=int, default=20, help="checks with an injected drop")
    parser.add_argument("--tolerances", type=float, default=2.0, help="the size of each drop")
    parser.add_argument("--changes", type=int, default=100, help="data changes of each kind")
    parser.add_argument("--experiment", default="ci", help="the packaged experiment of --unchanged")
    options = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        if options.unchanged > 0:
            measure_false_alarms(options.unchanged, options.experiment)
        if options.planted > 0:
            measure_detections(options.planted, options.tolerances)
        if options.changes > 0:
            measure_data_changes(options.changes)


if __name__ == "__main__":
    main()
