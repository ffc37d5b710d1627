import numpy as np
import pandas as pd
import pytest

from harness.core.errors import InputError
from harness.planning.sizes import TableSize
from tests.support.jobs import make_plan

SLOW_ALGORITHMS = {"svm", "random_forest", "gradient_boosting"}
SIZE = TableSize(rows=100, columns=5, classes=30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "column_count", "class_count", "expected_skipped"),
    [
        (400, 10, 20, set()),
        (2000, 10, 500, SLOW_ALGORITHMS),
        (300, 10, 100, {"svm", "gradient_boosting"}),
        (200, 300, 20, {"gradient_boosting"}),
        (200, 300, 2, set()),
    ],
)
def test_auto_limits_product_of_dimensions(row_count, column_count, class_count, expected_skipped):
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    table = pd.DataFrame(values).add_prefix("x")
    table["y"] = [f"c{row % class_count}" for row in range(row_count)]

    jobs = make_plan("split=holdout", "split.test_size=0.34", data=table, target="y").jobs

    assert SLOW_ALGORITHMS - {job.algorithm for job in jobs} == expected_skipped


def test_find_exceeded_limit_describes_product():
    assert SIZE.find_exceeded_limit({"rows": 100, "rows x classes": 2e3}) == "2,000 rows x classes"


def test_find_exceeded_limit_unknown_factor_raises():
    with pytest.raises(InputError, match="'cells: 5'") as error:
        SIZE.find_exceeded_limit({"cells": 5})

    assert error.value.code == "invalid-size-limit"
