import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from harness.models.row_detection import holds_training_rows

X = np.random.RandomState(0).randn(90, 4)
X[0] = 0
Y = (X[:, 0] > 0).astype(int)
RAW_ROWS = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(["x", None, "y"] * 30), "c": "text"})


class CustomEstimator(BaseEstimator):
    """Stores `extract(X)` in a nested attribute."""

    def __init__(self, extract):
        self.extract = extract

    def fit(self, X, y):
        self.state_ = {"nested": [self.extract(X)]}
        return self


MODELS_WITH_ROWS = {
    "knn": KNeighborsClassifier(),
    "svm": SVC(),
    "calibrated svm": CalibratedClassifierCV(SVC(), cv=2),
    "bagged knn": BaggingClassifier(KNeighborsClassifier(), 2, max_samples=0.5, bootstrap=False),
    "scaled knn": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "imputer": make_pipeline(KNNImputer(), GaussianNB()),
    "nystroem": make_pipeline(StandardScaler(), Nystroem(n_components=9), GaussianNB()),
    "kernel ridge": KernelRidge(),
    "custom transformed": CustomEstimator(lambda X: X.T * 2),
    "custom float32 subset": CustomEstimator(lambda X: X[5:20].astype("float32")),
    "custom frame": CustomEstimator(lambda X: pd.DataFrame(X[5:20])),
    "custom sparse": CustomEstimator(lambda X: sparse.coo_array(X[5:20])),
    "custom lists": CustomEstimator(lambda X: X[5:20].tolist()),
}
MODELS_WITHOUT_ROWS = {
    "logistic": LogisticRegression(),
    "linear svm": LinearSVC(),
    "all-zero lasso": Lasso(alpha=100),
    "forest": RandomForestClassifier(3),
    "boosting": HistGradientBoostingClassifier(max_iter=2),
    "bayes": GaussianNB(),
    "kmeans": KMeans(2),
    "custom zeros": CustomEstimator(lambda X: np.zeros((2, 4))),
}


@pytest.mark.parametrize("name", MODELS_WITH_ROWS)
def test_model_with_rows_is_detected(name):
    assert holds_training_rows(MODELS_WITH_ROWS[name].fit(X, Y), [X])


@pytest.mark.parametrize("name", MODELS_WITHOUT_ROWS)
def test_model_without_rows_is_not_detected(name):
    assert not holds_training_rows(MODELS_WITHOUT_ROWS[name].fit(X, Y), [X])


def test_raw_rows_with_mixed_types_are_detected():
    assert holds_training_rows({"rows": RAW_ROWS.iloc[1:9]}, [X, RAW_ROWS])


def test_unrelated_table_is_not_detected():
    assert not holds_training_rows({"rows": X[:9, :3] + 1}, [X, RAW_ROWS])
