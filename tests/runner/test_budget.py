"""A budget, on a clock that moves only when a run is logged."""

import json
import time

import numpy as np
import pytest

import harness
from harness.core.predictions import Predictions
from harness.core.run import Status
from harness.runner.scheduler import Scheduler
from harness.runner.search_runner import SearchRunner
from harness.search.base import FitReport
from harness.search.budget import Budget
from harness.search.portfolio import PortfolioSearch
from tests.support.jobs import make_plan

RUN_SECONDS = 1000
AUTO = """
_line_up_: {regression: [dummy]}
_portfolio_: [dummy, ridge, {algorithm: tree, set: {max_depth: 3}}, blend]
_reserve_: [{algorithm: knn, set: {n_neighbors: 20}}]
_tuning_: {ridge: {alpha: [0.1, 300.0]}, knn: {n_neighbors: [5, 60]}}
"""
ENDLESS = """
import time
from sklearn.dummy import DummyRegressor

class Endless(DummyRegressor):
    def fit(self, X, y):
        time.sleep(600)
"""


@pytest.fixture
def run(project, monkeypatch):
    """Return a function that sweeps with a budget for a number of runs."""
    logged = []
    log = SearchRunner._log_run
    monkeypatch.setattr(
        SearchRunner, "_log_run", lambda *arguments: logged.append(1) or log(*arguments)
    )
    remaining_seconds = property(lambda budget: budget.seconds - RUN_SECONDS * len(logged))
    monkeypatch.setattr(Budget, "remaining_seconds", remaining_seconds)
    monkeypatch.setattr("harness.search.budget.MAX_OVERRUN_SECONDS", RUN_SECONDS)

    def run(runs, *overrides):
        logged.clear()
        seconds = max(runs * RUN_SECONDS, 1)
        return harness.run("dataset=diabetes", "plots=none", f"budget={seconds}", *overrides)

    return run


def test_endless_fit_leaves_recommendation_and_model(project, run, capsys):
    project.write_file("slow.py", ENDLESS)
    result = run(2, "algorithm=slow.Endless,ridge,tree,blend", "executor.workers=2")
    assert {job_run.algorithm for job_run in result.runs} == {"ridge", "tree", "blend"}
    assert {job_run.budget_seconds for job_run in result.runs} == {2 * RUN_SECONDS}
    assert "left 1 job (diabetes Endless) undone" in " ".join(capsys.readouterr().err.split())
    assert not result.failed
    assert result.model.predict(np.zeros((1, 10))).shape == (1,)

    fallback = run(0, "algorithm=slow.Endless", "name=alone")
    assert [(job_run.algorithm, job_run.has_model) for job_run in fallback.runs] == [
        ("dummy", True)
    ]


def test_larger_budget_reuses_finished_runs(project, run):
    project.write_file("conf/algorithm/auto.yaml", AUTO)
    short = run(3)
    finished_run_ids = {
        job_run.run_id
        for job_run in short.runs
        if job_run.algorithm != "blend" and job_run.metrics.get("val_r2")
    }
    longer = run(7)
    assert len(finished_run_ids) >= 3
    assert {job_run.run_id for job_run in longer.runs} >= finished_run_ids
    assert sum(job_run.is_trial for job_run in longer.runs) >= 3
    assert not longer.failed
    (blend,) = [job_run for job_run in longer.runs if job_run.algorithm == "blend"]
    assert any(name.startswith("knn") for name in blend.metadata.blend.member_names)
    assert list(longer.leaderboard.algorithm).count("blend") == 1


def test_portfolio_drops_losing_and_slow_jobs(workspace):
    workspace.write_file("conf/algorithm/auto.yaml", AUTO)
    plan = make_plan("dataset=diabetes", "budget=100")
    (data,) = plan.split_data.values()
    now = [0.0]
    y = data.dataset.y
    random = np.random.default_rng(0)
    clock = Budget(100, 0, lambda: now[0])
    search = PortfolioSearch(plan.plan.candidates, data, clock, worker_count=1)
    # By algorithm: the seconds for one fold, and the size of its errors.
    profiles = {"dummy": (0.01, 80), "ridge": (1, 20), "tree": (1, 100), "knn": (30, 5)}
    dropped = {}
    finished = []
    while steps := search.ask():
        for step in steps:
            if step.drop_decision:
                dropped[step.job.algorithm] = step.drop_decision.is_due_to_budget
                continue
            seconds, error = profiles[step.job.algorithm]
            estimates = y + error * random.uniform(0.8, 1.2, len(y))
            folds = enumerate(fold.held_out for fold in data.splits.folds)
            predictions_by_fold = {n: Predictions(rows, estimates[rows]) for n, rows in folds}
            now[0] += seconds * (1 if step.folds else 5)
            finished += [] if step.folds else [step.job]
            search.tell(
                step.job,
                FitReport(-error, not step.folds, predictions_by_fold.copy, part_seconds=seconds),
            )
    assert not dropped["tree"]
    assert dropped["knn"]
    assert len({job.settings["algorithm.alpha"] for job in finished[1:]}) > 4
    assert 85 < now[0] < 100


@pytest.fixture
def expired_sweep(project, run):
    project.write_file("slow.py", ENDLESS)
    return run(0, "algorithm=slow.Endless")


@pytest.mark.slow
def test_answer_no_model_finished_names_budget(expired_sweep):
    assert "No model finished within the budget of 1 s" in repr(expired_sweep)


@pytest.mark.slow
def test_compare_no_model_finished_reports_expired_budget(expired_sweep):
    (verdict,) = json.loads(harness.compare().render("json"))["verdicts"]

    assert verdict["answer"] == "budget_expired"


@pytest.mark.slow
def test_answer_requested_dummy_is_not_expired(run):
    (verdict,) = json.loads(run(1, "algorithm=dummy").render("json"))["verdicts"]

    assert verdict["answer"] == "guessing"


@pytest.fixture
def stopped_job(project, run, monkeypatch):
    """Return the run of a tree whose final fit the budget stopped, after all five folds."""
    project.write_file(
        "conf/algorithm/auto.yaml",
        "_line_up_: {regression: [dummy]}\n_portfolio_: [{algorithm: tree, set: {max_depth: 1}}]",
    )
    submit = Scheduler.submit
    finished_parts = []

    def submit_with_endless_final_fit(scheduler, item, on_outcome, function=None):
        def record_outcome(outcome):
            finished_parts.extend(item.parts)
            on_outcome(outcome)

        if item.jobs[0].algorithm != "tree":
            submit(scheduler, item, on_outcome, function)
        elif 5 in item.parts:
            submit(scheduler, item, on_outcome, lambda shared: time.sleep(600))
        else:
            submit(scheduler, item, record_outcome)

    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "submit", submit_with_endless_final_fit)
        patch.setattr(
            Budget, "remaining_seconds", property(lambda _: RUN_SECONDS * (5 - len(finished_parts)))
        )
        (tree,) = [
            job_run for job_run in run(1, "executor.workers=2").runs if job_run.algorithm == "tree"
        ]
    return tree


@pytest.mark.slow
def test_verdict_stopped_job_names_budget(project, stopped_job):
    tags = project.client.get_run(stopped_job.run_id).data.tags

    assert len(stopped_job.fold_scores["val_r2"]) == 5
    assert tags["harness.verdict"] == "stopped by the budget"


@pytest.mark.slow
def test_race_job_with_all_folds_is_completed(stopped_job):
    result = harness.run(
        "dataset=diabetes",
        "plots=none",
        "algorithm=tree,ridge",
        "grid.tree.max_depth=1",
        "grid.ridge.alpha=1",
        "search=race",
    )
    (tree,) = [job_run for job_run in result.runs if job_run.identity == stopped_job.identity]

    assert tree.status is Status.FINISHED


@pytest.mark.parametrize(("seconds", "expected"), [(11.9, False), (12.1, True)])
def test_step_timer_expires_two_seconds_after_budget(seconds, expected):
    now = [4.0]
    is_expired = Budget(10, 0, lambda: now[0]).start_step_timer()
    now[0] = seconds

    assert is_expired() == expected
