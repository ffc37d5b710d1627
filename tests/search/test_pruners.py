"""The pruning rule of a race, on simulated predictions."""

import numpy as np
import pandas as pd
import pytest

from harness.core.predictions import Predictions
from harness.data import load_dataset, make_splits
from harness.metrics.registry import METRICS
from harness.search.pruners import compute_jackknife_scores, should_prune

RMSE = METRICS["rmse"].metric


def measure_prune_rate(noise, row_count, repeat_count=60):
    """Return how often errors of size `noise` are pruned after one fold, against size 1."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "y": rng.normal(size=row_count)})
    dataset = load_dataset({"target": "y"}, frame)
    splits = make_splits(dataset, {"method": "cv"})
    held_out = splits.folds[0].held_out

    def simulate_scores(std):
        values = dataset.y[held_out] + rng.normal(0, std, len(held_out))
        return compute_jackknife_scores(RMSE, dataset, Predictions(held_out, values))[None]

    decisions = [
        should_prune(simulate_scores(noise), simulate_scores(1), RMSE, splits.info, False)
        for _ in range(repeat_count)
    ]
    return np.mean(decisions)


@pytest.mark.parametrize("row_count", [100, 1000])
def test_better_job_is_rarely_pruned(row_count):
    assert measure_prune_rate(0.85, row_count) <= 0.05


def test_clear_loser_is_pruned():
    assert measure_prune_rate(2, 1000) >= 0.95


def test_more_rows_detect_smaller_difference():
    assert measure_prune_rate(1.1, 100) < 0.4
    assert measure_prune_rate(1.1, 10_000) > 0.9


def test_few_agreeing_rows_prune_nothing():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 150), "y": ["a", "b"] * 75})
    dataset = load_dataset({"target": "y"}, frame)
    splits = make_splits(dataset, {"method": "cv"})
    accuracy = METRICS["accuracy"].metric
    rows = splits.folds[0].held_out
    perfect = compute_jackknife_scores(accuracy, dataset, Predictions(rows, dataset.y[rows]))[None]
    assert not should_prune(perfect, perfect, accuracy, splits.info, False)
