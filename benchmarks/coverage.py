"""Measure how often the 95% intervals cover the true score, and the ties include the best job.

python -m benchmarks.coverage [--repeats N]
"""

import argparse
import math
from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from harness.analysis.verdicts import count_tied
from harness.core.dataset import RanksOn, SplitInfo
from harness.core.job import Metric
from harness.metrics.confidence_intervals import compute_interval
from harness.metrics.inputs import MetricInputs

Random = np.random.Generator
RowSampler = Callable[[Random, int], tuple[np.ndarray, np.ndarray]]  # x and y
SweepSimulator = Callable[
    [Random], tuple[np.ndarray, np.ndarray]
]  # each job's fold scores, and its true score

FOLD_COUNT = 5
CLEAR_LOSS = 0.15  # a job whose true score is this far below the best is a clear loser
SPLIT_INFO = SplitInfo(RanksOn.VAL, "", 100, 0, FOLD_COUNT, 80, 20, is_exchangeable=True)


def _build_linear_sampler(draw_errors: Callable[[Random, int], np.ndarray]) -> RowSampler:
    def draw_rows(rng: Random, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        x = rng.normal(size=row_count)
        return x, 2 * x + draw_errors(rng, row_count)

    return draw_rows


def _build_autocorrelated_sampler(rho: float) -> RowSampler:
    def draw_errors(rng: Random, row_count: int) -> np.ndarray:
        return lfilter([math.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=row_count + 300))[300:]

    return _build_linear_sampler(draw_errors)


def _draw_skewed_amounts(rng: Random, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    size = rng.lognormal(4, 1.5, row_count)
    return size, size * rng.normal(1, 0.15, row_count)


def _draw_skewed_curve(rng: Random, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=row_count)
    return x, rng.lognormal(x, 0.5)


def _draw_skewed_homoscedastic(rng: Random, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.lognormal(0, 1.5, row_count)
    return x, rng.normal(x, 2)


# Each value also says whether the test set is the end of the table.
TABLES: dict[str, tuple[RowSampler, bool]] = {
    "normal errors": (
        _build_linear_sampler(lambda rng, row_count: rng.normal(size=row_count)),
        False,
    ),
    "uniform errors": (
        _build_linear_sampler(lambda rng, row_count: rng.uniform(-1, 1, row_count)),
        False,
    ),
    "autocorrelation 0.8": (_build_autocorrelated_sampler(0.8), True),
    "autocorrelation 0.95": (_build_autocorrelated_sampler(0.95), True),
    "autocorrelation 0.9, shuffled": (_build_autocorrelated_sampler(0.9), False),
    "log-normal errors": (
        _build_linear_sampler(lambda rng, row_count: rng.lognormal(size=row_count)),
        False,
    ),
    "skewed target, 15% noise": (_draw_skewed_amounts, False),
    "skewed target, curved": (_draw_skewed_curve, False),
    "skewed target, even noise": (_draw_skewed_homoscedastic, False),
}


def measure_interval_coverage(
    table: str, repeat_count: int, row_count: int = 500, has_folds: bool = True
) -> dict[str, float]:
    """Return the coverage by metric for a line fitted on 80% of `row_count` samples of `table`."""
    draw_rows, is_series = TABLES[table]
    rng = np.random.default_rng(0)
    population = np.array(draw_rows(rng, 1_000_000))
    means = population.mean(axis=1)
    covariance = np.cov(population)
    covered = {"rmse": 0, "r2": 0}
    for _ in range(repeat_count):
        x, y = draw_rows(rng, row_count)
        order = np.arange(row_count) if is_series else rng.permutation(row_count)
        train, test = map(np.sort, np.split(order, [row_count * 4 // 5]))
        slope, intercept = np.polyfit(x[train], y[train], 1)
        predictions = slope * x + intercept
        for fold in np.array_split(order[: len(train)], FOLD_COUNT) if has_folds else ():
            fold_train = np.setdiff1d(train, fold)
            predictions[fold] = np.polyval(np.polyfit(x[fold_train], y[fold_train], 1), x[fold])
        samples = [
            MetricInputs(y[part], predictions[part], is_series=is_series) for part in (test, train)
        ]
        error = np.array([-slope, 1])
        mse = error @ covariance @ error + (error @ means - intercept) ** 2
        for name, truth in ("rmse", math.sqrt(mse)), ("r2", 1 - mse / covariance[1, 1]):
            low, high = compute_interval(Metric(name), *samples) or (math.nan, math.nan)
            covered[name] += low <= truth <= high
    return {name: count / repeat_count for name, count in covered.items()}


def _build_score_simulator(means: np.ndarray) -> SweepSimulator:
    """Simulate jobs with true `means`, a fold effect common to all, and independent noise."""
    return lambda rng: (
        rng.normal(means[:, None], 0.04, (len(means), FOLD_COUNT))
        + rng.normal(0, 0.04, FOLD_COUNT),
        means,
    )


def _build_model_simulator(is_classification: bool) -> SweepSimulator:
    """Simulate 21 jobs on 150 samples: ridge, nearest neighbours, kernel ridge and the mean."""

    def draw_rows(rng: Random, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        X = rng.normal(size=(row_count, 6))
        y = rng.normal(X[:, 0] + 0.7 * X[:, 1] + np.sin(2 * X[:, 2]))
        return X, np.sign(y) if is_classification else y

    def score_models(
        X: np.ndarray, y: np.ndarray, X_test: np.ndarray, truth: np.ndarray
    ) -> np.ndarray:
        train_distances = cdist(X, X, "sqeuclidean")
        distances = cdist(X_test, X, "sqeuclidean")
        nearest = y[distances.argsort(axis=1)[:, :45]].cumsum(axis=1)
        outputs = [np.full(len(X_test), y.mean())]
        for alpha in (0.1, 1, 10, 30, 100, 300, 3000):
            weights = np.linalg.solve(X.T @ X + alpha * np.eye(6), X.T @ (y - y.mean()))
            outputs.append(X_test @ weights + y.mean())
        outputs += [nearest[:, k - 1] / k for k in (1, 3, 5, 9, 15, 25, 45)]
        for gamma in (0.03, 0.1, 0.3):
            kernel = np.exp(-gamma * train_distances)
            similarity = np.exp(-gamma * distances)
            outputs += [
                similarity @ np.linalg.solve(kernel + a * np.eye(len(y)), y) for a in (0.1, 1)
            ]
        if is_classification:
            return ((np.array(outputs) > 0) == (truth > 0)).mean(axis=1)
        return 1 - ((np.array(outputs) - truth) ** 2).mean(axis=1) / truth.var()

    def simulate_sweep(rng: Random) -> tuple[np.ndarray, np.ndarray]:
        X, y = draw_rows(rng, 150)
        folds = [np.arange(len(y)) % FOLD_COUNT == fold for fold in range(FOLD_COUNT)]
        by_fold = [score_models(X[~fold], y[~fold], X[fold], y[fold]) for fold in folds]
        return np.transpose(by_fold), score_models(X, y, *draw_rows(rng, 1500))

    return simulate_sweep


SWEEPS: dict[str, SweepSimulator] = {
    "5 all but equal jobs": _build_score_simulator(np.linspace(0, -1e-6, 5)),
    "20 all but equal jobs": _build_score_simulator(np.linspace(0, -1e-6, 20)),
    "100 all but equal jobs": _build_score_simulator(np.linspace(0, -1e-6, 100)),
    "20 jobs on a slope": _build_score_simulator(np.linspace(0, -0.3, 20)),
    "21 fitted regressors, by R2": _build_model_simulator(is_classification=False),
    "21 fitted classifiers, by accuracy": _build_model_simulator(is_classification=True),
}


def measure_tie_coverage(sweep: str, repeat_count: int) -> tuple[float, float]:
    """Return how often the ties of `sweep` include its best job, and how often a clear loser."""
    rng = np.random.default_rng(0)
    covered = []
    losers = []
    for _ in range(repeat_count):
        folds, truth = SWEEPS[sweep](rng)
        order = np.argsort(-folds.mean(axis=1), kind="stable")
        is_tied = order.argsort() < count_tied(folds[order], SPLIT_INFO)
        covered.append(is_tied[truth.argmax()])
        losers += list(is_tied[truth < truth.max() - CLEAR_LOSS])
    return float(np.mean(covered)), float(np.mean(losers)) if losers else math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeat_count = parser.parse_args().repeats
    print("| table | RMSE | R2 | RMSE, holdout | R2, holdout |\n|---|---|---|---|---|")
    for table in TABLES:
        coverages = (
            measure_interval_coverage(table, repeat_count, has_folds=folds)
            for folds in (True, False)
        )
        print(
            f"| {table} |",
            *(f"{coverage:.1%} |" for by_metric in coverages for coverage in by_metric.values()),
        )
    print("\n| sweep | truly best is tied | clear losers that are tied |\n|---|---|---|")
    for sweep in SWEEPS:
        covered, losers = measure_tie_coverage(sweep, repeat_count)
        print(f"| {sweep} | {covered:.1%} | {'' if math.isnan(losers) else f'{losers:.1%}'} |")


if __name__ == "__main__":
    main()
