"""Directions and replicates of app runs, without a store."""

import json
from dataclasses import replace

import pytest

from harness.analysis import analyze_runs
from harness.core.dataset import APP_SPLIT_INFO, Task
from harness.core.run import AppMetadata, RunMetadata, Status
from harness.gate.baseline import build_baseline
from harness.gate.limits import Limits
from harness.gate.rules import State, evaluate_gate
from harness.metrics.name_inference import (
    add_fold_means,
    downsample_curve,
    infer_direction,
    select_default_metric,
)
from harness.reporting.figures.logged_metrics import iter_step_charts
from harness.tracking import codec
from tests.support.runs import make_run


def make_app_run(settings, metrics, steps=None, **fields):
    run = make_run("train", None, split_info=APP_SPLIT_INFO, task=Task.APP, dataset="train")
    metric = select_default_metric(metrics)
    defaults = {
        "settings": settings,
        "identity": repr(settings),
        "swept_keys": tuple(settings),
        "metric": metric,
        "metrics": metrics,
        "directions": {},
        "overrides": ("--app", "train.py"),
        "metadata": RunMetadata(app=AppMetadata(metric, steps=steps or {})),
    }
    return replace(run, **defaults | fields)


def make_seed_runs(lr, scores):
    """Return one run for each of `scores`. A score of None gives a failed run."""
    runs = []
    for seed, score in enumerate(scores):
        run = make_app_run({"lr": lr, "seed": seed}, {"val_acc": score})
        if score is None:
            run = replace(run, status=Status.FAILED, metrics={}, error="diverged")
        runs.append(run)
    return runs


def get_recommended_values(runs):
    (ranking,) = analyze_runs(runs).rankings
    return ranking.recommended and ranking.recommended.axis_values


def load_as_version_0_2(run):
    record = json.loads(codec.encode_tags(run)[codec.RECORD_TAG])
    del record["directions"]
    tags = {codec.RECORD_TAG: json.dumps(record)}
    return codec.decode_run(codec.StoredRun(run.run_id, run.name, "FINISHED", tags, run.metrics))


@pytest.mark.parametrize(
    "metric",
    [
        *("val_top1", "val/top_5", "val_jaccard", "val_aucpr", "valAccuracy", "val_acc@1", "mAP50"),
        *("neg_mse", "log_likelihood", "explained_variance", "success_rate", "f1_score"),
    ],
)
def test_infer_direction_score_is_maximised(metric):
    assert infer_direction(metric) == "max"


@pytest.mark.parametrize(
    "metric",
    ["top1_error", "dice_loss", "brier_score", "negative_log_likelihood", "val_cross_entropy"],
)
def test_infer_direction_loss_is_minimised(metric):
    assert infer_direction(metric) == "min"


@pytest.mark.parametrize(
    "metric",
    ["profit", "quality", "val_acc_std", "accuracy_drop", "time_to_accuracy", "negative_recall"],
)
def test_infer_direction_ambiguous_name_is_unknown(metric):
    assert infer_direction(metric) is None


@pytest.mark.parametrize(
    ("logged_metric", "factor", "expected_values"),
    [
        ("val_accuracy", 1, {"x": 0.9}),
        ("val_accuracy", 100, {"x": 0.9}),
        ("val_accuracy", -1, {"x": 0.9}),
        ("val_loss", 1, {"x": 0.1}),
        ("val_loss", -1, {"x": 0.1}),
        ("val_accuracy", 3, {"x": 0.1}),
        ("profit", 1, None),
    ],
)
def test_objective_follows_matching_logged_metric(logged_metric, factor, expected_values):
    runs = [make_app_run({"x": x}, {"objective": factor * x, logged_metric: x}) for x in (0.1, 0.9)]

    assert get_recommended_values(runs) == expected_values


def test_objective_of_best_epoch_is_maximised():
    runs = []
    for peak in (0.6, 0.9):
        curve = downsample_curve(
            [(step, peak if step == 51 else step / 1000) for step in range(200)]
        )
        metrics = {"objective": peak, "val_acc": 0.199}
        runs.append(make_app_run({"peak": peak}, metrics, {"val_acc": curve}))

    assert get_recommended_values(runs) == {"peak": 0.9}


def test_declared_direction_persists_across_sweeps():
    earlier_run = make_app_run({"x": 1}, {"objective": 1}, directions={"objective": "max"})
    later_run = make_app_run({"x": 2}, {"objective": 2})

    assert get_recommended_values([earlier_run, later_run]) == {"x": 2}


def test_gate_unknown_direction_is_incomparable():
    before, after = (build_baseline([make_app_run({}, {"profit": value})]) for value in (0.9, 0.1))

    (outcome,) = evaluate_gate(before, after, Limits(), lambda *_: [])

    assert outcome.state is State.INCOMPARABLE


def test_gate_ignores_guessed_direction_of_baseline():
    before, after = (
        build_baseline([make_app_run({}, {"val_top1": value})]) for value in (0.9, 0.1)
    )
    before = replace(before, jobs=[replace(before.jobs[0], lower_is_better=["val_top1"])])

    (outcome,) = evaluate_gate(before, after, Limits(), lambda *_: [])

    assert outcome.state is State.WORSE


@pytest.mark.parametrize(
    ("metric", "overrides", "expected_values"),
    [
        ("val_top1", (), {"x": 2}),
        ("profit", (), None),
        ("profit", ("harness.direction=min",), {"x": 1}),
    ],
)
def test_stored_run_keeps_only_declared_direction(metric, overrides, expected_values):
    runs = [
        make_app_run({"x": x}, {metric: x}, lower_is_better=(metric,), overrides=overrides)
        for x in (1, 2)
    ]

    assert get_recommended_values(list(map(load_as_version_0_2, runs))) == expected_values


def test_stored_nested_folds_rank_by_mean():
    runs = [
        make_app_run({"depth": 1}, {"fold_0/val_acc": 0.9, "fold_1/val_acc": 0.6}),
        make_app_run({"depth": 2}, {"fold_0/val_acc": 0.8, "fold_1/val_acc": 0.8}),
    ]

    assert get_recommended_values(list(map(load_as_version_0_2, runs))) == {"depth": 2}


@pytest.mark.parametrize("template", ["fold{}_val_acc", "val_acc_fold_{}", "Fold {}/val_acc"])
def test_add_fold_means_averages_indexed_names(template):
    scores = add_fold_means({template.format(0): 0.25, template.format(1): 0.75})

    assert scores[select_default_metric(scores)] == 0.5


def test_swept_fold_index_is_averaged():
    scores = {(1, 0): 0.9, (1, 1): 0.6, (2, 0): 0.8, (2, 1): 0.8}
    runs = [
        make_app_run({"depth": depth, "data.fold": fold}, {"val_acc": score})
        for (depth, fold), score in scores.items()
    ]

    assert get_recommended_values(runs) == {"depth": 2}


def test_job_with_failed_seeds_is_not_recommended():
    runs = [*make_seed_runs(0.1, [0.75] * 3), *make_seed_runs(0.5, [0.95, None, None])]

    assert get_recommended_values(runs) == {"lr": 0.1}
    assert [finding.code for finding in analyze_runs(runs).findings] == ["failed-seeds"]


def test_common_failed_seed_excludes_no_job():
    runs = [*make_seed_runs(0.1, [0.75, None]), *make_seed_runs(0.5, [0.95, None])]

    assert get_recommended_values(runs) == {"lr": 0.5}


def test_winner_rerun_on_more_seeds_stays_recommended():
    runs = [*make_seed_runs(0.1, [0.89]), *make_seed_runs(0.5, [0.9, 0.85, 0.86])]

    assert get_recommended_values(runs) == {"lr": 0.5}
    assert [finding.code for finding in analyze_runs(runs).findings] == ["unequal-seeds"]


def test_loser_rerun_on_more_seeds_is_not_recommended():
    runs = [*make_seed_runs(0.1, [0.9]), *make_seed_runs(0.5, [0.7, 0.71, 0.72])]

    assert get_recommended_values(runs) == {"lr": 0.1}


def test_step_chart_distinguishes_long_names():
    runs = []
    for index in range(4):
        settings = {"model.name": f"{'a' * 40}{index}{'b' * 40}"}
        steps = {"val_acc": [[0, 0.0], [1, index]]}
        runs.append(make_app_run(settings, {"val_acc": index}, steps))

    (chart,) = iter_step_charts(analyze_runs(runs).rankings[0])

    assert [points[1] for points in chart.draw.keywords["lines"].values()] == [3, 2, 1, 0]
