import re
from dataclasses import replace

import numpy as np
import pytest

from harness.analysis import analyze_runs
from harness.core.dataset import Finding
from tests.support.finding_codes import ROOT, list_finding_codes
from tests.support.runs import FOLD_OFFSETS, HOLDOUT, list_findings, make_axis_runs, make_run

INCREASING = [0.7, 0.8, 0.9, 0.95, 1.0]
PEAKED = [0.7, 0.9, 0.899, 0.8, 0.7]


def list_overfit_values(runs):
    return [finding.value for finding in list_findings(analyze_runs(runs), "overfitting")]


def is_at_chance(runs):
    return bool(list_findings(analyze_runs(runs), "no-better-than-dummy"))


def test_every_code_is_documented():
    documented = re.findall(r"^### `([a-z-]+)`", (ROOT / "docs/findings.md").read_text(), re.M)

    assert set(documented) == list_finding_codes()


@pytest.mark.parametrize(
    ("values", "direction", "train_scores", "expected"),
    [
        ([1, 2, 3, 4, 5], 1, INCREASING, [4]),
        ([9, 7, 5, 3, 1], -1, INCREASING, [3]),
        ([1, 2, 3, None, 5], 1, INCREASING, [5]),
        ([[2], [2, 2], [8], [5, 5], [20]], 1, INCREASING, [[5, 5]]),
        ([1, 2, 3, 4, 5], 0, INCREASING, []),
        ([1, 2, 3, 4, 5], 1, PEAKED, []),  # the training score declines too
        ([1, 2, 3, 4, 5], 1, [1 - 1e-6 / n for n in range(1, 6)], []),  # "from 1.0000 to 1.0000"
    ],
)
def test_overfitting_onset_value(values, direction, train_scores, expected):
    runs = make_axis_runs("a", "x", values, PEAKED, train_scores, direction)

    assert list_overfit_values(runs) == expected


def test_overfitting_with_minimised_metric():
    losses = 1 - np.array(PEAKED)
    train_losses = [1 - score for score in INCREASING]
    runs = make_axis_runs(
        "a", "x", range(1, 6), losses, train_losses, 1, lower_is_better=("accuracy",)
    )

    (curve,) = analyze_runs(runs).rankings[0].curves

    assert curve.underfit.run == runs[0]
    assert curve.overfit.run == runs[3]


def test_overfitting_despite_outlying_fold():
    runs = make_axis_runs("a", "x", [1, 2], [0.9, [0.8, 0.8, 0.7, 0.8, -2e5]], INCREASING[:2], 1)

    assert list_overfit_values(runs) == [2]


def test_overfitting_on_holdout_ignores_noise():
    scores = [0.0, -0.1, -9.0]
    runs = make_axis_runs("a", "x", [1, 2, 3], scores, INCREASING[:3], 1, split_info=HOLDOUT)

    assert list_overfit_values(runs) == [3]


def test_profile_curves_give_no_findings():
    fields = {"complexity_directions": {"algorithm.C": 1}}
    runs = [
        make_run("svm", 0.9 - c / 20, {"C": c, "gamma": c % 3 + c / 9}, train=c, **fields)
        for c in range(1, 7)
    ]

    analysis = analyze_runs(runs)

    assert analysis.findings == ()
    assert [curve.is_profile for curve in analysis.rankings[0].curves] == [True, True]


def test_constant_models_report_alpha_max():
    metadata = {"is_constant": True, "alpha_max": 0.2512}
    runs = [
        *make_axis_runs("lasso", "alpha", [0.5, 1], [0, 0], metadata=metadata),
        make_run("lasso", 0.9, {"alpha": 0.1}),
        make_run("dummy", 0, metadata={"is_constant": True}),
    ]

    (finding,) = list_findings(analyze_runs(runs), "constant-model")

    assert finding.value == 0.2512
    assert "2 jobs (lasso alpha=0.5 and lasso alpha=1) predict one value" in finding.message


def test_single_class_predictions_advise_threshold():
    fields = {"metric": "roc_auc", "metadata": {"is_constant": True}, "extra": {"train_recall": 0}}
    runs = [make_run(name, **fields) for name in ("knn", "svm")]

    (finding,) = list_findings(analyze_runs(runs), "constant-model")

    assert "threshold=tune" in finding.next_step


def test_convergence_warnings_give_one_finding():
    warnings = ("ConvergenceWarning: lbfgs failed to converge.\nSee the manual",)
    runs = [
        make_run("logistic", params={"C": c, "max_iter": 50}, warnings=warnings, overrides=("a=b",))
        for c in (1, 2, 3)
    ]

    (finding,) = list_findings(analyze_runs(runs), "not-converged")

    assert finding.message.endswith("did not converge: lbfgs failed to converge.")
    assert finding.next_step == "harness run a=b grid.logistic.max_iter=500"


def test_sampled_score_is_reported():
    run = make_run(metadata={"sample_sizes": {"train_accuracy": 5000, "train_f1": 5000}})

    (finding,) = analyze_runs([run]).findings

    assert (finding.code, finding.value) == ("sampled-score", 5000)


def test_current_data_findings_appear_once():
    leak = Finding("leak", "wine", "x leaks y", ["x"])
    runs = [make_run("svm", data_digest="old", findings=(Finding("id-column", "wine", "id"),))]
    runs += make_axis_runs("knn", "k", [1, 2], [0.9, 0.9], findings=(leak,))

    assert analyze_runs(runs).findings == (leak,)


@pytest.mark.slow
@pytest.mark.parametrize("has_dummy", [True, False])
@pytest.mark.parametrize(("effect", "min_count", "max_count"), [(0.0, 37, 40), (0.15, 0, 0)])
def test_chance_corrects_for_job_count(has_dummy, effect, min_count, max_count):
    finding_count = 0
    for seed in range(40):
        scores = np.random.default_rng(seed).normal(0.5 + effect, 0.065, (100, 5))
        runs = make_axis_runs("a", "x", range(100), scores, metric="roc_auc")
        if has_dummy:
            runs.append(make_run("dummy", [0.5] * 5, metric="roc_auc"))
        finding_count += is_at_chance(runs)

    assert min_count <= finding_count <= max_count


@pytest.mark.parametrize(("interval", "expected"), [([0.52, 0.7], False), ([0.48, 0.7], True)])
def test_chance_borderline_uses_test_interval(interval, expected):
    fields = {"metric": "roc_auc", "metadata": {"intervals": {"roc_auc": interval}}}
    runs = make_axis_runs("a", "x", range(50), [0.57 + FOLD_OFFSETS] * 50, **fields)

    assert is_at_chance(runs) is expected


def test_chance_level_from_other_metric():
    run = make_run(score=0.35, metric="balanced_accuracy")

    assert not is_at_chance([run])
    assert is_at_chance([replace(run, metrics={**run.metrics, "val_roc_auc": 0.51})])


@pytest.mark.parametrize(("split", "expected"), [("holdout", True), ("ordered", False)])
def test_chance_r2_requires_shuffled_rows(split, expected):
    run = make_run(score=-0.01, metric="r2", split_info=HOLDOUT, settings={"split": split})

    assert is_at_chance([run]) is expected


@pytest.mark.parametrize(("prevalence", "expected"), [(0.01, True), (0.2, False)])
def test_chance_margin_depends_on_prevalence(prevalence, expected):
    fields = {
        "metric": "roc_auc",
        "extra": {"val_average_precision": 0.1},
        "findings": (Finding("imbalance", "wine", "", prevalence),),
    }
    runs = [make_run("knn", 0.75, **fields), make_run("dummy", [0.5] * 5, **fields)]

    assert is_at_chance(runs) is expected
