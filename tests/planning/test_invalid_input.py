"""Invalid input raises a one-line `InputError` before anything is written."""

import importlib.util

import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import harness
from harness.cli import main
from harness.executors.launchers import SpawnLauncher

KNN = "algorithm=knn"
SVM = "algorithm=svm"
# The overrides, the error code, and the offending value or hint that the message contains.
INVALID_OVERRIDES = [
    ("dataset=win", "unknown-option", "'win'. Did you mean 'wine'?"),
    ("experiment=quikstart", "unknown-option", "Did you mean 'quickstart'?"),
    ("datset=wine", "unknown-key", "Did you mean 'dataset'?"),
    ("wine", "invalid-override", "KEY=VALUE"),
    (f"{KNN} algorithm.n_neighbours=3", "unknown-parameter", "Did you mean 'n_neighbors'?"),
    (f"{KNN} algorithm.n_neighbors=0", "invalid-parameter", "'n_neighbors'"),
    (f"{KNN} algorithm.n_neighbors=3,x", "invalid-parameter", "'x'"),
    (f"{SVM} algorithm.epsilon=0.1", "inapplicable-parameter", "algorithm.epsilon"),
    (f"{KNN} grid.svm.C=1", "unknown-algorithm", "'svm'"),
    (f"{KNN} grid.knn=3", "missing-parameter", "grid.knn"),
    (f"{KNN} algorithm.n_neighbors=range(5,1)", "empty-sweep", "range(5,1)"),
    (f"{KNN} algorithm.n_neighbors=range(1,9,0)", "invalid-range", "range(1,9,0)"),
    (f"{SVM} algorithm.C=1,logspace(0,1,2)", "nested-sweep", "logspace(0,1,2)"),
    (f"{SVM} algorithm.C=interval(1,2)", "interval-needs-search", "search=optuna"),
    (f"{SVM} algorithm.C=logspace(1,2)", "invalid-override", "logspace(1,2)"),
    (f"{SVM} algorithm.C=range(1,1000000000000)", "too-many-jobs", "200,000"),
    (f"{SVM} algorithm.C=range(1,1000) algorithm.degree=range(1,1000)", "too-many-jobs", "200,000"),
    ("algorithm=lasso", "empty-sweep", "lasso"),
    ("algorithm=nowhere.Model", "import-failed", "'nowhere.Model'"),
    (f"{SVM} metric=log_loss", "empty-sweep", "log_loss"),
    (f"{KNN} algorithm.p=${{nothing}}", "invalid-config", "'nothing'"),
    ("metric=acuracy", "unknown-metric", "Did you mean 'accuracy'?"),
    ("metric=r2", "inapplicable-metric", "'r2'"),
    ("metric=f1", "inapplicable-metric", "'f1'"),
    ("metric=sklearn.metrics.hamming_loss", "unknown-direction", "metric.greater_is_better"),
    ("threshold=0.3", "threshold-needs-two-classes", "dataset.positive"),
    ("threshold=3", "invalid-value", "threshold must be"),
    ("algorithm=logistic +optim.lr=0.1,0.01", "unused-key", "optim.lr is"),
    (f"{KNN} +a.k=3 +a.lr=1,2 algorithm.n_neighbors=${{a.k}}", "unused-key", "a.lr is"),
    (f"{KNN} +a=1,2 +b=${{a}}", "unused-key", "a is"),
    ("seed=-1", "invalid-value", "seed must be"),
    ("artifacts=some", "invalid-value", "'some'"),
    ("recommend=fastest", "invalid-value", "'fastest'"),
    ("plots=confusion", "unknown-plot", "Did you mean 'confusion_matrix'?"),
    ("name=a,b", "not-sweepable", "name"),
    ("name=[a]", "invalid-value", "['a']"),
    ("split.name=holdout", "unknown-key", "split=holdout"),
    ("search=optuna search.ranges=3", "invalid-value", "search.ranges"),
    ("preprocess.pcs=2", "unknown-key", "Did you mean 'pca'?"),
    ("preprocess.pca=many", "invalid-parameter", "'n_components'"),
    ("preprocess.splines=1", "invalid-value", "preprocess.splines"),
    ("split.fold=3", "unknown-key", "Did you mean 'folds'?"),
    ("executor.workers=0", "invalid-value", "executor.workers"),
    ("search.trials=5", "needs-optuna", "search=optuna"),
    ("search=optuna split=holdout", "search-needs-folds", "split=cv"),
    (f"search=optuna {SVM} algorithm.C=interval(-1,1)", "invalid-parameter", "'C'"),
    ("hydra/launcher=joblib", "hydra-override", "executor="),
]


@pytest.fixture(autouse=True)
def disable_template_process(monkeypatch):
    """No job runs in these tests, so no process needs to start."""
    monkeypatch.setattr("harness.executors.pool.create_launcher", SpawnLauncher)


def capture_error(workspace, *overrides, **arguments):
    """Return the error of a sweep, which must be one line and leave `workspace` unchanged."""
    paths = set(workspace.directory.rglob("*"))
    with pytest.raises(harness.InputError) as error:
        harness.run(*overrides, **arguments)
    assert "\n" not in str(error.value)
    assert set(workspace.directory.rglob("*")) == paths
    return error.value


@pytest.mark.parametrize(("overrides", "code", "fragment"), INVALID_OVERRIDES)
def test_invalid_override_raises(workspace, overrides, code, fragment):
    error = capture_error(workspace, *overrides.split())

    assert error.code == code
    assert fragment in str(error)


@pytest.mark.parametrize(
    ("group", "text", "code", "fragment"),
    [
        ("algorithm", "a: [1\nb: 2", "invalid-config", "conf/algorithm/custom.yaml"),
        ("algorithm", "a: [1\nb: 2", "invalid-config", "line 2"),
        ("algorithm", "alpha: 1", "missing-target", "'custom'"),
        ("algorithm", "_target_: sklearn.svm.SVC\nc: 1", "unknown-parameter", "Did you mean 'C'"),
        ("algorithm", "defaults: [absent]", "invalid-config", "algorithm/absent"),
        ("algorithm", "- 1", "invalid-config", "not a list"),
        ("algorithm", "{_target_: a.B, _harness_: 3}", "invalid-value", "custom._harness_"),
        ("experiment", "dataset: wine", "unknown-key", "`params:`"),
        ("experiment", "cases: [{name: a}, {name: b}]", "not-sweepable", "name"),
        ("experiment", "params: [1]", "invalid-config", "`params`"),
        ("grid", "knn: {k: [1]}", "unknown-parameter", "grid.knn.k"),
    ],
)
def test_invalid_file_raises(workspace, group, text, code, fragment):
    directory = "experiments" if group == "experiment" else f"conf/{group}"
    workspace.write_file(f"{directory}/custom.yaml", text)

    error = capture_error(workspace, f"{group}=custom")

    assert error.code == code
    assert fragment in str(error)


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        ("dataset=win", "Did you mean 'wine'?"),
        ("--data absent.csv --target y", "absent.csv"),
        ("--config-dir absent", "--config-dir absent"),
        ("--from quickstart", "no store"),
    ],
)
def test_cli_prints_one_error_line(workspace, capsys, arguments, fragment):
    exit_code = main(["run", *arguments.split()])

    stdout, stderr = capsys.readouterr()
    (line,) = stderr.splitlines()
    assert exit_code == 2
    assert stdout == ""
    assert line.startswith("error: ")
    assert fragment in line
    assert not list(workspace.directory.iterdir())


def test_unwritable_store_raises(workspace):
    workspace.write_file("mlruns", "a file")

    assert "mlruns is a file" in str(capture_error(workspace, KNN))


@pytest.mark.parametrize(
    ("override", "extra"),
    [("algorithm=keras_mlp", "keras"), ("search=optuna", "optuna"), ("executor=dask", "dask")],
)
def test_missing_extra_suggests_install_command(workspace, monkeypatch, override, extra):
    find_spec = importlib.util.find_spec

    def hide_extras(name):
        return None if name in ("keras", "optuna", "distributed") else find_spec(name)

    monkeypatch.setattr(importlib.util, "find_spec", hide_extras)

    assert f'pip install ".[{extra}]"' in str(capture_error(workspace, override))


def test_frozen_estimator_raises(workspace):
    estimator = FrozenEstimator(Ridge().fit([[0], [1]], [0, 1]))

    error = capture_error(workspace, "dataset=diabetes", estimators=estimator)

    assert error.code == "frozen-estimator"
