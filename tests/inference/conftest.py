"""One project whose sweeps run on first use, and are shared by the tests."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import harness
from harness.cli import main
from tests.support.project import Project

USER_MODULES = {
    "squashing.py": """
        from sklearn.base import BaseEstimator, TransformerMixin

        class Squash(TransformerMixin, BaseEstimator):
            def fit(self, X, y=None):
                self.fitted_ = True
                return self

            def transform(self, X):
                from squash_helper import squashed

                return squashed(X)
    """,
    "squash_helper.py": """
        import numpy as np

        def squashed(X):
            return np.tanh(X)
    """,
    "erratic.py": """
        import numpy as np
        from sklearn.base import BaseEstimator, RegressorMixin

        class Erratic(RegressorMixin, BaseEstimator):
            def __init__(self, fails=False):
                self.fails = fails

            def fit(self, X, y):
                if self.fails:
                    raise ValueError("no luck [red]<b>today")
                self.guess_ = np.random.default_rng().normal()
                return self

            def predict(self, X):
                return np.full(len(X), self.guess_)
    """,
}
CHURN = {"data": "customers.csv", "target": "churn"}
SWEEPS = {
    "churn": ("algorithm=logistic", CHURN),
    "forest": ("algorithm=random_forest algorithm.n_estimators=10 plots=none", CHURN),
    "keras": ("algorithm=keras_mlp algorithm.epochs=5 split=holdout plots=none", CHURN),
    "custom": (
        "algorithm=logistic +preprocess.steps.squash._target_=squashing.Squash plots=none "
        "split=holdout threshold=0.3",
        CHURN,
    ),
    "segments": (
        "algorithm=kmeans,pca dataset.features=[age,spend,plan] plots=none",
        {"data": "customers.csv"},
    ),
    "legacy": (
        "algorithm=ridge dataset.encoding=cp1251 dataset.separator=semicolon dataset.header=2 "
        "dataset.na_values=[-200] split=none plots=none",
        {"data": "legacy.csv", "target": "spend"},
    ),
    "headerless": ("algorithm=logistic plots=none", {"data": "headerless.csv", "target": 0}),
    "erratic": (
        "algorithm=erratic.Erratic algorithm.fails=false,true artifacts=none",
        {"data": "customers.csv", "target": "spend"},
    ),
}


def make_customers(row_count=200):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, row_count)
    spend = rng.normal(50, 15, row_count).round(2)
    plan = rng.choice(["basic", "plus", "max"], row_count)
    churns = (spend - age) / 20 + (plan == "basic") + rng.normal(size=row_count) > 0.5
    table = pd.DataFrame(
        {
            "customer_id": [f"{number:06d}" for number in rng.permutation(5000)[:row_count]],
            "age": age.astype(float),
            "churn": np.where(churns, "Yes", "No"),
            "spend": spend,
            "plan": plan,
        }
    )
    table.loc[1::17, "age"] = np.nan
    table.loc[2::23, "plan"] = np.nan
    return table


class SampleProject(Project):
    def __init__(self, directory):
        super().__init__(directory)
        self.customers = make_customers()
        self._runs = {}
        self.customers.to_csv(directory / "customers.csv", index=False)
        headerless = self.customers[["churn", "age", "spend"]]
        headerless.to_csv(directory / "headerless.csv", index=False, header=False)
        russian = {"basic": "база", "plus": "плюс", "max": "макс"}
        self.legacy = self.customers.replace({"plan": russian}).fillna({"age": -200})
        text = "Export\n" + self.legacy.to_csv(index=False, sep=";", decimal=",")
        (directory / "legacy.csv").write_text(text, encoding="cp1251")
        for name, code in USER_MODULES.items():
            self.write_file(name, code)

    def get_runs(self, name):
        """Return the runs of the sweep `name`, sorted by name. The first call runs it."""
        if name not in self._runs:
            overrides, table = SWEEPS[name]
            result = harness.run(overrides.split(), f"name={name}", **table, quiet=True)
            self._runs[name] = sorted(result.runs, key=lambda run: run.name)
        return self._runs[name]

    def get_run_id(self, name):
        return self.get_runs(name)[0].run_id

    def get_artifact_directory(self, run_id):
        return self.directory / self.client.get_run(run_id).info.artifact_uri.removeprefix(
            "file://"
        )


@pytest.fixture(scope="session")
def session_project(tmp_path_factory, empty_database):
    sample_project = SampleProject(tmp_path_factory.mktemp("shop"))
    (sample_project.directory / "mlruns").mkdir()
    shutil.copy(empty_database, sample_project.directory / "mlruns")
    return sample_project


@pytest.fixture
def sample_project(session_project, monkeypatch):
    monkeypatch.chdir(session_project.directory)
    return session_project


@pytest.fixture
def run_cli(capsys):
    """A function that runs the command line in this process, and returns its output."""

    def run_main(*arguments, expect=0):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert code == expect, output
        return output

    return run_main


@pytest.fixture
def edit_file():
    """A function that edits a file or, without text, deletes it, until the test ends."""
    originals = {}

    def replace_text(file, old=None, new=None):
        content = originals.setdefault(file, file.read_bytes())
        if old is None:
            file.unlink()
        else:
            assert old.encode() in content
            file.write_bytes(content.replace(old.encode(), new.encode()))

    yield replace_text
    for file, content in originals.items():
        file.write_bytes(content)


@pytest.fixture
def reference_pipeline():
    """A plain scikit-learn pipeline that is equivalent to the sweep `churn`."""

    numeric_pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = OneHotEncoder()  # treats missing values as a category
    columns = make_column_transformer(
        (numeric_pipeline, ["age", "spend"]), (encoder, ["plan"]), (MissingIndicator(), ["age"])
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))
