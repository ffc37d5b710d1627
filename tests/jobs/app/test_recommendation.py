"""The recommendation of an app sweep, through the command line."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.jobs.app.support import RUN_APP, write_app

pytestmark = pytest.mark.slow
OPTUNA_DEFAULTS = "defaults: [_self_, {override hydra/sweeper: optuna}]"
FOLD_LOOP = """
for fold, accuracy in enumerate(ACCURACIES[cfg.depth]):
    with mlflow.start_run(run_name={run_name}, nested=True):
        mlflow.log_metric("val_accuracy", accuracy)
"""


def parse_printed_command(cli):
    """Return the arguments of the `harness` command that declares a direction in the output."""
    return shlex.split(re.search(r"harness (.*harness\.direction.*)", cli.read_output())[1])


@pytest.mark.parametrize(
    "defaults",
    [
        "",
        OPTUNA_DEFAULTS,
        "defaults: [_self_, {override hydra/sweeper: optuna}, "
        "{override hydra/sweeper/sampler: random}, {override hydra/launcher: submitit_slurm}]",
    ],
)
def test_sweeper_direction_selects_highest_objective(project, cli, defaults):
    sweeper = "hydra: {sweeper: {direction: maximize, params: {depth: '1,2,3'}}}"
    write_app(project, "return 0.5 + cfg.depth / 10", f"depth: 1\n{sweeper}\n{defaults}")

    assert "Use train depth=3." in cli(*RUN_APP)


def test_sweeper_interval_runs_declared_trial_count(project, cli):
    sweeper = "hydra: {sweeper: {n_trials: 3, params: {x: 'interval(0,1)'}}}"
    write_app(project, "return cfg.x", f"x: 0.0\n{sweeper}\n{OPTUNA_DEFAULTS}")

    cli(*RUN_APP)

    assert len(project.list_runs("train")) == 3


def test_unknown_direction_prints_working_command(project, cli):
    write_app(project, "return {'profit': cfg.x}", "x: 0")

    assert "No recommendation" in cli(*RUN_APP, "x=1,2", "harness.report=true")
    assert "Use train x=2." in cli(*parse_printed_command(cli))
    assert "Use train x=2." in cli("compare", "train")


def test_check_unknown_direction_writes_no_baseline(project, cli):
    write_app(project, "return {'profit': cfg.x}", "x: 1")

    cli("check", "--app", "train.py", "--update", exit_code=2)
    assert not Path("experiments/baselines/train.json").exists()

    cli(*parse_printed_command(cli))
    assert Path("experiments/baselines/train.json").exists()


def test_check_ignores_budget(project, cli):
    write_app(project, "time.sleep(0.3)\nreturn cfg.x", "x: 1")

    cli("check", "--app", "train.py", "x=1,2,3", "harness.budget=0.1", "--update")

    assert len(json.loads(Path("experiments/baselines/train.json").read_text())["jobs"]) == 3


@pytest.mark.parametrize(
    ("first_line", "run_name"),
    [("mlflow.start_run()", "f'fold_{fold}'"), ("mlflow.start_run()", "'fold'"), ("", "None")],
)
def test_fold_runs_are_ranked_by_mean(project, cli, first_line, run_name):
    header = "import mlflow\nACCURACIES = {1: [0.9, 0.3, 0.9], 2: [0.85] * 3}"
    write_app(project, first_line + FOLD_LOOP.format(run_name=run_name), "depth: 1", header)

    assert "Use train depth=2. It has the highest val_accuracy" in cli(*RUN_APP, "depth=1,2")


def test_returned_metric_names_are_preserved(project, cli):
    body = "return {'fold_mean_auc': cfg.k / 3, 'val_acc@1': cfg.k, 'val_acc#1': -cfg.k}"
    write_app(project, body, "k: 1")

    assert "Use train k=2." in cli(*RUN_APP, "k=1,2", "harness.metric=fold_mean_auc")
    assert "highest fold_mean_auc" in cli("compare", "train")
    assert "Use train k=2." in cli("compare", "train", "--metric", "val_acc@1")
    assert "Use train k=1." in cli("compare", "train", "--metric", "val_acc#1")


def test_instantiation_error_includes_cause(project, cli):
    config = "model: {_target_: fractions.Fraction, numerator: 1, denominator: 0}"
    write_app(project, "hydra.utils.instantiate(cfg.model)", config)

    assert "ZeroDivisionError" in cli(*RUN_APP, exit_code=1)


def test_deleted_key_is_absent_from_config(project, cli):
    write_app(project, "return len(cfg)", "x: 1\nunused: 1")

    assert "its objective is 1" in cli(*RUN_APP, "~unused")
