"""The HTML sections about the recommended model, against scikit-learn and a known signal."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import harness
from harness.api.results.comparison import Comparison
from harness.inspection.explanation import Explanation
from harness.reporting.blocks import LineChart, Section
from harness.reporting.sections.performance import build_performance_section
from tests.support.runs import make_run

pytestmark = pytest.mark.slow

ROW_COUNT = 1200


@pytest.fixture(scope="module")
def table():
    """`y` depends on `up`, `down` and `plan`, and is noisier where `site` is "wild"."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=["up", "down", "noise"])
    table["plan"] = rng.choice(["gold", "<b>tin", "mid"], ROW_COUNT)
    table["site"] = rng.choice(["calm", "wild"], ROW_COUNT, p=[0.8, 0.2])
    signal = 3 * table.up - 2 * table.down + table.plan.map({"gold": 2, "<b>tin": -2, "mid": 0})
    noise = rng.normal(size=ROW_COUNT) * np.where(table.site == "wild", 4, 1)
    return table.assign(y=signal + noise)


def extract_text(result):
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", result.html())
    assert "<b>tin" not in page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_regression_explanation_matches_sklearn(project, table):
    features = table.drop(columns="y")
    result = harness.run("algorithm=ridge", "plots=none", data=table, target="y")
    (run,) = result.runs
    explanation = result._artifacts.explanations[run.run_id]

    assert run.metadata.top_features == {
        "up": "higher values raise y",
        "down": "higher values lower y",
        "plan": "'gold' raises y, '<b>tin' lowers it",
    }
    assert "up (higher values raise y)" in " ".join(result.render().split())

    expected = permutation_importance(
        result.model, features, table.y, scoring="neg_mean_squared_error", random_state=0
    ).importances_mean
    importances = {
        effect.column: explanation.get_relative_importance(effect) for effect in explanation.effects
    }
    expected_importances = dict(zip(features, expected / expected.sum(), strict=True))
    assert importances == pytest.approx(expected_importances, abs=0.06)

    effect = explanation.effects[0]
    grid = {"up": effect.positions}
    expected_curve = partial_dependence(result.model, features, ["up"], custom_values=grid)
    assert np.diff(effect.outputs["y"]) == pytest.approx(np.diff(expected_curve["average"][0]))

    assert [segment.name for segment in explanation.segments] == ["site=wild"]
    assert f"It is off by {run.metrics['test_mae']:.3g} on average" in extract_text(result)
    assert Explanation.from_json(explanation.to_json()[:-9]) is None


def test_report_uses_configured_positive_class(project, table):
    table = table.assign(y=np.where(table.y > 2, "away", "stay"))  # "away" sorts first
    overrides = ("algorithm=logistic,tree", "dataset.positive=away", "plots=none")
    result = harness.run(*overrides, data=table, target="y")
    (ranking,) = result.analysis.rankings
    run = ranking.recommended.run
    predictions = result._artifacts.out_of_fold[run.run_id]
    y_true = predictions.y == 0
    scores = predictions.scores[:, 0]
    blocks = build_performance_section(ranking, result._artifacts).blocks

    assert run.metadata.top_features["up"] == "higher values raise the probability of 'away'"
    assert f"It finds {run.metrics['test_recall']:.0%} of the 'away' rows" in extract_text(result)

    roc = next(block for block in blocks if isinstance(block, LineChart))
    area = np.trapezoid(roc.series[0].y, roc.series[0].x)
    assert [series.name for series in roc.series] == ["logistic", "tree", "guessing"]
    assert area == pytest.approx(roc_auc_score(y_true, scores), abs=0.002)

    (thresholds,) = next(block for block in blocks if isinstance(block, Section)).blocks
    recall = recall_score(y_true, scores >= 0.3)
    precision = precision_score(y_true, scores >= 0.3)
    assert thresholds.rows[2][:2] == ["0.3", f"{recall:.0%} / {precision:.0%}"]


@pytest.mark.parametrize(
    ("overrides", "target", "expected_phrases", "absent_phrase"),
    [
        (
            "algorithm=svm",
            "plan",
            ["Which of 3 classes plan is", "By class", "point to"],
            "Calibration",
        ),
        ("algorithm=kmeans", None, ["groups of similar rows", "cluster 0", "Importance"], "ROC"),
        (
            "algorithm=ridge artifacts=none",
            "y",
            ["It is off by", "Error quantiles"],
            "What drives it",
        ),
        ("algorithm=ridge split=none", "y", ["No recommendation", "The data"], "Error quantiles"),
    ],
)
def test_report_includes_only_applicable_sections(
    project, table, overrides, target, expected_phrases, absent_phrase
):
    result = harness.run(*overrides.split(), "plots=none", data=table[:400], target=target)

    text = extract_text(result)

    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert absent_phrase not in text
    assert not re.search(r"\b(nan|None)\b", text)


def test_noise_model_report_tolerates_corrupt_artifacts(project, table):
    table = table.assign(y=np.random.default_rng(1).normal(size=len(table)))
    (run,) = harness.run("algorithm=knn", "plots=none", data=table, target="y").runs
    assert run.metadata.top_features == {}

    for path in project.directory.glob(f"mlruns/artifacts/*/{run.run_id}/artifacts/*.*"):
        path.write_bytes(path.read_bytes()[:40])

    assert "It is off by" in extract_text(harness.compare())


@pytest.mark.parametrize(("sweep_metric", "has_hint"), [("accuracy", False), ("mcc", True)])
def test_other_metric_explains_missing_importance(sweep_metric, has_hint):
    runs = [replace(run, metric=sweep_metric) for run in (make_run("a", 0.9), make_run("b", 0.8))]

    text = extract_text(Comparison("x", runs, metric="accuracy"))

    assert ("repeat it with metric=accuracy" in text) == has_hint
