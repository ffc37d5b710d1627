import pytest

from harness.analysis import analyze_runs
from harness.analysis.conclusions import AnswerKind, classify_answer
from harness.core.dataset import Finding
from tests.support.runs import make_run

AUTOMATIC_STEP = Finding("missing-code", "wine", "-999 counts as missing.", undo=("a=b",))


def make_model(score, test, margin=0.05, metric="accuracy", **fields):
    metadata = {"intervals": {metric: [test - margin, test + margin]}}
    return make_run(score=score, test=test, metric=metric, metadata=metadata, **fields)


def make_dummy(score, metric="accuracy"):
    return make_run("dummy", score, test=score, metric=metric)


@pytest.mark.parametrize(
    ("runs", "expected_kind", "expected_codes"),
    [
        ([make_model(0.9, 0.88), make_dummy(0.5)], AnswerKind.USE, []),
        ([make_model(0.9, 0.88, findings=(AUTOMATIC_STEP,))], AnswerKind.USE, []),
        ([make_model(0.9, 0.7, margin=0.25)], AnswerKind.USE, []),
        ([make_model(0.9, 0.7)], AnswerKind.DOUBTFUL, ["test-below-validation"]),
        ([make_model(0.7, 0.9)], AnswerKind.USE, []),
        (
            [make_model(1, 2, metric="rmse", lower_is_better=("rmse",))],
            AnswerKind.DOUBTFUL,
            ["test-below-validation"],
        ),
        (
            [make_model(-1, -1, metric="r2"), make_dummy(-9, "r2")],
            AnswerKind.DOUBTFUL,
            ["no-better-than-mean"],
        ),
        ([make_model(0.3, -0.1, 0.5, "r2")], AnswerKind.DOUBTFUL, ["no-better-than-mean"]),
        ([make_model(0.5, 0.5), make_dummy(0.5)], AnswerKind.GUESSING, ["no-better-than-dummy"]),
        ([make_dummy(0.5)], AnswerKind.GUESSING, []),
    ],
)
def test_conclusion_kind_and_caveats(runs, expected_kind, expected_codes):
    analysis = analyze_runs(runs)

    conclusion = classify_answer(analysis.rankings[0], analysis)

    assert conclusion.kind == expected_kind
    assert [finding.code for finding in conclusion.caveats] == expected_codes
