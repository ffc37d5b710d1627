"""The text of the answer."""

import math
from dataclasses import replace

import pytest

from harness.api.results.comparison import Comparison
from harness.core.dataset import Finding, RanksOn
from tests.support.runs import ALL_ROWS, CV, HOLDOUT, make_axis_runs, make_run


def render_unwrapped(runs):
    return " ".join(repr(Comparison("x", runs)).split())


def test_terminal_output_ends_with_answer():
    metadata = {"intervals": {"accuracy": [0.8, 0.95]}}

    text = render_unwrapped([make_run(metadata=metadata), make_run("dummy", 0.4, test=0.4)])

    assert text.endswith(
        "Answer wine: Use knn. It has the best validation accuracy, 0.9000. Its margin over the "
        "dummy (0.4000) is 0.5000. It scores 0.8800 on the held-out test set of 100 rows "
        "(95% interval 0.8000 to 0.9500). The best job is significantly better than every other."
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"split_info": HOLDOUT}, "The same rows selected it, so the score is optimistic"),
        ({"split_info": replace(ALL_ROWS, ranks_on=RanksOn.TRAIN)}, "No recommendation."),
        ({"metric": "roc_auc"}, "wine: No model is clearly better than guessing."),
        ({"metadata": {"is_shared_fit": True}}, "~0.010"),
        ({"findings": (Finding("leak", "wine", "y is x.", ["x"]),)}, "leak: 'y' follows from 'x'"),
        ({"metric": "r2", "split_info": replace(CV, fold_val_row_count=1.8)}, "small-folds wine:"),
    ],
)
def test_report_states_caveat(fields, expected):
    assert expected in render_unwrapped(make_axis_runs("a", "x", [1, 2], [0.5, 0.51], **fields))


def test_nan_fold_does_not_imply_significance():
    def make_run_with_nan_fold(algorithm, scores):
        run = make_run(algorithm, scores, metric="roc_auc")
        return replace(run, fold_scores={"val_roc_auc": (*scores, math.nan)})

    scores = {"knn": [0.9, 0.3, 0.7, 0.4], "dummy": [0.5] * 4}

    text = render_unwrapped([make_run_with_nan_fold(*item) for item in scores.items()])

    assert "No model is clearly better than guessing." in text
    assert "no significant difference between the best and 1 other job" in text


def test_test_score_below_dummy_is_doubtful():
    text = render_unwrapped([make_run(test=0.48), make_run("dummy", 0.5, test=0.5)])

    assert "its test accuracy is 0.4800 and the dummy's 0.5000" in text
    assert "The selected model is knn, but its score is in doubt." in text
