import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from benchmarks.coverage import measure_interval_coverage, measure_tie_coverage
from harness.core.dataset import Task
from harness.core.job import Metric
from harness.metrics.confidence_intervals import compute_interval, compute_wilson_interval
from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import METRICS, list_task_metrics
from harness.metrics.scorers import find_metric
from harness.metrics.scoring import compute_score
from tests.support.jobs import evaluate_job

RMSE = METRICS["rmse"].metric


def make_inputs(task, group_count, rng, group_size=1):
    signal, noise = rng.normal(size=(2, group_count)).repeat(group_size, axis=1)
    groups = np.arange(group_count).repeat(group_size) if group_size > 1 else None
    if task is Task.REGRESSION:
        return MetricInputs(20 + signal + noise, 20 + signal, groups=groups)
    probability = 1 / (1 + np.exp(1 - 1.7 * signal))
    return MetricInputs(
        (signal + noise > 0.6).astype(int),
        (probability > 0.5).astype(int),
        np.c_[1 - probability, probability],
        classes=(0, 1),
        positive=1,
        groups=groups,
    )


@pytest.mark.parametrize(("success_count", "row_count"), [(36, 36), (0, 10), (81, 114)])
def test_wilson_interval_matches_scipy(success_count, row_count):
    expected = binomtest(success_count, row_count).proportion_ci(method="wilson")

    actual = compute_wilson_interval(success_count / row_count, row_count)

    assert actual == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("group_size", [1, 5])
@pytest.mark.parametrize("task", [Task.CLASSIFICATION, Task.REGRESSION])
def test_interval_covers_population_score(task, group_size):
    rng = np.random.default_rng(0)
    custom = Metric("custom", False, lambda y, predicted: np.mean(np.abs(y - predicted) > 0.5))
    population = make_inputs(task, 200_000, rng)
    samples = [make_inputs(task, 150, rng, group_size) for _ in range(100)]

    for metric in (custom, *(METRICS[name].metric for name in list_task_metrics(task))):
        true_score = compute_score(metric, population)
        low, high = np.transpose([compute_interval(metric, sample) for sample in samples])
        assert np.mean((low <= true_score) & (true_score <= high)) >= 0.87, metric.name
        assert (high - low).max() < 0.6, metric.name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "metric"),
    [
        ("autocorrelation 0.8", "rmse"),
        ("log-normal errors", "rmse"),
        ("skewed target, 15% noise", "r2"),
    ],
)
def test_interval_non_iid_errors_keeps_coverage(scenario, metric):
    assert measure_interval_coverage(scenario, 150)[metric] >= 0.9


@pytest.mark.slow
def test_interval_normal_errors_nominal_coverage():
    for coverage in measure_interval_coverage("normal errors", 300).values():
        assert 0.92 <= coverage <= 0.99


def test_interval_ignores_sorting_by_target():
    rng = np.random.default_rng(0)
    samples = [make_inputs(Task.REGRESSION, row_count, rng) for row_count in (200, 800)]
    sorted_samples = [sample.take(sample.y.argsort()) for sample in samples]

    assert compute_interval(RMSE, *sorted_samples) == pytest.approx(
        compute_interval(RMSE, *samples)
    )


def test_negated_scorer_transforms_error_interval():
    inputs = make_inputs(Task.REGRESSION, 50, np.random.default_rng(0))
    scorer = find_metric("neg_mean_squared_error", Task.REGRESSION, 0)

    low, high = compute_interval(RMSE, inputs)

    assert compute_interval(scorer, inputs) == pytest.approx((-(high**2), -(low**2)))


@pytest.mark.slow
def test_training_outlier_widens_test_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    table = pd.DataFrame({"x": x, "y": x + noise})
    clean = evaluate_job("algorithm=ridge", "artifacts=none", data=table, target="y")
    table.loc[0, "y"] += 30  # a training row

    noisy = evaluate_job("algorithm=ridge", "artifacts=none", data=table, target="y")

    assert noisy.metrics["test_rmse"] == pytest.approx(clean.metrics["test_rmse"], rel=0.1)
    assert noisy.metadata.intervals["rmse"][1] > 1.5 * clean.metadata.intervals["rmse"][1]


@pytest.mark.slow
def test_ties_equal_jobs_include_best():
    coverage, _ = measure_tie_coverage("20 all but equal jobs", 2000)

    assert coverage >= 0.95


def test_ties_unequal_jobs_exclude_losers():
    coverage, tied_loser_fraction = measure_tie_coverage("20 jobs on a slope", 300)

    assert coverage >= 0.95
    assert tied_loser_fraction < 0.15
