"""The expansion of overrides, presets and experiments into jobs."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from harness.config.catalog import Catalog
from tests.support.jobs import make_plan

MAE_PATH = "sklearn.metrics.mean_absolute_error"


def list_settings(key, *overrides):
    return [job.settings.get(key) for job in make_plan(*overrides).jobs]


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("1,2.0", [1, 2.0]),
        ("range(1,4)", [1, 2, 3]),
        ("choice(3,1)", [3, 1]),
        ("logspace(-2,2,5)", np.logspace(-2, 2, 5).tolist()),
        ("linspace(1,2,3)", [1.0, 1.5, 2.0]),
        ("int(logspace(0,2,3))", [1, 10, 100]),
        ("1,1.0,1", [1, 1.0]),
    ],
)
def test_sweep_syntax_preserves_types(sweep, expected):
    actual = list_settings("algorithm.C", "algorithm=svm", f"algorithm.C={sweep}")

    assert actual == expected
    assert list(map(type, actual)) == list(map(type, expected))


def test_glob_selects_options():
    assert list_settings("algorithm", "algorithm=glob(logistic*)") == ["logistic", "logistic_gd"]


def test_deletion_restores_library_default():
    (job,) = make_plan("algorithm=logistic", "~algorithm.max_iter").jobs

    assert job.spec.estimator.max_iter == 100


def test_parameter_applies_to_accepting_algorithms():
    sweep = make_plan("algorithm=knn,svm,logistic", "algorithm.C=1,2")

    assert [job.algorithm for job in sweep.jobs] == ["knn", "svm", "svm", "logistic", "logistic"]
    assert sweep.plan.algorithms_by_parameter == {"algorithm.C": ("svm", "logistic")}


def test_grid_key_overrides_later_algorithm_key():
    overrides = ["grid.svm.C=7", "algorithm.C=1,2", "algorithm=svm,logistic"]

    assert list_settings("algorithm.C", *overrides) == [7, 1, 2]


@pytest.mark.parametrize(
    ("overrides", "expected_names"),
    [
        ((), [f"iris knn n_neighbors={count} p=1 weights=distance" for count in (3, 4)]),
        (("algorithm.n_neighbors=9",), ["iris knn n_neighbors=9 p=1 weights=distance"]),
        (("algorithm=tree",), ["iris tree"]),
    ],
)
def test_layer_overrides_only_its_axes(workspace, overrides, expected_names):
    workspace.write_file(
        "conf/grid/custom.yaml", "knn: {n_neighbors: [1, 2], p: [1, 2], weights: distance}"
    )
    workspace.write_file(
        "experiments/saved.yaml",
        "params: {algorithm: knn, grid: custom, grid.knn.n_neighbors: '3,4', grid.knn.p: 1}",
    )

    sweep = make_plan("experiment=saved", *overrides)

    assert [job.name for job in sweep.jobs] == expected_names
    assert sweep.options.name == "saved"


def test_grid_list_gives_union():
    kernels = list_settings("algorithm.kernel", "algorithm=svm", "grid=wide", "grid.svm.C=1")

    assert kernels == ["linear"] + ["rbf"] * 9


def test_cases_give_union(workspace):
    workspace.write_file(
        "experiments/two.yaml",
        """
        params: {algorithm: knn}
        cases: [{dataset: iris}, {dataset: wine, preprocess: 'raw,minmax'}]
        """,
    )

    assert list_settings("preprocess", "experiment=two") == ["standard", "raw", "minmax"]


def test_unsupported_task_is_skipped():
    sweep = make_plan("dataset=iris,diabetes", "algorithm=lasso,knn,kmeans", "algorithm.alpha=1,2")
    iris_tasks = [(job.algorithm, job.task) for job in sweep.jobs if job.dataset == "iris"]
    ((reason, count),) = sweep.plan.skipped_counts.items()

    assert iris_tasks == [("knn", "classification"), ("kmeans", "clustering")]
    assert reason.startswith("lasso ")
    assert reason.endswith(" classification (iris)")
    assert count == 2


def test_equal_searches_are_deduplicated():
    assert len(make_plan("search=optuna", "algorithm=knn,knn,svm").plan.searches) == 2


def test_added_key_affects_only_referencing_jobs():
    sweep = make_plan("algorithm=knn,tree", "+k=3,5", "+comment=a", "grid.knn.n_neighbors=${k}")
    (tree_job,) = (job for job in sweep.jobs if job.algorithm == "tree")
    (note,) = sweep.plan.notes

    assert "comment" in note
    assert [job.settings["k"] for job in sweep.jobs if job.algorithm == "knn"] == [3, 5]
    assert tree_job.identity == make_plan("algorithm=tree").jobs[0].identity


def test_estimator_object_sweeps_nested_parameter():
    estimator = make_pipeline(PolynomialFeatures(), Ridge(alpha=3.0))

    jobs = make_plan("dataset=diabetes", "algorithm.ridge__alpha=1,2", estimators=estimator).jobs

    assert [job.spec.estimator[-1].alpha for job in jobs] == [1, 2]
    assert all(job.fingerprint for job in jobs)
    assert estimator[-1].alpha == 3.0


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["grid=quick", "grid=wide", "search=optuna"])
def test_preset_supports_all_algorithms(preset):
    expected = set(Catalog.discover().list_options("algorithm")) - {"auto"}

    sweep = make_plan("dataset=iris,diabetes", "algorithm=glob(*,exclude=auto)", preset)

    assert {job.algorithm for job in sweep.example_jobs} == expected


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("metric", ["custom", MAE_PATH, mean_absolute_error])
def test_metric_direction_applies_in_any_order(workspace, metric, step):
    workspace.write_file(
        "conf/metric/custom.yaml", f"function: {MAE_PATH}\ngreater_is_better: true"
    )
    settings = dict([("metric", metric), ("metric.greater_is_better", False)][::step])

    (job,) = make_plan("dataset=diabetes", "algorithm=ridge", settings=settings).jobs

    assert job.metric.function is mean_absolute_error
    assert job.metric.greater_is_better is False
