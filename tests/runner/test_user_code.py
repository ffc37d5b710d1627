import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import harness
from tests.support.processes import start_script

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(project):
    random = np.random.default_rng(0)
    x = random.normal(size=120).round(3)
    table = pd.DataFrame({"x": x, "worth": random.uniform(1, 9, 120).round(2)})
    table["buys"] = np.where(x + random.normal(size=120) > 0, "Yes", "No")
    table.to_csv("shop.csv", index=False)
    project.write_file("helper.py", "SCALE = 1.0\n")
    project.write_file(
        "steps.py",
        """
        from sklearn.base import BaseEstimator, TransformerMixin

        class Clip(TransformerMixin, BaseEstimator):
            def __init__(self, limit=9.0):
                self.limit = limit
            def fit(self, X, y=None):
                return self
            def transform(self, X):
                import helper
                return X[["x"]].clip(-self.limit, self.limit) * helper.SCALE
        """,
    )
    project.write_file(
        "money.py",
        """
        def profit(y_true, y_pred, rows):
            return (rows["worth"] * (y_true == "Yes") - 1)[y_pred == "Yes"].sum()
        """,
    )
    project.write_file("conf/metric/profit.yaml", "function: money.profit\ngreater_is_better: true")
    project.write_file(
        "conf/preprocess/clipped.yaml", "defaults: [raw]\nsteps: {clip: {_target_: steps.Clip}}"
    )
    project.write_file(
        "conf/dataset/shop.yaml", "path: shop.csv\ntarget: buys\ndrop: [worth]\npositive: Yes"
    )
    return table


def test_edited_transformer_and_metric_rerun(project, shop, capsys):
    def run():
        sweep = ("dataset=shop", "algorithm=logistic", "metric=profit", "threshold=null")
        raw = harness.run(*sweep, "preprocess=raw")
        clipped = harness.run(*sweep, "preprocess=clipped", "+preprocess.steps.clip.limit=0.5,9")
        assert not raw.failed
        assert not clipped.failed
        return raw, clipped

    raw, clipped = run()
    train, test = train_test_split(shop, test_size=0.2, random_state=0, stratify=shop["buys"])
    offered = test[
        LogisticRegression().fit(train[["x"]], train["buys"]).predict(test[["x"]]) == "Yes"
    ]
    profit = (offered["worth"] * (offered["buys"] == "Yes") - 1).sum()
    assert raw.runs[0].metrics["test_profit"] == pytest.approx(profit)
    assert raw.verdicts[0].metric == "profit"
    assert len({result.metrics["val_log_loss"] for result in clipped.runs}) == 2

    project.write_file("helper.py", "SCALE = 0.1\n")
    capsys.readouterr()
    raw, scaled = run()
    assert raw.ran == 0
    assert scaled.ran == 2
    assert "the module helper changed" in capsys.readouterr().err
    losses = [{result.metrics["val_log_loss"] for result in r.runs} for r in (clipped, scaled)]
    assert not losses[0] & losses[1]

    shop.assign(worth=shop["worth"] * 2).to_csv("shop.csv", index=False)
    assert run()[0].ran
    assert "the metric profit changed" in capsys.readouterr().err


def test_unguarded_script_passes_frame_and_objects(project):
    script = project.write_file(
        "script.py",
        """
        import socket, sys
        from sklearn.datasets import load_diabetes
        from sklearn.linear_model import Ridge
        import harness

        class Mine(Ridge):
            pass

        def worst(y_true, y_pred):
            return abs(y_true - y_pred).max()

        for _ in range(2):
            result = harness.run(
                "algorithm.alpha=1,1e6",
                data=load_diabetes(as_frame=True).frame,
                target="target",
                estimators={"mine": Mine(), "stock": Ridge()},
                settings={"metric": {"function": worst, "greater_is_better": False}} if _ else {},
            )
            print(result.ran, len(result.failed), result.leaderboard.shape[0])
        print(result.verdicts[0].metric, "tensorflow" in sys.modules)
        """,
    )
    output = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert output.stdout.split("\n") == ["4 0 4", "4 0 4", "worst False", ""], output.stderr


def test_several_files_use_separate_targets(project, shop):
    shop.to_parquet("other.parquet")
    data = ["--data", "shop.csv", "--target", "buys", "--data", "other.parquet", "--target", "x"]
    project.run_harness("run", *data, "algorithm=dummy,xgboost.XGBClassifier,ridge", "name=both")
    verdicts = project.run_compare("both")["verdicts"]
    assert {(v["dataset"], v["metric"]) for v in verdicts} == {("shop", "roc_auc"), ("other", "r2")}
    assert len(project.list_runs("both")) == 4


def test_keras_job_logs_epochs_with_custom_network(project):
    project.write_file(
        "networks.py",
        """
        def narrow(n_features, n_outputs, activation):
            import keras
            hidden = keras.layers.Dense(3, activation)
            last = keras.layers.Dense(n_outputs, "softmax")
            return keras.Sequential([keras.Input((n_features,)), hidden, last])
        """,
    )
    overrides = [
        "algorithm=keras_mlp",
        "algorithm.build=null,networks.narrow",
        "algorithm.epochs=4",
    ]
    result = harness.run(*overrides, "split=holdout", "executor.workers=1")
    assert [run.error for run in result.runs] == [None, None]
    for run in result.runs:
        for curve in ("loss", "epoch_accuracy"):
            history = project.client.get_metric_history(run.run_id, curve)
            assert sorted(point.step for point in history) == [0, 1, 2, 3]
        assert ("code:networks" in run.fingerprint_inputs) == ("narrow" in run.name)
        assert run.has_model
        assert "tensorflow" in run.fingerprint_inputs


def test_edited_module_runs_as_fingerprinted(project):
    project.write_file("helper.py", "ANSWER = 0\n")
    project.write_file(
        "mine.py",
        """
        import helper
        from sklearn.dummy import DummyRegressor

        class Mine(DummyRegressor):
            def predict(self, X):
                return [helper.ANSWER] * len(X)
        """,
    )
    script = """
        import pathlib, helper, harness
        pathlib.Path("helper.py").write_text("ANSWER = 10_000")
        print(harness.run("dataset=diabetes", "algorithm=mine.Mine").runs[0].metrics["val_mae"])
    """
    with start_script(project.directory, script) as process:
        assert float(process.communicate(timeout=120)[0]) > 9_000
