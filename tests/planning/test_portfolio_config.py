"""The jobs that `algorithm=auto` plans, by the size of the table."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.jobs import make_plan

pytestmark = pytest.mark.slow
BOOSTERS = {"lightgbm", "xgboost", "catboost"}
NORMAL_VALUES = np.random.default_rng(1).normal(size=600)


def plan_targets(y, *overrides):
    values = np.random.default_rng(0).normal(size=(len(y), 3))
    table = pd.DataFrame(values, columns=list("abc")).assign(y=y)
    return make_plan(*overrides, data=table, target="y")


def make_labels(row_count, class_count):
    return [f"c{row % class_count}" for row in range(row_count)]


def get_algorithms(jobs):
    return {job.algorithm for job in jobs}


def test_small_table_imports_no_booster():
    script = (
        "import sys, harness; jobs = harness.run(dry_run=True, quiet=True).jobs; "
        f"print(len(jobs), set(sys.modules) & {BOOSTERS})"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "8 set()\n"


@pytest.mark.parametrize(
    ("class_count", "included", "excluded"),
    [
        (2, {"lightgbm", "kernel_machine", "mlp_ensemble", "logistic", "blend"}, {"ridge"}),
        (26, {"mlp_ensemble", "kernel_machine", "extra_trees", "blend"}, BOOSTERS),
        (500, {"logistic", "mlp_ensemble"}, {*BOOSTERS, "extra_trees", "svm", "blend"}),
    ],
)
def test_portfolio_depends_on_class_count(class_count, included, excluded):
    algorithms = get_algorithms(plan_targets(make_labels(5000, class_count)).jobs)

    assert included <= algorithms
    assert not excluded & algorithms


@pytest.mark.parametrize(
    ("budget", "class_count", "included", "excluded"),
    [(30, 2, BOOSTERS, set()), (30, 26, set(), BOOSTERS), ("2m", 26, {"lightgbm"}, set())],
)
def test_reserve_depends_on_budget(budget, class_count, included, excluded):
    sweep = plan_targets(make_labels(2000, class_count), f"budget={budget}")
    algorithms = get_algorithms(candidate.job for candidate in sweep.plan.candidates)

    assert included <= algorithms
    assert not excluded & algorithms


@pytest.mark.parametrize(
    ("y", "expected"),
    [(np.exp(NORMAL_VALUES), True), (NORMAL_VALUES + 9, False), (np.exp(NORMAL_VALUES) - 1, False)],
)
def test_log_target_requires_positive_skewed_target(y, expected):
    assert any(job.spec.preprocessing.log_target for job in plan_targets(y).jobs) is expected


@pytest.fixture
def missing_boosters(monkeypatch):
    for name in BOOSTERS:
        monkeypatch.setitem(sys.modules, name, None)


def test_missing_boosters_use_gradient_boosting(missing_boosters):
    sweep = plan_targets(np.arange(600) % 2)

    assert "gradient_boosting" in get_algorithms(sweep.jobs)
    assert not BOOSTERS & get_algorithms(sweep.jobs)
    assert "gradient_boosting instead of lightgbm" in sweep.plan.notes[0]


def test_missing_boosters_small_table_has_no_note(missing_boosters):
    assert not make_plan().plan.notes


def test_user_settings_override_portfolio():
    sweep = plan_targets(np.arange(600) % 2, "algorithm.n_neighbors=3", "preprocess=minmax")
    preprocessings = [job.spec.preprocessing for job in sweep.jobs if job.algorithm != "blend"]

    assert {"knn", "random_forest", "lightgbm"} <= get_algorithms(sweep.jobs)
    assert {(item.scale, item.spline_knots) for item in preprocessings} == {("minmax", 0)}


def test_auto_depends_on_task():
    assert {"dummy", "ridge"} <= get_algorithms(make_plan("dataset=diabetes").jobs)


@pytest.mark.parametrize(("overrides", "max_count"), [((), 10), (("dataset.rows=[0,7]",), 7)])
def test_auto_limits_cluster_count(overrides, max_count):
    jobs = make_plan("dataset=uniform", *overrides).jobs

    assert [job.settings["algorithm.n_clusters"] for job in jobs] == list(range(1, max_count + 1))


@pytest.mark.parametrize(
    ("overrides", "algorithm", "expected"),
    [
        ("dataset=diabetes dataset.rows=[0,7]", "knn", False),
        ("dataset=moons", "svm", True),
        ("dataset=moons dataset.n_samples=7000", "svm", False),
    ],
)
def test_auto_depends_on_row_count(overrides, algorithm, expected):
    assert (algorithm in get_algorithms(make_plan(*overrides.split()).jobs)) is expected
