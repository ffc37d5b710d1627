import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

from harness.metrics.inputs import MetricInputs
from harness.metrics.registry import METRICS
from harness.metrics.segments import assign_segments, find_weakest_segments, score_segments

MAE = METRICS["mae"].metric
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"city": RNG.choice(["a", "b", None], 600), "x": RNG.normal(size=600)})
Y = RNG.normal(size=600)
INPUTS = MetricInputs(Y, Y + RNG.normal(size=600) * np.where(TABLE["city"] == "b", 3, 1))


def test_segment_scores_match_sklearn():
    segments = score_segments(MAE, INPUTS, TABLE["city"])

    assert [segment.value for segment in segments] == ["a", "b", "(missing)"]
    for segment in segments:
        mask = TABLE["city"].fillna("(missing)") == segment.value
        assert segment.row_count == mask.sum()
        assert segment.score == pytest.approx(mean_absolute_error(Y[mask], INPUTS.predicted[mask]))


def test_weakest_segments_finds_noisy_category():
    assert [segment.name for segment in find_weakest_segments(MAE, INPUTS, TABLE)] == ["city=b"]


def test_assign_segments_dates_by_month():
    days = pd.Series(pd.date_range("2024-01-30", periods=3))

    assert list(assign_segments(days)) == ["2024-01", "2024-01", "2024-02"]


def test_assign_segments_pools_excess_categories():
    labels = assign_segments(pd.Series([f"id{index}" for index in range(500)]))

    assert len(labels.categories) == 51
    assert (labels == "(others)").sum() == 450
