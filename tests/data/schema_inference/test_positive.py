import numpy as np
import pytest

from harness.data.schema_inference.positive import infer_positive_class


@pytest.mark.parametrize(
    ("positive", "other"),
    [
        ("malignant", "benign"),
        ("Churned", "Active"),
        ("fraud", "not fraud"),
        ("FRAUD", "NonFraud"),
        ("Attrited Customer", "Existing Customer"),
        ("tested_positive", "tested_negative"),
        ("recurrence-events", "no-recurrence-events"),
        ("pneumonia", "normal"),
        ("yes", "no"),
        ("fire", "not fire"),
        ("Rain", "NoRain"),
        ("smoker", "nonsmoker"),
        ("stroke", "no_event"),
        ("no-show", "show"),
    ],
)
@pytest.mark.parametrize("positive_count", [1, 9])
def test_event_is_positive_at_any_frequency(positive, other, positive_count):
    labels = sorted([positive, other])
    y = np.where(np.arange(10) < positive_count, labels.index(positive), labels.index(other))

    assert labels[infer_positive_class(labels, y)] == positive


@pytest.mark.parametrize("labels", [["cat", "dog"], ["died", "survived"], ["1", "2"]])
@pytest.mark.parametrize(("y", "expected_index"), [([0, 1, 1], 0), ([0, 0, 1], 1)])
def test_rarer_class_is_positive_by_default(labels, y, expected_index):
    assert infer_positive_class(labels, np.array(y)) == expected_index
